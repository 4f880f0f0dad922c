package cluster

// This is the holder's side of a read lease, and release.go the leader's.
// docs/cluster.md has the safety argument.

import (
	"context"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
)

const (
	// leasePeriod is how long a leader honours a lease. It is part of the protocol.
	leasePeriod = 240 * time.Millisecond
	// freshFor leaves a margin for clocks that run at different rates.
	freshFor = leasePeriod - 20*time.Millisecond
	// cacheFor leaves more, as a kernel's timeout starts late and is rounded up.
	cacheFor   = leasePeriod - 60*time.Millisecond
	renewAfter = 100 * time.Millisecond
)

// A grant is a lease that the leader has confirmed.
type grant struct {
	asked    time.Time
	index    uint64
	renewing atomic.Bool
}

// age counts a suspend, as CLOCK_BOOTTIME would, but needs no system call: the
// monotonic clock stops then, and the wall clock does not.
func (g *grant) age() time.Duration {
	now := time.Now()
	return max(now.Sub(g.asked), time.Duration(now.UnixNano()-g.asked.UnixNano()))
}

type lease struct {
	usable  atomic.Pointer[grant]
	wanted  atomic.Bool
	settled atomic.Uint64
	watched atomic.Bool // the core needs to hear of each Settle
}

type holder struct {
	lastAsked time.Time // no lease of this peer outlasts that by more than leasePeriod
	pending   *grant    // its index is not settled yet
	reported  uint64
	introduce bool // the leader has had no report yet
}

// Fresh returns once this peer reflects every write released before the call.
// With a lease that is at once; without one it takes one.
func (n *Node) Fresh(ctx context.Context) error {
	if n.useLease(freshFor) > 0 {
		return nil
	}
	n.lease.wanted.Store(true)
	return n.Barrier(ctx)
}

// Lease returns how much longer what is read here now may be cached. It counts as use.
func (n *Node) Lease() time.Duration {
	left := n.useLease(cacheFor)
	if left == 0 && !n.lease.wanted.Swap(true) {
		n.kick()
	}
	return left
}

// SpareLease is Lease for a reader that is not worth taking or renewing one for.
func (n *Node) SpareLease() time.Duration {
	if g := n.lease.usable.Load(); g != nil {
		return max(cacheFor-g.age(), 0)
	}
	return 0
}

func (n *Node) useLease(period time.Duration) (left time.Duration) {
	g := n.lease.usable.Load()
	if g == nil {
		return 0
	}
	age := g.age()
	if age >= period {
		return 0
	}
	if age > renewAfter && !g.renewing.Load() && !g.renewing.Swap(true) {
		n.lease.wanted.Store(true)
		n.kick()
	}
	return period - age
}

// Settle says that reads here, kernel caches included, reflect the log up to index.
func (n *Node) Settle(index uint64) {
	for {
		settled := n.lease.settled.Load()
		if index <= settled {
			return
		}
		if n.lease.settled.CompareAndSwap(settled, index) {
			break
		}
	}
	if n.lease.watched.Load() {
		n.kick()
	}
}

func (n *Node) becomeHolder(now time.Time) {
	n.reads.lastAsked = now
	n.lease.watched.Store(true)
}

// coverEarlierRun allows for what this peer knew before a quick restart: cache
// time that it gave its kernel, and the lease of a member just removed.
func (n *Node) coverEarlierRun() {
	n.becomeHolder(time.Now().Add(-leasePeriod / 2))
	if len(n.Removed) > 0 {
		n.awaitUnknownLeases()
	}
}

// noteGrant keeps the older of two, lest a stream of writes keep both unsettled.
func (n *Node) noteGrant(asked time.Time, index uint64) {
	if pending := n.reads.pending; pending == nil || pending.age() > renewAfter {
		n.reads.pending = &grant{asked: asked, index: index}
	}
}

func (n *Node) activateLease() {
	if g := n.reads.pending; g != nil && n.lease.settled.Load() >= g.index {
		n.reads.pending = nil
		n.lease.usable.Store(g)
	}
}

// dropLease stops using the lease, but does not surrender it: the kernel may
// still cache under it, so this peer goes on reporting until it has run out.
func (n *Node) dropLease() {
	n.lease.usable.Store(nil)
	n.reads.pending, n.reads.introduce = nil, true
}

// reportSettled tells the leader how far this holder has come, or that it holds nothing.
func (n *Node) reportSettled() {
	h, leader := &n.reads.holder, n.election.leader
	if leader == raft.None || !h.introduce && !n.lease.watched.Load() {
		return
	}
	settled := n.lease.settled.Load()
	if !h.introduce && settled == h.reported {
		return
	}
	holding := time.Since(h.lastAsked) < leasePeriod
	h.reported, h.introduce = settled, false
	n.lease.watched.Store(holding)
	report := report{term: n.election.term, settled: settled, holding: holding}
	if leader == n.self.ID {
		n.noteReport(leader, report)
	} else {
		n.links[leader].queue(report)
	}
}
