package lock

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/lock/queue"
	"znodefs/session"
)

const (
	maxJoinAttempts = 10
	retryEvery      = 50 * time.Millisecond
	// restartWait is how long a waiter gives its peer to come back.
	restartWait = 30 * time.Second
	// leastSafe is how safe the session must be for the command to start.
	leastSafe = 300 * time.Millisecond
)

var (
	errBusy    = errors.New("the lock is busy")
	errRemoved = errors.New("the lock was lost: its node was removed, or its session has expired")
	errCutOff  = errors.New("the lock was lost: the cluster was out of reach for too long")
)

// A claim is this process's place in a lock's queue.
type claim struct {
	dir
	ticket queue.Ticket
	// name is the node's, once known. It is set by acquire, which may be abandoned.
	name atomic.Pointer[string]
	// blocked says that it waits for another holder rather than for the cluster.
	blocked atomic.Bool
}

// acquire returns once the lock is held, for at least leastSafe.
func (c *claim) acquire(job Job) (_ lease, err error) {
	if c.dir, err = locate(job.Path); err != nil {
		return lease{}, err
	}
	if err := c.join(job.Shared); err != nil {
		return lease{}, err
	}
	for {
		q, i, err := c.find()
		if err != nil {
			return lease{}, err
		}
		blocker, blocked := q.Blocker(i)
		c.blocked.Store(blocked)
		switch {
		case !blocked:
			return c.firstLease(q[i].Name)
		case job.Timeout == 0:
			err = errBusy
		case c.ticket.Overtakes(q, i):
			if err = c.leave(); err == nil {
				err = c.join(job.Shared)
			}
		default:
			// An error shows again, if it lasts, when the queue is read.
			if c.awaitGone(blocker.Name) != nil {
				time.Sleep(retryEvery)
			}
		}
		if err != nil {
			return lease{}, err
		}
	}
}

// join tries again if the directory vanishes, as Curator's do whenever they are empty.
func (c *claim) join(shared bool) (err error) {
	for range maxJoinAttempts {
		var names []string
		if names, err = c.list(); err == nil {
			c.ticket = queue.Parse(names).NewTicket(shared)
			err = c.enqueue(c.ticket.Prefix)
		}
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE) {
			return err
		}
		if err := c.create(); err != nil {
			return err
		}
	}
	return err
}

// find returns the queue, and this claim's index in it.
func (c *claim) find() (queue.Queue, int, error) {
	names, err := throughRestart(c.list)
	if err != nil {
		return nil, 0, err
	}
	q := queue.Parse(names)
	i := slices.IndexFunc(q, func(p queue.Place) bool { return strings.HasPrefix(p.Name, c.ticket.Prefix) })
	if i < 0 {
		return nil, 0, errRemoved
	}
	c.name.Store(&q[i].Name)
	return q, i, nil
}

// firstLease may have to wait for a keepalive, just after an election or a restart.
func (c *claim) firstLease(name string) (lease, error) {
	read := func() (lease, error) { return c.readLease(name) }
	for giveUp := time.Now().Add(session.QuorumWait); time.Now().Before(giveUp); time.Sleep(retryEvery) {
		if l, err := throughRestart(read); err != nil || l.left() >= leastSafe {
			return l, err
		}
	}
	return lease{}, session.ErrNoQuorum
}

func (c *claim) leave() error {
	if name := c.name.Swap(nil); name != nil {
		return c.remove(*name)
	}
	return nil
}

// throughRestart reads something that exists for as long as the claim does.
func throughRestart[T any](read func() (T, error)) (T, error) {
	for giveUp := time.Now().Add(restartWait); ; time.Sleep(retryEvery) {
		value, err := read()
		if errors.Is(err, unix.ENOENT) {
			return value, errRemoved
		}
		if !peerAbsent(err) && !errors.Is(err, errUnmounted) || time.Now().After(giveUp) {
			return value, err
		}
	}
}

func peerAbsent(err error) bool {
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}
