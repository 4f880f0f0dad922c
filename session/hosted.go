package session

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"znodefs/znode"
)

// NewID returns an id for znode.OpenSession.
func NewID() znode.SessionID {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return znode.SessionID(binary.BigEndian.Uint64(random[:])>>2 | 1<<62)
}

// keepaliveEvery is the longest that a healthy peer stays silent.
func keepaliveEvery(timeout time.Duration) time.Duration { return timeout / 8 }

// A Hosted session is one that this peer keeps alive. A mount ends its own;
// a client's ends here once it has not been touched for its timeout.
type Hosted struct {
	peer    *Peer
	timeout time.Duration
	client  bool
	touched atomic.Bool
	idle    time.Duration // as the chores have counted it
}

// Hosted returns a session that is open on this peer, or nil.
func (p *Peer) Hosted(id znode.SessionID) *Hosted {
	p.hosted.mu.Lock()
	defer p.hosted.mu.Unlock()
	return p.hosted.byID[id]
}

// Touch says that the session's client has been heard from.
func (h *Hosted) Touch() { h.touched.Store(true) }

// SafeFor is how much longer the rest of the cluster is sure not to expire the
// session. Past that, its holder must assume that it has lost its nodes.
func (h *Hosted) SafeFor() time.Duration {
	confirmed, _ := h.peer.writes.lastConfirmed()
	if confirmed == 0 {
		return 0
	}
	margin := h.timeout / 10 // for clocks that run at different rates
	return max(h.timeout-margin-confirmed.elapsed(), 0)
}

type hostedSessions struct {
	peer *Peer
	mu   sync.Mutex
	byID map[znode.SessionID]*Hosted
}

func (hs *hostedSessions) init(p *Peer) {
	hs.peer, hs.byID = p, map[znode.SessionID]*Hosted{}
	for s := range p.tree.Sessions() {
		hs.update(p.tree, s.ID)
	}
}

func (hs *hostedSessions) follow(tree *znode.Tree, events []znode.Event) {
	for i := range events {
		if id := events[i].Session; id != 0 {
			hs.update(tree, id)
		}
	}
}

func (hs *hostedSessions) update(tree *znode.Tree, id znode.SessionID) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if s, open := tree.Session(id); open && s.Host == hs.peer.origin {
		hs.byID[id] = &Hosted{peer: hs.peer, timeout: s.Timeout, client: len(s.Password) > 0}
	} else {
		delete(hs.byID, id)
	}
}

// age adds to the idle time of clients' sessions, or with restart sets it to 0.
// It returns those that have run out, and the shortest timeout of all.
func (hs *hostedSessions) age(by time.Duration, restart bool) (idle []znode.SessionID, shortest time.Duration) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for id, h := range hs.byID {
		if shortest == 0 || h.timeout < shortest {
			shortest = h.timeout
		}
		if h.idle += by; h.touched.Swap(false) || restart {
			h.idle = 0
		}
		if h.client && h.idle > h.timeout+by {
			idle, h.idle = append(idle, id), 0
		}
	}
	return idle, shortest
}
