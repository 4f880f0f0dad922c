package znode

import (
	"crypto/subtle"
	"iter"
	"maps"
	"slices"
	"time"
)

// A SessionID is positive. The peer that opens a session picks it at random,
// so that the session's first node costs no extra round trip.
type SessionID int64

// A Session owns ephemeral nodes and file locks.
type Session struct {
	ID SessionID
	// Host is the peer whose keepalives keep it open.
	Host    OriginID
	Timeout time.Duration
	Holder  Holder
	// Password lets a ZooKeeper client resume it. A mount's session has none.
	Password []byte
	// Owners is the host's own record of what a mount's session lives for.
	Owners []byte
}

// A Holder tells people whose a session is.
type Holder struct {
	// Host is a peer's name, or a client's address.
	Host    string
	PID     int32
	Command string
}

type sessionState struct {
	Session
	ephemerals map[ID]struct{}
	locks      map[LockKey]struct{} // the queues that it stands in
	reserved   map[slot]struct{}
}

func newSessionState(s Session) *sessionState {
	return &sessionState{Session: s, ephemerals: map[ID]struct{}{}, locks: map[LockKey]struct{}{}, reserved: map[slot]struct{}{}}
}

// Session returns an open session.
func (t *Tree) Session(id SessionID) (Session, bool) {
	if s := t.sessions[id]; s != nil {
		return s.Session, true
	}
	return Session{}, false
}

// Sessions yields the open sessions, in no order.
func (t *Tree) Sessions() iter.Seq[Session] {
	return func(yield func(Session) bool) {
		for _, s := range t.sessions {
			if !yield(s.Session) {
				return
			}
		}
	}
}

// Ephemerals returns a session's nodes, oldest first.
func (t *Tree) Ephemerals(id SessionID) (nodes []*Node) {
	if s := t.sessions[id]; s != nil {
		for _, id := range slices.Sorted(maps.Keys(s.ephemerals)) {
			nodes = append(nodes, t.nodes[id])
		}
	}
	return nodes
}

func (tx *transaction) hostedSession(id SessionID) (*sessionState, error) {
	switch s := tx.sessions[id]; {
	case s == nil:
		return nil, ErrSessionExpired
	case s.Host != tx.origin:
		return nil, ErrSessionMoved
	default:
		return s, nil
	}
}

// OpenSession opens a session on the proposing peer. If it is open there, this
// only updates its Owners.
type OpenSession struct{ Session }

func (op *OpenSession) apply(tx *transaction) (Outcome, error) {
	if op.ID <= 0 {
		return Outcome{}, ErrBadArguments
	}
	if tx.sessions[op.ID] != nil {
		s, err := tx.hostedSession(op.ID)
		if err == nil {
			before := s.Owners
			tx.onFailure(func() { s.Owners = before })
			s.Owners = op.Owners
		}
		return Outcome{}, err
	}
	s := newSessionState(op.Session)
	s.Host = tx.origin
	tx.sessions[s.ID] = s
	tx.onFailure(func() { delete(tx.sessions, s.ID) })
	tx.emit(Event{Type: SessionPlaced, Session: s.ID})
	return Outcome{}, nil
}

// ResumeSession moves a client's session to the proposing peer.
type ResumeSession struct {
	ID       SessionID
	Password []byte
	Timeout  time.Duration
}

func (op *ResumeSession) apply(tx *transaction) (Outcome, error) {
	s := tx.sessions[op.ID]
	if s == nil || len(s.Password) == 0 || subtle.ConstantTimeCompare(s.Password, op.Password) != 1 {
		return Outcome{}, ErrSessionExpired
	}
	before := s.Session
	tx.onFailure(func() { s.Session = before })
	s.Host, s.Timeout = tx.origin, op.Timeout
	tx.emit(Event{Type: SessionPlaced, Session: s.ID})
	return Outcome{}, nil
}

// CloseSession ends a session, with its nodes and locks.
type CloseSession struct{ ID SessionID }

func (op *CloseSession) apply(tx *transaction) (Outcome, error) {
	s := tx.sessions[op.ID]
	if s == nil {
		return Outcome{}, ErrSessionExpired
	}
	tx.endSession(s)
	return Outcome{}, nil
}

// ExpireSession ends a session whose host has fallen silent. It names what the
// leader last heard of that host, and is void if anything newer has applied.
type ExpireSession struct {
	ID    SessionID
	Host  OriginID
	Heard Pulse
}

func (op *ExpireSession) apply(tx *transaction) (Outcome, error) {
	if s := tx.sessions[op.ID]; s != nil && s.Host == op.Host && tx.Pulse(s.Host) == op.Heard {
		tx.endSession(s)
	}
	return Outcome{}, nil
}

func (tx *transaction) endSession(s *sessionState) {
	for _, n := range tx.Ephemerals(s.ID) {
		tx.delete(n.Path(), n, Plainly)
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.locks), LockKey.compare) {
		tx.dropLockRequests(key, func(r LockRequest) bool { return r.Session == s.ID })
	}
	for reserved := range s.reserved {
		tx.setReservation(reserved, 0)
	}
	delete(tx.sessions, s.ID)
	tx.onFailure(func() { tx.sessions[s.ID] = s })
	tx.emit(Event{Type: SessionEnded, Session: s.ID})
}
