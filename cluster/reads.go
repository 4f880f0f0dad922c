package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
)

const (
	maxOpenReads = 8
	readRetry    = time.Second
)

// A gate gathers the readers that one ReadIndex will serve.
type gate struct {
	mu      sync.Mutex
	next    chan struct{}
	waiting atomic.Bool
}

func (g *gate) join() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.next == nil {
		g.next = make(chan struct{})
		g.waiting.Store(true)
	}
	return g.next
}

func (g *gate) take() chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	taken := g.next
	g.next = nil
	g.waiting.Store(false)
	return taken
}

// A read is one ReadIndex. Its answer also serves all that were asked before it.
type read struct {
	number uint64
	asked  time.Time
	lease  bool
	index  uint64        // zero until answered
	done   chan struct{} // nil for a mere renewal
}

type reads struct {
	gate     gate
	open     []read
	numbers  uint64
	retry    bool
	distant  bool // an answer takes so long that a lease would only delay writers
	measured time.Time
	holder
}

// Barrier returns once this peer has applied all that was committed before the call.
func (n *Node) Barrier(ctx context.Context) error {
	done := n.reads.gate.join()
	n.kick()
	_, err := await(ctx, n, done)
	return err
}

func (n *Node) askForReads() {
	r := &n.reads
	if n.election.leader == raft.None || !r.retry && !r.gate.waiting.Load() && !n.lease.wanted.Load() {
		return
	}
	now := time.Now()
	if r.retry {
		r.retry = false
		if last := len(r.open) - 1; last >= 0 && r.open[last].index == 0 {
			n.askForRead(&r.open[last], now, false)
		}
	}
	if len(r.open) >= maxOpenReads {
		return
	}
	done := r.gate.take()
	wanted := n.lease.wanted.Swap(false)
	if done != nil || wanted && r.worthAsking(now) {
		r.open = append(r.open, read{done: done})
		n.askForRead(&r.open[len(r.open)-1], now, wanted && !r.distant)
	}
}

// worthAsking paces the reads that nobody waits for. On a distant peer they only measure the distance anew.
func (r *reads) worthAsking(now time.Time) bool {
	if r.distant {
		return len(r.open) == 0 && now.Sub(r.measured) > readRetry
	}
	return now.Sub(r.lastAsked) > renewAfter/2
}

func (n *Node) askForRead(r *read, now time.Time, lease bool) {
	n.reads.numbers++
	r.number, r.asked, r.lease = n.reads.numbers, now, lease
	if lease {
		n.becomeHolder(now)
	}
	request := readRequest{term: n.election.term, incarnation: n.identity.Incarnation, number: r.number, lease: lease}
	if !n.leading() || n.admitRead(n.self.ID, request) {
		n.raft.ReadIndex(request.encode())
	}
}

func (n *Node) noteReadIndexes(answers []raft.ReadState) {
	for _, answer := range answers {
		request, ok := decodeReadRequest(answer.RequestCtx)
		if !ok || request.incarnation != n.identity.Incarnation {
			continue
		}
		for i := range n.reads.open {
			r := &n.reads.open[i]
			if r.number <= request.number && r.index == 0 {
				r.index = answer.Index
			}
			if r.number == request.number {
				n.reads.measured = time.Now()
				n.reads.distant = n.reads.measured.Sub(r.asked) > leasePeriod/2
				if r.lease {
					n.noteGrant(r.asked, answer.Index)
				}
			}
		}
	}
}

func (n *Node) finishReads() {
	n.activateLease()
	r := &n.reads
	full := len(r.open) >= maxOpenReads
	r.open = slices.DeleteFunc(r.open, func(open read) bool {
		finished := open.index != 0 && open.index <= n.Index
		if finished && open.done != nil {
			close(open.done)
		}
		return finished
	})
	if full && len(r.open) < maxOpenReads {
		n.kick()
	}
}

func (n *Node) tickReads() {
	if open := n.reads.open; len(open) > 0 && time.Since(open[len(open)-1].asked) > readRetry {
		n.reads.retry = true
	}
}

// restartReads follows a change of leader: its grants are void, and its answers lost.
func (n *Node) restartReads() {
	for i := range n.reads.open {
		n.reads.open[i].lease = false
	}
	n.reads.retry = true
	n.dropLease()
	n.kick()
}
