package fusefs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/session"
	"znodefs/znode"
)

const (
	// maxAttrTime is the longest that the kernel may cache attributes. Its timer
	// starts late and rounds up to a jiffy, so attrSlack of the lease stays unused.
	maxAttrTime = 35 * time.Millisecond
	attrSlack   = 15 * time.Millisecond
	// staleAttrTime is for --stale-reads, where only invalidation counts.
	staleAttrTime = time.Second

	// writeBurst is how long one check of the quorum serves a draft's writes.
	writeBurst = 50 * time.Millisecond

	signalCheck = 50 * time.Millisecond
	// A caller that handles its signal goes on running, and would rather not have
	// an error: it gets this long for an election to pass.
	handledSignalGrace = time.Second
)

// errSignalled ends the wait of a caller that has been told to end.
var errSignalled = errors.New("interrupted by a signal")

// waiting returns the context of a wait on a caller's behalf.
func (fs *fileSystem) waiting(h *fuse.InHeader) (_ context.Context, done func()) {
	fs.kernel.Yield()
	ctx, cancel := context.WithCancelCause(fs.ctx)
	thread := procfs.PID(h.Pid)
	timer := time.AfterFunc(signalCheck, func() {
		for waited := signalCheck; ctx.Err() == nil; waited += signalCheck {
			if killed, asked := thread.Signalled(); killed || asked && waited > handledSignalGrace {
				cancel(errSignalled)
			}
			time.Sleep(signalCheck)
		}
	})
	return ctx, func() { timer.Stop(); cancel(nil) }
}

// fresh returns once the tree shows every write that has returned, with the
// time for which the kernel may cache what it is told next.
func (fs *fileSystem) fresh(h *fuse.InHeader) (attrTime time.Duration, err error) {
	if fs.ctx.Err() != nil {
		return 0, session.ErrClosed
	}
	if fs.late.any() {
		ctx, done := fs.waiting(h)
		fs.late.await(ctx)
		done()
	}
	if fs.opts.StaleReads {
		if !fs.synced.Load() && !fs.peer.EverSynced() {
			if err := fs.await(h, fs.peer.Sync); err != nil {
				return 0, err
			}
		}
		fs.synced.Store(true)
		return staleAttrTime, nil
	}
	if lease := fs.peer.Lease(); lease > 0 {
		return attrTimeWithin(lease), nil
	}
	return 0, fs.await(h, fs.peer.Fresh)
}

func attrTimeWithin(lease time.Duration) time.Duration {
	return max(min(lease-attrSlack, maxAttrTime), 0)
}

// writable is fresh for a request that changes something. It refuses, while
// nothing has been sent, if there is no quorum.
func (fs *fileSystem) writable(h *fuse.InHeader) error {
	if fs.opts.ReadOnly {
		return syscall.EROFS
	}
	_, err := fs.fresh(h)
	if known, _ := fs.peer.Cluster().Leader(); err == nil && !known {
		err = fs.await(h, fs.peer.Sync)
	}
	return err
}

// stillWritable is writable for each write to a draft. A peer that is too far
// from its leader for a lease would spend two round trips on every few kilobytes.
func (fs *fileSystem) stillWritable(h *fuse.InHeader, d *draft) error {
	if !fs.opts.StaleReads && time.Since(d.confirmed) < writeBurst && fs.peer.Lease() == 0 {
		return nil
	}
	err := fs.writable(h)
	if err == nil {
		d.confirmed = time.Now()
	}
	return err
}

func (fs *fileSystem) await(h *fuse.InHeader, quorum func(context.Context) error) error {
	ctx, done := fs.waiting(h)
	defer done()
	err := quorum(ctx)
	if errors.Is(err, errSignalled) {
		return syscall.EINTR
	}
	return err
}

// A sender is Peer.Do or Peer.Insist.
type sender func(context.Context, znode.Txn) (znode.Result, error)

// write applies ops as one transaction, and returns the outcome of the last.
func (fs *fileSystem) write(h *fuse.InHeader, tag znode.Tag, ops ...znode.Op) (znode.Outcome, error) {
	return fs.send(h, fs.peer.Do, tag, ops)
}

func (fs *fileSystem) send(h *fuse.InHeader, send sender, tag znode.Tag, ops []znode.Op) (znode.Outcome, error) {
	ctx, done := fs.waiting(h)
	defer done()
	result, err := send(ctx, znode.Txn{Ops: ops, Tag: tag})
	if errors.Is(err, errSignalled) {
		// Not EINTR: programs repeat the call then, and it would apply twice.
		err = fmt.Errorf("%w: %w", err, session.ErrOutcomeUnknown)
	}
	if err != nil {
		return znode.Outcome{}, err
	}
	return result.Outcomes[len(ops)-1], nil
}

// submit sends ops without waiting. Later writes still come after them.
func (fs *fileSystem) submit(ops ...znode.Op) {
	fs.peer.Submit(session.Write{Txn: znode.Atomically(ops...)})
}
