package fusefs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// releaseDelay is how long a RELEASE can take to follow the last FLUSH.
const releaseDelay = 20 * time.Millisecond

// lateSaves are those left to RELEASE. Their writers think them done, so the
// next requests wait for them: that may be the rmdir of a lock.
type lateSaves struct {
	count   atomic.Int32
	mu      sync.Mutex
	pending map[*inode]time.Time // and until when it is worth waiting
}

func (l *lateSaves) any() bool { return l.count.Load() > 0 }

func (l *lateSaves) expect(ino *inode, within time.Duration) {
	l.update(func() { l.pending[ino] = time.Now().Add(within) })
}

func (l *lateSaves) settle(ino *inode) {
	if l.any() {
		l.update(func() { delete(l.pending, ino) })
	}
}

func (l *lateSaves) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		l.pending = map[*inode]time.Time{}
	}
	change()
	l.count.Store(int32(len(l.pending)))
}

// await returns once the saves that are expected now are done or overdue.
func (l *lateSaves) await(ctx context.Context) {
	var awaited []*inode
	l.update(func() { awaited = slices.Collect(maps.Keys(l.pending)) })
	for ; len(awaited) > 0 && ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
		l.update(func() {
			maps.DeleteFunc(l.pending, func(_ *inode, until time.Time) bool { return time.Now().After(until) })
			awaited = slices.DeleteFunc(awaited, func(ino *inode) bool { return l.pending[ino].IsZero() })
		})
	}
}
