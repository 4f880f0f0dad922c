package cluster

import "time"

// A hold is the leader's record of a lease.
type hold struct {
	until   time.Time
	settled uint64
}

type releases struct {
	holds map[uint64]hold
	// blindUntil covers leases of peers that the roster did not, or does not, name.
	blindUntil time.Time
	released   uint64 // what the machine has been told
}

// assumeLeases is a new leader's first act: any member may hold its predecessor's lease.
func (n *Node) assumeLeases() {
	until := time.Now().Add(leasePeriod)
	n.releases.holds = map[uint64]hold{}
	for _, m := range n.Members {
		n.releases.holds[m.ID] = hold{until: until}
	}
}

func (n *Node) awaitUnknownLeases() { n.releases.blindUntil = time.Now().Add(leasePeriod) }

// admitRead records the lease that a read asks for, before Raft sees that read.
func (n *Node) admitRead(id uint64, request readRequest) bool {
	if !n.leading() || request.term != n.hard.GetTerm() || !n.has(id) {
		return false
	}
	if request.lease {
		now := time.Now()
		h := n.releases.holds[id]
		if now.After(h.until) { // the holder will settle at least this before it uses the lease
			h.settled = n.hard.GetCommit()
		}
		h.until = now.Add(leasePeriod)
		n.releases.holds[id] = h
	}
	return true
}

func (r report) arrive(n *Node, l *link) { n.noteReport(l.id, r) }

func (n *Node) noteReport(id uint64, r report) {
	h, held := n.releases.holds[id]
	switch {
	case !held || r.term != n.election.ledTerm:
	case r.holding:
		h.settled = max(h.settled, r.settled)
		n.releases.holds[id] = h
	default:
		delete(n.releases.holds, id)
	}
}

// release tells each peer how far all the other holders have settled.
func (n *Node) release() {
	// Only an entry of its own term shows a leader the whole roster.
	if !n.leading() || n.Term != n.hard.GetTerm() {
		return
	}
	now := time.Now()
	if now.Before(n.releases.blindUntil) {
		n.wakeAt(n.releases.blindUntil, now)
		return
	}
	slowest, lowest, second := n.slowestHolder(now)
	releasedFor := func(id uint64) uint64 {
		if id == slowest {
			return second
		}
		return lowest
	}
	n.releaseHere(releasedFor(n.self.ID))
	for id, l := range n.links {
		// It is worth a message of its own only to a peer that waits for it.
		if index := releasedFor(id); index > l.released && (len(l.out) > 0 || l.released < l.awaited) {
			l.released = index
			l.queue(released{index: index})
		}
	}
}

// slowestHolder also returns its settled index and the next lowest, both at most the applied one.
func (n *Node) slowestHolder(now time.Time) (slowest, lowest, second uint64) {
	lowest, second = n.Index, n.Index
	for id, h := range n.releases.holds {
		if !now.Before(h.until) {
			delete(n.releases.holds, id)
			continue
		}
		if h.settled < n.Index {
			n.wakeAt(h.until, now)
		}
		if h.settled < lowest {
			slowest, lowest, second = id, h.settled, lowest
		} else {
			second = min(second, h.settled)
		}
	}
	return slowest, lowest, second
}

func (r released) arrive(n *Node, _ *link) { n.releaseHere(r.index) }

func (n *Node) releaseHere(index uint64) {
	if index > n.releases.released {
		n.releases.released = index
		n.machine.Release(index)
	}
}
