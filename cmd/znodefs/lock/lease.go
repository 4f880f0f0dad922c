package lock

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxRenewPause = 500 * time.Millisecond
	maxGrace      = time.Second
)

// sinceBoot, unlike Go's clock, counts a suspend, as the other peers do.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail for this clock
	return time.Duration(now.Nano())
}

// A lease is how long a claim's session is sure to last.
type lease struct {
	token string
	// end is a reading of sinceBoot.
	end time.Duration
	// grace is the time that a command gets between SIGTERM and SIGKILL.
	grace time.Duration
}

func (l lease) left() time.Duration { return l.end - sinceBoot() }

func (l lease) extended(by lease) lease {
	return lease{l.token, max(l.end, by.end), max(l.grace, by.grace)}
}

func (c *claim) readLease(name string) (lease, error) {
	asked := sinceBoot()
	stat, err := c.stat(name)
	if err != nil {
		return lease{}, err
	}
	millis, _ := strconv.ParseInt(stat["safeMillis"], 10, 64) // without it, no time is safe
	safe := time.Duration(millis) * time.Millisecond
	return lease{stat["czxid"], asked + safe, min(safe/8, maxGrace)}, nil
}

// renew sends new leases until the node is gone. It may stall at any point.
func (c *claim) renew(name string, leases chan<- lease, removed chan<- struct{}) {
	for {
		l, err := c.readLease(name)
		if errors.Is(err, unix.ENOENT) {
			removed <- struct{}{}
			return
		}
		if err == nil {
			leases <- l
		}
		time.Sleep(min(max(l.left()/16, retryEvery), maxRenewPause))
	}
}

// watch notices a removal sooner than renew does.
func (c *claim) watch(name string, removed chan<- struct{}) {
	for ; ; time.Sleep(retryEvery) {
		_ = c.awaitGone(name) // however the wait ends, only the tree's own word counts
		if _, err := c.stat(name); errors.Is(err, unix.ENOENT) {
			removed <- struct{}{}
			return
		}
	}
}
