package session

import (
	"slices"

	"znodefs/znode"
)

// An Observer follows everything that happens to a peer. No method may block.
type Observer interface {
	// Changed takes the events of a transaction, or some of a snapshot's, before
	// they can be read. It may submit writes, but must not call Read.
	Changed(tree *znode.Tree, events []znode.Event)
	// Settle follows one or more calls of Changed. No write is answered, on any
	// peer, before it has dropped what those made stale from its caches.
	Settle()
	// ConnectionChanged says that the peer has gained or lost its quorum. It is
	// ordered with Changed, under the same rules.
	ConnectionChanged(connected bool)
}

// Observe adds an observer, until stop is called.
func (p *Peer) Observe(o Observer) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observers = append(slices.Clone(p.observers), o)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.observers = slices.DeleteFunc(slices.Clone(p.observers), func(other Observer) bool { return other == o })
	}
}

// Connected reports whether the peer has a quorum. An election that is over
// within a moment does not count as a loss.
func (p *Peer) Connected() bool { return p.connected.Load() }

func (p *Peer) setConnected(connected bool) {
	if p.Connected() == connected {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publishConnected(connected)
}

// publishConnected runs with the tree locked.
func (p *Peer) publishConnected(connected bool) {
	if p.connected.Swap(connected) == connected {
		return
	}
	for _, o := range p.observers {
		o.ConnectionChanged(connected)
	}
}

// publish runs with the tree locked.
func (p *Peer) publish(events []znode.Event) {
	p.hosted.follow(p.tree, events)
	p.Watches.fire(events)
	for _, o := range p.observers {
		o.Changed(p.tree, events)
	}
}
