package znode

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

type modelLock struct{ holders, waiters []LockRequest }

func (m *model) hosts(id SessionID) error {
	s, open := m.sessions[id]
	return cmp.Or(failIf(!open, ErrSessionExpired), failIf(s.Host != m.origin, ErrSessionMoved))
}

func (m *model) applyToSessions(op Op) error {
	switch op := op.(type) {
	case *OpenSession:
		if s, open := m.sessions[op.ID]; open {
			s.Owners = op.Owners
			m.sessions[op.ID] = s
			return m.hosts(op.ID)
		}
		m.place(op.Session)
	case *ResumeSession:
		s := m.sessions[op.ID]
		if s.Password == nil || !bytes.Equal(s.Password, op.Password) {
			return ErrSessionExpired
		}
		s.Timeout = op.Timeout
		m.place(s)
	case *CloseSession:
		if _, open := m.sessions[op.ID]; !open {
			return ErrSessionExpired
		}
		m.endSession(op.ID)
	case *ExpireSession:
		if m.sessions[op.ID].Host == op.Host && m.pulses[op.Host] == op.Heard {
			m.endSession(op.ID)
		}
	case *Lock:
		return m.lock(op)
	case *Unlock:
		m.unlock(op.Key, op.OnlyWait, by(op.Locker))
	case *CheckLock:
		return failIf(!slices.ContainsFunc(m.locks[op.Key].holders, by(op.Locker)), ErrLockLost)
	case *Reserve:
		return m.reserve(*op)
	case *Unreserve:
		held := m.reserved[Reserve(*op)]
		delete(m.reserved, Reserve(*op))
		return failIf(!held, ErrSessionExpired)
	default:
		panic("the model lacks an operation")
	}
	return nil
}

func (m *model) reserve(r Reserve) error {
	p, err := m.placeFor(In(r.Dir, r.Name), false, Ephemeral(r.Session))
	m.reserved[r] = true
	return cmp.Or(m.hosts(r.Session), err, failIf(m.has(p), ErrNodeExists))
}

// reserves reports whether a name in dir is reserved, or with "" any name.
func (m *model) reserves(dir, name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.reserved)), func(r Reserve) bool {
		return r.Dir == m.nodes[dir].id && (name == "" || r.Name == name)
	})
}

func (m *model) occupied(p string) bool { return m.nodes[p].stat.NumChildren > 0 || m.reserves(p, "") }

func (m *model) place(s Session) {
	s.Host = m.origin
	m.sessions[s.ID] = s
	m.emit(SessionPlaced, s.ID)
}

func (m *model) ephemerals(id SessionID) (paths []string) {
	for p, n := range m.nodes {
		if n.stat.EphemeralOwner == id {
			paths = append(paths, p)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(m.nodes[a].id, m.nodes[b].id) })
	return paths
}

func (m *model) endSession(id SessionID) {
	for _, p := range m.ephemerals(id) {
		m.remove(p)
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.locks), LockKey.compare) {
		m.unlock(key, false, func(r LockRequest) bool { return r.Session == id })
	}
	maps.DeleteFunc(m.reserved, func(r Reserve, _ bool) bool { return r.Session == id })
	delete(m.sessions, id)
	m.emit(SessionEnded, id)
}

func by(who Locker) func(LockRequest) bool {
	return func(r LockRequest) bool { return r.Locker == who }
}

func without(requests []LockRequest, drop func(LockRequest) bool) []LockRequest {
	return slices.DeleteFunc(slices.Clone(requests), drop)
}

func (l modelLock) admits(r LockRequest) bool {
	return !slices.ContainsFunc(without(l.holders, by(r.Locker)), func(other LockRequest) bool { return !r.Shared || !other.Shared })
}

func (m *model) lock(op *Lock) error {
	if err := m.hosts(op.Session); err != nil {
		return err
	}
	l, request := m.locks[op.Key], LockRequest{Locker: op.Locker, Shared: op.Shared, Since: m.millis}
	holds := func(r LockRequest) bool { return slices.ContainsFunc(l.holders, by(r.Locker)) }
	granted := l.admits(request) && (holds(request) || len(l.waiters) == 0)
	switch {
	case slices.ContainsFunc(l.waiters, by(op.Locker)):
		return failIf(!op.Wait, ErrLockBusy)
	case !granted && !op.Wait:
		return ErrLockBusy
	case !holds(request):
		l.waiters = append(slices.Clone(l.waiters), request)
	case !granted && slices.ContainsFunc(l.waiters, holds):
		return ErrDeadlock
	default:
		l.waiters = append([]LockRequest{request}, l.waiters...)
	}
	m.setLock(op.Key, l)
	return nil
}

func (m *model) unlock(key LockKey, onlyWait bool, drop func(LockRequest) bool) {
	before := m.locks[key]
	l := modelLock{before.holders, without(before.waiters, drop)}
	if !onlyWait {
		l.holders = without(l.holders, drop)
	}
	if len(l.holders) < len(before.holders) || len(l.waiters) < len(before.waiters) {
		m.setLock(key, l)
	}
}

func (m *model) setLock(key LockKey, l modelLock) {
	for ; len(l.waiters) > 0 && l.admits(l.waiters[0]); l.waiters = l.waiters[1:] {
		next := l.waiters[0]
		next.Held = true
		l.holders = append(without(l.holders, by(next.Locker)), next)
	}
	if m.locks[key] = l; len(l.holders) == 0 {
		delete(m.locks, key)
	}
	m.emit(LockChanged, key)
}

func (m *model) moveLocks(from, to ID) {
	for _, family := range []LockFamily{Flock, Fcntl} {
		if l, locked := m.locks[LockKey{from, family}]; locked {
			m.setLock(LockKey{from, family}, modelLock{})
			own := m.locks[LockKey{to, family}]
			there := func(r LockRequest) bool {
				return slices.ContainsFunc(slices.Concat(own.holders, own.waiters), by(r.Locker))
			}
			m.setLock(LockKey{to, family}, modelLock{
				slices.Concat(own.holders, without(l.holders, there)), slices.Concat(own.waiters, without(l.waiters, there)),
			})
		}
	}
}
