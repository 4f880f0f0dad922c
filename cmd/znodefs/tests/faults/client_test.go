package faults

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

const (
	clientVariable = "FAULTS_CLIENT"
	// Clients move through this many registers and logs together, which keeps
	// the history of each short.
	keys       = 64
	keyPeriod  = 500 * time.Millisecond
	clientPace = 25 * time.Millisecond
)

// now is the same clock in every process.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return time.Duration(t.Nano())
}

func currentKey(dir string) string { return fmt.Sprint(dir, "/", int(now()/keyPeriod)%keys) }

// A client does one op at a time, and prints it when it is over.
type client struct {
	name   string
	values int
	judge  func(error) outcome
}

var printing sync.Mutex

func (c *client) begin(k kind, key string) op {
	o := op{Client: c.name, Kind: k, Key: key}
	if k == write || k == swap || k == appendLog {
		c.values++
		o.Value = fmt.Sprint(c.name, ".", c.values)
	}
	o.Call = now()
	return o
}

func (c *client) end(o op, err error) {
	o.Return, o.Outcome = cmp.Or(o.Return, now()), done
	if err != nil {
		o.Outcome, o.Error = c.judge(err), err.Error()
		defer time.Sleep(4 * clientPace)
	}
	printing.Lock()
	defer printing.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(o)
}

// endListing records a listing of names/ as a read of each owner's name.
func (c *client) endListing(o op, names []string, err error) {
	if o.Return = now(); err != nil {
		c.end(o, err)
		return
	}
	found := map[string]string{}
	for _, name := range names {
		owner, _, _ := strings.Cut(name, ".")
		found[owner] += name
	}
	if len(found) != owners {
		c.end(o, fmt.Errorf("a listing lacks names: %v", names))
	}
	// One owner each time keeps the history small.
	for owner, name := range found {
		o.Key, o.Value = "names/"+owner, name
		c.end(o, nil)
		break
	}
}

// moveName retries until the client's name has moved on, and records that as one write.
func (c *client) moveName(move func(from, to string) error, missing error) {
	from := fmt.Sprint("names/", c.name, ".", c.values)
	o := c.begin(write, "names/"+c.name)
	err := move(from, "names/"+o.Value)
	for err != nil && c.judge(err) != wrong {
		time.Sleep(4 * clientPace)
		if err = move(from, "names/"+o.Value); errors.Is(err, missing) {
			err = nil // an earlier attempt has applied
		}
	}
	c.end(o, err)
}

// owners is the number of clients with a name in names/.
var owners int

// runClients works on a mount and on the wire until its input ends.
func runClients(name, mount string, servers []string) {
	owners = 2 * len(servers)
	var stopping atomic.Bool
	var working sync.WaitGroup
	repeat := func(steps ...func()) {
		working.Go(func() {
			for !stopping.Load() {
				steps[rand.IntN(len(steps))]()
				time.Sleep(rand.N(2 * clientPace))
			}
		})
	}
	reader, writer, mover := newMountClient(name+"-reader", mount), newMountClient(name, mount), newMountClient(name+"-mount", mount)
	repeat(reader.read, reader.readLog, reader.statLog, reader.list)
	repeat(writer.save, writer.append, writer.append, writer.swap)
	repeat(mover.rename)
	locker := newMountClient(name+"-locker", mount)
	repeat(locker.mkdirLock, locker.flock)
	follower := newMountClient(name+"-follower", mount)
	go follower.followEvents()

	wire, wireMover := newWireClient(name+"-zk", servers), newWireClient(name+"-wire", servers)
	repeat(wire.set, wire.swap, wire.get, wire.syncedGet)
	repeat(wireMover.rename, wireMover.lock, wireMover.watch)

	_, _ = io.Copy(io.Discard, os.Stdin)
	stopping.Store(true)
	debug.SetTraceback("all")
	time.AfterFunc(peertest.Patience*3/4, func() { panic("an operation hangs in a healthy cluster") })
	working.Wait()
	follower.awaitEvents(wire.setSurely().Zxid)
	printing.Lock() // no line is cut short by the exit
}
