package znode

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// A LockFamily is a set of locks that exclude each other. As on a local disk,
// flock and fcntl locks do not.
type LockFamily uint8

// The families.
const (
	Flock LockFamily = iota
	Fcntl
)

// A LockKey names one queue. It outlives its file, as locks on a deleted file do.
type LockKey struct {
	File   ID
	Family LockFamily
}

func (k LockKey) compare(other LockKey) int {
	return cmp.Or(cmp.Compare(k.File, other.File), cmp.Compare(k.Family, other.Family))
}

// A Locker is who asks for a lock: a session, and a number of its choosing.
type Locker struct {
	Session SessionID
	Token   uint64
}

// A LockRequest is a place in a queue.
type LockRequest struct {
	Locker
	Shared bool
	Held   bool
	// Since is when it was asked for, in milliseconds.
	Since int64
}

func (r LockRequest) blocks(other LockRequest) bool {
	return r.Locker != other.Locker && (!r.Shared || !other.Shared)
}

// LockQueue returns the holders of a lock, then those who wait. It is immutable.
func (t *Tree) LockQueue(key LockKey) []LockRequest { return t.locks[key] }

// LockQueues yields each queue, in no order.
func (t *Tree) LockQueues() iter.Seq2[LockKey, []LockRequest] { return maps.All(t.locks) }

// LockState says whether who holds a lock, and whether it waits. A holder of a
// shared lock can do both.
func (t *Tree) LockState(key LockKey, who Locker) (holds, waits bool) {
	for _, r := range t.locks[key] {
		if r.Locker == who {
			holds, waits = holds || r.Held, waits || !r.Held
		}
	}
	return holds, waits
}

// Lock takes a lock, or changes one that is held to the other mode. If it
// cannot be had at once, it fails or, with Wait, joins the queue.
type Lock struct {
	Key LockKey
	Locker
	Shared, Wait bool
}

func (op *Lock) apply(tx *transaction) (Outcome, error) {
	if _, err := tx.hostedSession(op.Session); err != nil {
		return Outcome{}, err
	}
	queue := slices.Clone(tx.locks[op.Key])
	holds, waits := tx.LockState(op.Key, op.Locker)
	at := len(queue)
	if waits {
		// Another thread of the same process is there already.
		if op.Wait {
			return Outcome{}, nil
		}
		return Outcome{}, ErrLockBusy
	}
	if holds {
		// A holder goes ahead of those who wait, as they wait for it.
		at = firstWaiter(queue)
		if at < len(queue) && !op.Shared && op.Wait {
			if rivalHolds, _ := tx.LockState(op.Key, queue[at].Locker); rivalHolds {
				return Outcome{}, ErrDeadlock
			}
		}
	}
	queue = grant(slices.Insert(queue, at, LockRequest{Locker: op.Locker, Shared: op.Shared, Since: tx.nowMillis()}))
	if !op.Wait && slices.ContainsFunc(queue, func(r LockRequest) bool { return r.Locker == op.Locker && !r.Held }) {
		return Outcome{}, ErrLockBusy
	}
	tx.setLockQueue(op.Key, queue)
	return Outcome{}, nil
}

// Unlock gives up a lock and any wait for it, or with OnlyWait just the wait.
type Unlock struct {
	Key LockKey
	Locker
	OnlyWait bool
}

func (op *Unlock) apply(tx *transaction) (Outcome, error) {
	tx.dropLockRequests(op.Key, func(r LockRequest) bool {
		return r.Locker == op.Locker && (!op.OnlyWait || !r.Held)
	})
	return Outcome{}, nil
}

// CheckLock fails its transaction unless a lock is still held.
type CheckLock struct {
	Key LockKey
	Locker
}

func (op *CheckLock) apply(tx *transaction) (Outcome, error) {
	if holds, _ := tx.LockState(op.Key, op.Locker); !holds {
		return Outcome{}, ErrLockLost
	}
	return Outcome{}, nil
}

func firstWaiter(queue []LockRequest) int {
	if i := slices.IndexFunc(queue, func(r LockRequest) bool { return !r.Held }); i >= 0 {
		return i
	}
	return len(queue)
}

// grant admits waiters in order, up to the first that a holder blocks.
func grant(queue []LockRequest) []LockRequest {
	for i := firstWaiter(queue); i < len(queue) && !slices.ContainsFunc(queue[:i], queue[i].blocks); i++ {
		queue[i].Held = true
		if old := slices.IndexFunc(queue[:i], func(r LockRequest) bool { return r.Locker == queue[i].Locker }); old >= 0 {
			queue = slices.Delete(queue, old, old+1)
			i--
		}
	}
	return queue
}

func (tx *transaction) dropLockRequests(key LockKey, drop func(LockRequest) bool) {
	if queue := tx.locks[key]; slices.ContainsFunc(queue, drop) {
		tx.setLockQueue(key, grant(slices.DeleteFunc(slices.Clone(queue), drop)))
	}
}

// handOverLocks lets locks follow a file that is renamed over another. If that
// is locked too, the holders of both keep everyone else out.
func (tx *transaction) handOverLocks(source, target ID) {
	for _, family := range []LockFamily{Flock, Fcntl} {
		from, to := LockKey{source, family}, LockKey{target, family}
		if queue := tx.locks[from]; queue != nil {
			tx.setLockQueue(from, nil)
			queue = slices.DeleteFunc(slices.Clone(queue), func(r LockRequest) bool {
				holds, waits := tx.LockState(to, r.Locker)
				return holds || waits
			})
			own, held, ownHeld := tx.locks[to], firstWaiter(queue), firstWaiter(tx.locks[to])
			tx.setLockQueue(to, grant(slices.Concat(own[:ownHeld], queue[:held], own[ownHeld:], queue[held:])))
		}
	}
}

func (tx *transaction) setLockQueue(key LockKey, queue []LockRequest) {
	before := tx.locks[key]
	tx.onFailure(func() { tx.indexLockQueue(key, before) })
	tx.indexLockQueue(key, queue)
	tx.emit(Event{Type: LockChanged, Lock: key})
}

func (t *Tree) indexLockQueue(key LockKey, queue []LockRequest) {
	for _, r := range t.locks[key] {
		delete(t.sessions[r.Session].locks, key)
	}
	delete(t.locks, key)
	for _, r := range queue {
		t.sessions[r.Session].locks[key] = struct{}{}
		t.locks[key] = queue
	}
}
