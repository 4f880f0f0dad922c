package fusefs

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

// Running the helper, and handing it the replays.

const (
	restartPause = 200 * time.Millisecond
	maxTries     = 5
)

// start runs the helper, and runs it again whenever it dies.
func (q *replayQueue) start(mount helper.Mount) error {
	process, err := helper.Start(mount)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	q.cancel = cancel
	q.running.Go(func() {
		for {
			if err == nil {
				err = q.serve(ctx, process)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(restartPause):
			}
			q.fs.peer.Log().Warn("restarting the inotify helper", "reason", err)
			process, err = helper.Start(mount)
		}
	})
	return nil
}

func (q *replayQueue) stop() {
	q.cancel()
	q.running.Wait()
}

// serve returns once the helper has exited. Until then its requests must be
// known for its own, or its last unlink would be a real one.
func (q *replayQueue) serve(ctx context.Context, process *helper.Process) error {
	q.thread.Store(process.Thread)
	defer q.thread.Store(0)
	defer process.Stop()
	defer context.AfterFunc(ctx, process.Stop)()
	for {
		count, pause := q.round()
		for range count {
			r := q.next()
			if err := q.perform(process, r); err != nil {
				return err // it stays queued for the next helper
			}
			q.done(r)
		}
		woken, rested := q.woken, (<-chan time.Time)(nil)
		if pause > 0 {
			woken, rested = q.hurry, time.After(pause)
		}
		select {
		case <-woken:
		case <-rested:
		case <-process.Exited():
			return helper.ErrGone
		}
	}
}

// perform acts r out by its name, and then on each other inode of its file.
func (q *replayQueue) perform(process *helper.Process, r *replay) error {
	if err := q.call(process, func() scene { return q.fs.namedScene(r) }); err != nil {
		return err
	}
	q.fs.mu.Lock()
	others := r.others(q.scene.actor)
	q.fs.mu.Unlock()
	for _, ino := range others {
		if err := q.call(process, func() scene { return backstageScene(r, ino) }); err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	// The hidden name would keep the last inode from being forgotten.
	return q.call(process, func() scene { return scene{replay: r, verb: helper.Probe, at: place{name: "-"}} })
}

// upsets are the errors that other callers' lookups can cause, by changing the
// names and permissions that the helper has been shown.
var upsets = []error{syscall.ESTALE, syscall.EINTR, syscall.EACCES, syscall.EPERM}

// call fails only if the helper has gone. A scene without a verb is skipped.
func (q *replayQueue) call(process *helper.Process, set func() scene) error {
	var call helper.Call
	var err error
	for range maxTries {
		_ = q.fs.locked(func(tree *znode.Tree) error {
			q.scene = set()
			call = q.fs.callFor(tree, &q.scene)
			return nil
		})
		if call.Verb == 0 {
			return nil
		}
		if err = process.Do(call); !slices.Contains(upsets, err) {
			break
		}
	}
	if errors.Is(err, helper.ErrGone) {
		return err
	}
	if err != nil && call.Verb != helper.Probe {
		q.fs.peer.Log().Debug("a replay failed", "call", call, "reason", err)
	}
	return nil
}
