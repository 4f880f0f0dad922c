// Package load drives ZooKeeper-protocol servers and mounted directories with
// the same workloads.
//
// Workers run a closed loop: each starts its next operation when the last one
// has returned. The nodes that a run makes are left under its root.
package load

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// patience bounds each wait outside the timed loop: connecting, preparing,
// and the last operation of a run.
const patience = 60 * time.Second

// Defaults stand in for the zero fields of a Config.
var Defaults = Config{Workload: "read", Root: "load", Workers: 1, Conns: 1, Size: 100, Depth: 1, Watchers: 1}

// A Config describes one run.
type Config struct {
	Workload string
	// ZK lists servers and FS directories. Exactly one of them is set.
	ZK, FS []string
	// Root is the top-level node to work under, and the first of Depth directories.
	Root  string
	Depth int
	// LockSuffix and WatchSuffix are added to names on a mount. Without the
	// latter, watchers use inotify.
	LockSuffix, WatchSuffix string
	// Conns counts sessions for each server, and Watchers those of each worker.
	Workers, Conns, Watchers, Size int
	// The run ends after Duration or, if that is positive, after Ops operations.
	Duration time.Duration
	Ops      int64
}

// Run runs a workload.
func Run(c Config) (Result, error) {
	c = c.withDefaults()
	prepare, ok := workloads[c.Workload]
	if !ok {
		return Result{}, fmt.Errorf("unknown workload %q", c.Workload)
	}
	return drive(c, func(cl *client) (Result, error) { return cl.run(prepare) })
}

// Fill makes nodes named ROOT/dI/node-J, with perDirectory of them in each directory.
func Fill(c Config, nodes, perDirectory int) error {
	c.Workers, c.Ops, c.Duration = 256, int64(nodes), time.Hour
	var made atomic.Int64
	prepare := func(w worker) (op, error) {
		for i := 0; w.id == 0 && i*perDirectory < nodes; i++ {
			if err := w.ensureDir(fmt.Sprintf("%s/d%d", w.dir, i)); err != nil {
				return nil, err
			}
		}
		return timed(func() error {
			i := int(made.Add(1) - 1)
			return w.target().create(fmt.Sprintf("%s/d%d/node-%07d", w.dir, i/perDirectory, i), w.value)
		}), nil
	}
	r, err := drive(c.withDefaults(), func(cl *client) (Result, error) { return cl.run(prepare) })
	return cmp.Or(err, r.Err())
}

// Pause writes for the run's duration, calls fault, and returns the longest
// that the writer then goes without a success.
func Pause(c Config, fault func() error) (time.Duration, error) {
	const writesAfter = 100 // a few may get through before the fault bites
	return drive(c.withDefaults(), func(cl *client) (longest time.Duration, err error) {
		write, err := workloads["write"](cl.worker(0))
		if err != nil {
			return 0, err
		}
		if err := cmp.Or(measure([]op{write}, c.Duration, 0).Err(), fault()); err != nil {
			return 0, err
		}
		for i := 0; i < writesAfter && err == nil; i++ {
			start := time.Now()
			err = eventually(func() error { _, err := write(); return err })
			longest = max(longest, time.Since(start))
		}
		return longest, err
	})
}

// FirstWrite connects, makes the root, and returns the moment that this succeeded.
func FirstWrite(c Config) (time.Time, error) {
	c.Root = fmt.Sprintf("first-%x", time.Now().UnixNano())
	return drive(c.withDefaults(), func(*client) (time.Time, error) { return time.Now(), nil })
}

// Err is nil if every operation succeeded.
func (r Result) Err() error {
	if r.Errors == 0 {
		return nil
	}
	return fmt.Errorf("%d operations failed, the first with: %s", r.Errors, r.FirstError)
}

func (c Config) withDefaults() Config {
	d := Defaults
	c.Workload, c.Root, c.Depth = cmp.Or(c.Workload, d.Workload), cmp.Or(c.Root, d.Root), cmp.Or(c.Depth, d.Depth)
	c.Workers, c.Conns = cmp.Or(c.Workers, d.Workers), cmp.Or(c.Conns, d.Conns)
	c.Watchers, c.Size = cmp.Or(c.Watchers, d.Watchers), cmp.Or(c.Size, d.Size)
	return c
}

// A client is what the workers of one run share.
type client struct {
	Config
	targets  []target
	dir      string
	cleanups []func()
}

// drive lends use a connected client. It gives up on a target that hangs,
// since a system call on a mount cannot be cancelled.
func drive[T any](c Config, use func(*client) (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		cl := &client{Config: c}
		err := cl.connect()
		if err == nil {
			result, err = use(cl)
		}
		for _, cleanUp := range slices.Backward(cl.cleanups) {
			cleanUp()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(c.Duration + 2*patience):
		return none, errors.New("the target hangs")
	}
}

func (c *client) connect() error {
	for _, dir := range c.FS {
		c.targets = append(c.targets, fsTarget{dir, c.LockSuffix, c.WatchSuffix})
	}
	for _, addr := range slices.Repeat(c.ZK, c.Conns) {
		t, err := dialZK(addr)
		if err != nil {
			return err
		}
		c.targets, c.cleanups = append(c.targets, t), append(c.cleanups, t.conn.Close)
	}
	for range c.Depth {
		c.dir += "/" + c.Root
		if err := c.worker(0).ensureDir(c.dir); err != nil {
			return fmt.Errorf("making %s: %w", c.dir, err)
		}
	}
	return nil
}

func (c *client) worker(id int) worker { return worker{c, id, slices.Repeat([]byte{'x'}, c.Size)} }

func (c *client) run(prepare func(worker) (op, error)) (r Result, err error) {
	ops := make([]op, c.Workers)
	for i := range ops {
		if ops[i], err = prepare(c.worker(i)); err != nil {
			return r, fmt.Errorf("preparing worker %d: %w", i, err)
		}
	}
	r = measure(ops, c.Duration, c.Ops)
	r.Workload, r.Target, r.Workers, r.Size = c.Workload, "zk", c.Workers, c.Size
	if len(c.FS) > 0 {
		r.Target = "fs"
	}
	if r.Ops == 0 {
		return r, errors.New("no operation succeeded: " + r.FirstError)
	}
	return r, nil
}
