package fusefs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"znodefs/fusefs/helper"
)

const (
	// Past crowded replays, a node that came and went is left out.
	crowded = 1 << 15
	// maxReplays bounds the queue.
	maxReplays = 1 << 20
	// mergePause lets the changes of a file under constant rewriting merge
	// further, so that reporting them does not slow them down.
	mergePause = 2 * time.Millisecond
)

// A replayQueue has the helper act out replays, in order. fileSystem.mu guards it.
type replayQueue struct {
	fs     *fileSystem
	queue  []*replay
	latest map[location]*replay // queued or running
	lost   bool
	woken  chan struct{}

	// scene is what the helper's requests are answered from, and thread who it is.
	scene   scene
	thread  atomic.Uint32
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newReplayQueue(fs *fileSystem) *replayQueue {
	return &replayQueue{fs: fs, latest: map[location]*replay{}, woken: make(chan struct{}, 1), cancel: func() {}}
}

func (q *replayQueue) overtakes(at location) bool {
	last := q.latest[at]
	return last != nil && last.verb != 0 && last.verb != helper.Touch && last.verb != helper.Rewrite
}

func (q *replayQueue) add(r replay) {
	if r.at.dir == nil && r.to.dir == nil {
		r.verb = 0
	}
	if r.verb == 0 && len(r.others(nil)) == 0 {
		return
	}
	if last := q.latest[r.at]; last != nil && r.at.dir != nil && last.id == r.id && last != q.scene.replay {
		if last.verb == r.verb && last.selfVerb == r.selfVerb && last.skip == r.skip && r.verb != helper.Rename {
			last.merged, last.file = true, r.file
			return
		}
		if len(q.queue) > crowded && r.verb == deleteVerbs[min(r.face, symlinkFace)] && last.verb == createVerbs[min(r.face, symlinkFace)] && r.file == nil {
			last.cancelled = true
			return
		}
	}
	if len(q.queue) >= maxReplays {
		if !q.lost {
			q.fs.peer.Log().Warn("inotify has fallen a million changes behind and is missing some; @events reports every one")
		}
		q.lost = true
		return
	}
	q.queue = append(q.queue, &r)
	for _, at := range []location{r.at, r.to} {
		if at.dir != nil {
			q.latest[at] = &r
		}
	}
}

// others returns the file's inodes that may be watched and have not been told.
func (r *replay) others(told *inode) (others []*inode) {
	if r.file == nil || r.selfVerb == 0 || r.face == directoryFace {
		return nil
	}
	for _, ino := range r.file.inodes {
		if ino.public && ino != told && ino != r.skip && ino.draft == nil {
			others = append(others, ino)
		}
	}
	return others
}

func (q *replayQueue) wake() {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	if len(q.queue) > 0 {
		signal(q.woken)
	}
}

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
			if ctx.Err() != nil {
				return
			}
			q.fs.peer.Log().Warn("restarting the inotify helper", "reason", err)
			if process, err = helper.Start(mount); err != nil {
				time.Sleep(time.Second)
			}
		}
	})
	return nil
}

func (q *replayQueue) stop() {
	q.cancel()
	q.running.Wait()
}

func (q *replayQueue) serve(ctx context.Context, process *helper.Process) error {
	q.thread.Store(process.Thread)
	defer process.Stop()
	defer q.thread.Store(0)
	defer context.AfterFunc(ctx, process.Kill)()
	for {
		r := q.next()
		if r == nil {
			select {
			case <-q.woken:
				continue
			case <-ctx.Done():
				return nil
			}
		}
		if err := q.perform(process, r); err != nil {
			return err // it stays queued for the next helper
		}
		if q.done(r) {
			time.Sleep(mergePause)
		}
	}
}

func (q *replayQueue) next() *replay {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	if len(q.queue) == 0 {
		q.queue, q.lost = nil, false
		return nil
	}
	q.scene = scene{replay: q.queue[0]}
	return q.queue[0]
}

// done reports whether to pause.
func (q *replayQueue) done(r *replay) bool {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	q.queue[0], q.queue, q.scene = nil, q.queue[1:], scene{}
	for _, at := range []location{r.at, r.to} {
		if q.latest[at] == r {
			delete(q.latest, at)
		}
	}
	return r.merged && len(q.queue) < 256
}

// perform acts r out by its name, and then on each other inode of its file.
func (q *replayQueue) perform(process *helper.Process, r *replay) error {
	if r.cancelled {
		return nil
	}
	if err := q.call(process, func() (scene, bool) { return q.fs.namedScene(r) }); err != nil {
		return err
	}
	q.fs.mu.Lock()
	others := r.others(q.scene.actor)
	q.fs.mu.Unlock()
	for _, ino := range others {
		err := q.call(process, func() (scene, bool) { return backstageScene(r, ino), slices.Contains(r.file.inodes, ino) })
		if err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	// The hidden name would keep the last inode from being forgotten.
	return q.call(process, func() (scene, bool) { return scene{replay: r, verb: helper.Probe, at: location{name: "-"}}, true })
}

// call fails only if the helper has gone.
func (q *replayQueue) call(process *helper.Process, set func() (s scene, wanted bool)) error {
	for range 5 {
		q.fs.mu.Lock()
		s, wanted := set()
		var call helper.Call
		if wanted {
			call = s.call()
			q.scene = s
		}
		q.fs.mu.Unlock()
		if !wanted {
			return nil
		}
		// Other callers' lookups can upset the names and permissions that it is shown.
		switch err := process.Do(call); {
		case errors.Is(err, helper.ErrGone):
			return err
		case !errors.Is(err, syscall.ESTALE) && !errors.Is(err, syscall.EACCES) && !errors.Is(err, syscall.EPERM):
			if err != nil && s.verb != helper.Probe {
				q.fs.peer.Log().Debug("a replay failed", "call", call, "reason", err)
			}
			return nil
		}
	}
	return nil
}
