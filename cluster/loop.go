package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	tickInterval = 200 * time.Millisecond
	secondTicks  = int(time.Second / tickInterval)
	// MaxProposal is the most that one call of Propose may carry.
	MaxProposal = 8 << 20
	// maxQueuedBytes bounds the proposals that wait here, and again the uncommitted log.
	maxQueuedBytes = 64 << 20
	// borrowedTurns is how long a connection's reader works before it reads again.
	borrowedTurns = 2
)

// The inbox holds the work for the core's next turn.
//
// One goroutine at a time takes turns: whichever found the inbox idle. That is
// the reader of a connection where possible, as a hand-off costs more than most
// turns do, and otherwise the loop.
type inbox struct {
	mu sync.Mutex
	mail
	dirty bool          // a turn is needed
	busy  bool          // somebody will take it
	wake  chan struct{} // tells the loop that it is that somebody
	// slowDisk leaves all turns to the loop, so that readers fill the next batch during a sync.
	slowDisk atomic.Bool
}

type mail struct {
	work          []func()
	proposals     [][]byte
	proposalBytes int
	tick          bool
}

// add files something for the next turn, and reports whether the caller must see to that turn.
func (in *inbox) add(file func()) (claimed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	file()
	claimed = !in.busy
	in.dirty, in.busy = true, true
	return claimed
}

// deliver is add for those who may not take a turn themselves.
func (in *inbox) deliver(file func()) {
	if in.add(file) {
		in.wake <- struct{}{}
	}
}

// idle gives up the claim, unless a turn is needed.
func (in *inbox) idle() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.busy = in.dirty
	return !in.dirty
}

func (in *inbox) take() mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.mail
	in.mail, in.dirty = mail{}, false
	return taken
}

// Propose asks for data to be appended to the log, after all that was proposed
// here before. It never blocks, and the proposal may be lost. The caller must
// leave data unchanged from now on.
func (n *Node) Propose(data []byte) {
	if known, _ := n.Leader(); !known || len(data) == 0 || len(data) > MaxProposal {
		return
	}
	in := &n.inbox
	in.deliver(func() {
		if in.proposalBytes+len(data) <= maxQueuedBytes {
			in.proposals = append(in.proposals, data)
			in.proposalBytes += len(data)
		}
	})
}

// kick asks for a turn.
func (n *Node) kick() { n.inbox.deliver(func() {}) }

// post runs work in a coming turn.
func (n *Node) post(work func()) {
	n.inbox.deliver(func() { n.inbox.work = append(n.inbox.work, work) })
}

// run is post for a caller that has the time to take the turn, and holds no lock.
func (n *Node) run(work func()) {
	if !n.inbox.add(func() { n.inbox.work = append(n.inbox.work, work) }) {
		return
	}
	if !n.inbox.slowDisk.Load() && n.takeTurns(borrowedTurns) {
		return
	}
	n.inbox.wake <- struct{}{}
}

// ask runs a question in a coming turn, and waits for the answer.
func ask[T any](ctx context.Context, n *Node, question func() T) (T, error) {
	answer := make(chan T, 1)
	n.post(func() { answer <- question() })
	return await(ctx, n, answer)
}

func (n *Node) loop() {
	defer n.closePort()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
			// Ticks do not pile up, so a stall here is not taken for others' silence.
			if !n.inbox.add(func() { n.inbox.tick = true }) {
				continue
			}
		case <-n.inbox.wake:
		}
		if !n.takeTurns(borrowedTurns) {
			n.inbox.wake <- struct{}{}
		}
	}
}

// takeTurns reports whether it left the inbox idle. If not, the caller still has the claim.
func (n *Node) takeTurns(limit int) (idle bool) {
	for range limit {
		n.turn(n.inbox.take())
		if n.inbox.idle() {
			return true
		}
	}
	return false
}

func (n *Node) turn(taken mail) {
	n.turning.Lock()
	defer n.turning.Unlock()
	if n.ctx.Err() != nil {
		return
	}
	err := n.guarded(func() error {
		for _, work := range taken.work {
			work()
		}
		if n.raft == nil || n.ctx.Err() != nil {
			return nil
		}
		if n.ticking = taken.tick; n.ticking {
			n.tick()
		}
		n.propose(taken.proposals)
		return n.advance()
	})
	if err != nil {
		n.stop(err)
	}
}

// An alarm asks for a turn at the earliest of the times that it is given.
type alarm struct {
	at    time.Time
	timer *time.Timer
}

func (n *Node) wakeAt(at, now time.Time) {
	if n.alarm.at.After(now) && !at.Before(n.alarm.at) {
		return
	}
	n.alarm.at = at
	if n.alarm.timer == nil {
		n.alarm.timer = time.AfterFunc(at.Sub(now), n.kick)
	} else {
		n.alarm.timer.Reset(at.Sub(now))
	}
}
