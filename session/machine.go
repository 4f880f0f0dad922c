package session

import (
	"fmt"
	"io"
	"runtime/debug"

	"znodefs/cluster"
	"znodefs/znode"
	"znodefs/znode/checkpoint"
)

// machine is the side of a Peer that the cluster calls.
type machine struct{ *Peer }

func (m machine) Apply(entries []cluster.Entry) error {
	for _, entry := range entries {
		batch, err := decode(entry)
		if err != nil {
			return err
		}
		m.mu.Lock()
		if batch != nil && batch.Origin == m.origin {
			m.applyOwn(entry.Term, *batch)
		} else if batch != nil {
			m.tree.Apply(entry.Term, batch, m.publish)
		}
		// An entry without a batch may stand for a snapshot, with results in it.
		if batch == nil || batch.Origin == m.origin {
			m.writes.collect(m.tree, entry.Index)
		}
		m.mu.Unlock()
	}
	if len(entries) == 0 {
		return nil
	}
	m.mu.RLock()
	observers := m.observers
	m.mu.RUnlock()
	for _, o := range observers {
		o.Settle()
	}
	index := entries[len(entries)-1].Index
	m.node.Settle(index)
	m.writes.settle(index)
	return nil
}

// applyOwn applies a batch a transaction at a time, for Write.Applied.
func (m machine) applyOwn(term uint64, batch znode.Batch) {
	writes, pulse := m.writes.upcoming()
	for txns := batch.Txns; len(txns) > 0; batch.First.Count++ {
		batch.Txns, txns = txns[:1], txns[1:]
		m.tree.Apply(term, &batch, m.publish)
		for _, result := range m.tree.Results(m.origin, pulse) {
			writes[0].tellApplied(m.tree, result)
			writes, pulse.Count = writes[1:], pulse.Count+1
		}
	}
}

// decode returns nil for the cluster's own entries.
func decode(entry cluster.Entry) (*znode.Batch, error) {
	if len(entry.Data) == 0 {
		return nil, nil
	}
	batch, err := znode.DecodeBatch(entry.Data)
	if err != nil {
		return nil, fmt.Errorf("log entry %d may be from a newer znodefs; upgrade this peer: %w", entry.Index, err)
	}
	return batch, nil
}

func (m machine) Release(index uint64) { m.writes.release(index) }

func (m machine) LeaderChanged() {
	m.leaderChanges.Add(1)
	m.writes.resend()
	m.prompt()
}

func (m machine) Checkpoint(mark []byte) func() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	nodes, rest := m.tree.Flush()
	return func() error { return m.store.Write(nodes, rest, mark) }
}

func (m machine) Snapshot() (cluster.Snapshot, error) {
	snapshot, err := m.store.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

func (m machine) Receive(stream io.Reader) (cluster.Staged, error) {
	received, err := m.store.Receive(stream)
	if err != nil {
		return nil, fmt.Errorf("receiving a snapshot: %w", err)
	}
	return staged{received, m.Peer}, nil
}

// eventsAtOnce keeps the events of a large snapshot from taking as much memory as its tree.
const eventsAtOnce = 1024

type staged struct {
	*checkpoint.Staged
	peer *Peer
}

func (s staged) Install() error {
	if err := s.Staged.Install(); err != nil {
		return err
	}
	p := s.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	// Watchers are about to miss single changes, even if the leader never seemed lost.
	p.publishConnected(false)
	p.prompt()
	before, events := p.tree, make([]znode.Event, 0, eventsAtOnce)
	p.tree = s.Tree
	for event := range znode.Diff(before, s.Tree) {
		if events = append(events, event); len(events) == eventsAtOnce {
			p.publish(events)
			events = events[:0]
		}
	}
	p.publish(events)
	writes, pulse := p.writes.upcoming()
	for i, result := range p.tree.Results(p.origin, pulse) {
		writes[i].tellApplied(nil, result)
	}
	go debug.FreeOSMemory() // a whole tree has become garbage
	return nil
}
