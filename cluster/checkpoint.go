package cluster

import (
	"context"
	"errors"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	// tailShare of a checkpoint's worth of log stays in memory behind it.
	tailShare = 4
	// maxCatchUpBytes is the most that stays for a peer which is catching up.
	maxCatchUpBytes = 256 << 20
)

// entryCost is about what an entry takes in memory.
func entryCost(data []byte) int { return len(data) + 160 }

type checkpoints struct {
	every   int // bytes of log
	pending int
	wanted  bool
	durable mark
	writing *checkpointWrite
	waiters []checkpointWaiter
	pinned  bool // compaction has had to leave more than the tail
}

type checkpointWrite struct {
	mark mark
	done chan struct{}
	err  error
}

type checkpointWaiter struct {
	index uint64
	done  chan error
}

// Checkpoint returns once all that is applied now is in a durable checkpoint.
func (n *Node) Checkpoint(ctx context.Context) error {
	done := make(chan error, 1)
	n.post(func() {
		if n.Index == 0 {
			done <- errors.New("this peer has no data yet")
			return
		}
		n.checkpoints.waiters = append(n.checkpoints.waiters, checkpointWaiter{n.Index, done})
	})
	failure, err := await(ctx, n, done)
	return errors.Join(failure, err)
}

func (n *Node) checkpointIfDue() {
	c := &n.checkpoints
	c.waiters = slices.DeleteFunc(c.waiters, func(w checkpointWaiter) bool {
		if w.index <= c.durable.Index {
			close(w.done)
		}
		return w.index <= c.durable.Index
	})
	if c.pinned && n.ticking && n.ticks%secondTicks == 0 {
		n.compact()
	}
	due := c.pending >= c.every || c.wanted || len(c.waiters) > 0
	if !due || c.writing != nil || n.Index == c.durable.Index {
		return
	}
	w := &checkpointWrite{mark: n.mark, done: make(chan struct{})}
	c.writing, c.pending, c.wanted = w, 0, false
	write := n.machine.Checkpoint(toJSON(w.mark))
	go func() {
		w.err = write()
		close(w.done)
		n.post(func() {
			if c.writing != w {
				return
			}
			if err := n.finishCheckpoint(); err != nil {
				n.stop(err)
			} else if n.leading() { // a joiner may be waiting for it
				n.beat()
			}
		})
	}()
}

// finishCheckpoint waits for the checkpoint that is being written, if any, and cuts the log behind it.
func (n *Node) finishCheckpoint() error {
	w := n.checkpoints.writing
	if w == nil {
		return nil
	}
	<-w.done
	n.checkpoints.writing = nil
	if w.err != nil {
		return diskFailed(w.err)
	}
	n.checkpoints.durable = w.mark
	n.compact()
	if err := n.disk.Trim(w.mark.Index); err != nil {
		return diskFailed(err)
	}
	return nil
}

// compact drops entries from memory, but for a tail and what live followers still need.
func (n *Node) compact() {
	c := &n.checkpoints
	c.pinned = false
	first, _ := n.memory.FirstIndex()
	if c.durable.Index < first {
		return
	}
	entries, _ := n.memory.Entries(first, c.durable.Index+1, math.MaxUint64)
	needed, cut, kept := n.oldestNeeded(first), c.durable.Index, 0
	for _, entry := range slices.Backward(entries) {
		if kept += entryCost(entry.GetData()); kept > c.every/tailShare {
			if entry.GetIndex() < needed || kept > maxCatchUpBytes {
				break
			}
			c.pinned = true
		}
		cut--
	}
	_ = n.memory.Compact(cut) // fails only if there is nothing to drop
}

// oldestNeeded keeps a peer that has taken a long snapshot from needing the next one at once.
func (n *Node) oldestNeeded(first uint64) uint64 {
	needed := uint64(math.MaxUint64)
	if !n.leading() {
		return needed
	}
	n.noteProgress()
	for id, l := range n.links {
		if next := max(l.match, l.transfer.index) + 1; next >= first && (l.transfer.busy || n.responsive(id)) {
			needed = min(needed, next)
		}
	}
	return needed
}

// storage offers Raft the machine's checkpoint as its snapshot.
type storage struct {
	*raft.MemoryStorage
	n *Node
}

func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	c := &s.n.checkpoints
	// Raft ignores a snapshot that does not name its receiver.
	if _, newer := s.n.find(func(m member) bool { return !c.durable.has(m.ID) }); newer {
		c.wanted = true
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return c.durable.snapshot(), nil
}
