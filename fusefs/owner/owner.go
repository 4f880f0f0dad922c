// Package owner gives each local script or program a session of its own, and
// ends it when the last of its processes has exited.
package owner

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"znodefs/fusefs/procfs"
	"znodefs/session"
	"znodefs/znode"
)

// A Purpose keeps a script's sessions apart. A file lock lasts while its
// descriptor does, and that must not delay the end of ephemeral nodes.
type Purpose string

// The purposes.
const (
	Nodes Purpose = "nodes"
	Locks Purpose = "locks"
)

// record is a session's Owners: what a restarted peer needs to take it back.
type record struct {
	Boot    string
	Purpose Purpose
	// Top is the script or program; the zero Process stands for the mount.
	Top       procfs.Process
	Processes []procfs.Process
}

type key struct {
	purpose Purpose
	top     procfs.Process
}

type owner struct {
	record
	id     znode.SessionID
	holder znode.Holder
	claims int
	// watched is true while a goroutine waits for the processes to exit.
	watched bool
}

// A Registry is the owners on one peer.
type Registry struct {
	peer *session.Peer
	boot string
	ctx  context.Context
	stop context.CancelFunc

	mu    sync.Mutex
	byKey map[key]*owner
	byID  map[znode.SessionID]*owner
}

// NewRegistry takes back the sessions of an earlier run whose owners still
// live, and ends the rest. The mount's own lives on only if mounted.
func NewRegistry(peer *session.Peer, mounted bool) *Registry {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	r := &Registry{peer: peer, boot: strings.TrimSpace(string(boot)), byKey: map[key]*owner{}, byID: map[znode.SessionID]*owner{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	go func() {
		select {
		case <-peer.Ready():
			peer.Read(func(tree *znode.Tree) { r.reclaim(tree, mounted) })
		case <-r.ctx.Done():
		}
	}()
	return r
}

// Close stops watching. The sessions stay open for the next run.
func (r *Registry) Close() { r.stop() }

func (r *Registry) reclaim(tree *znode.Tree, mounted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range tree.Sessions() {
		saved, ours := r.recordOf(s)
		if !ours || r.byID[s.ID] != nil {
			continue
		}
		o := &owner{record: saved, id: s.ID, holder: s.Holder}
		if saved.Boot != r.boot || o.isMount() && !mounted {
			r.end(o)
			continue
		}
		if o.Purpose == Locks {
			r.adoptLocks(tree, o)
			continue
		}
		// The files that these were for died with the mount, unsaved.
		for _, reserved := range tree.Reservations(s.ID) {
			r.submit((*znode.Unreserve)(&reserved))
		}
		r.add(o)
		r.watch(o)
	}
}

func (r *Registry) submit(op znode.Op) { r.peer.Submit(session.Write{Txn: znode.Atomically(op)}) }

func (r *Registry) recordOf(s znode.Session) (saved record, ours bool) {
	ours = s.Host == r.peer.Origin() && json.Unmarshal(s.Owners, &saved) == nil
	return saved, ours
}

func (rec record) isMount() bool { return rec.Top == procfs.Process{} }

// Owns reports whether a session is that of a lineage, or for nil the mount's.
func (r *Registry) Owns(s znode.Session, lineage procfs.Lineage) bool {
	saved, ours := r.recordOf(s)
	if !ours || saved.Boot != r.boot || lineage == nil {
		return ours && saved.isMount()
	}
	return slices.ContainsFunc(lineage, func(step procfs.Step) bool { return slices.Contains(saved.Processes, step.Process) })
}

// Expects reports whether a session should be open: if it ends, it has expired.
func (r *Registry) Expects(id znode.SessionID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id] != nil
}

// A Claim keeps a session from being ended until Release.
type Claim struct {
	// Open goes first in a transaction that uses the session.
	Open     *znode.OpenSession
	registry *Registry
	owner    *owner
	released bool
}

// Claim returns the session of a lineage, or for nil the mount's.
func (r *Registry) Claim(purpose Purpose, lineage procfs.Lineage) *Claim {
	k, holder := key{purpose: purpose}, znode.Holder{Host: r.peer.Cluster().Name(), PID: int32(os.Getpid()), Command: "znodefs mount"}
	if lineage != nil {
		top := lineage.Top()
		k.top, holder.PID, holder.Command = top.Process, int32(top.PID), top.Command()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.byKey[k]
	if o == nil {
		o = &owner{record: record{Boot: r.boot, Purpose: purpose, Top: k.top}, id: session.NewID(), holder: holder}
		r.add(o)
	}
	o.claims++
	o.Processes = slices.DeleteFunc(o.Processes, procfs.Process.Reaped)
	for _, step := range slices.Backward(lineage) {
		if !slices.Contains(o.Processes, step.Process) {
			o.Processes = append(o.Processes, step.Process)
		}
	}
	r.watch(o)
	owners, _ := json.Marshal(o.record) // of plain values
	open := &znode.OpenSession{Session: znode.Session{ID: o.id, Timeout: r.peer.Timeout(), Holder: o.holder, Owners: owners}}
	return &Claim{Open: open, registry: r, owner: o}
}

// Release lets the session end with its processes. It may be called again.
func (c *Claim) Release() {
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	if !c.released {
		c.released = true
		c.owner.claims--
		c.registry.watch(c.owner)
	}
}

func (r *Registry) add(o *owner) {
	r.byID[o.id] = o
	if k := (key{o.Purpose, o.Top}); r.byKey[k] == nil {
		r.byKey[k] = o
	}
}

// watch waits for one process at a time, the likeliest to last first, and ends
// the session once none is left and nothing claims it.
func (r *Registry) watch(o *owner) {
	switch {
	case o.watched || o.isMount():
	case len(o.Processes) > 0:
		o.watched = true
		go r.outlive(o, o.Processes[0])
	case o.claims == 0:
		r.end(o)
	}
}

func (r *Registry) outlive(o *owner, p procfs.Process) {
	for p.Wait(r.ctx) != nil {
		if !r.sleep(100 * time.Millisecond) { // out of descriptors, perhaps: late is safe, early is not
			return
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o.watched, o.Processes = false, slices.DeleteFunc(o.Processes, func(other procfs.Process) bool { return other == p })
	r.watch(o)
}

// sleep returns false if the registry is closed first.
func (r *Registry) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}

func (r *Registry) end(o *owner) {
	delete(r.byID, o.id)
	if k := (key{o.Purpose, o.Top}); r.byKey[k] == o {
		delete(r.byKey, k)
	}
	r.submit(&znode.CloseSession{ID: o.id})
}
