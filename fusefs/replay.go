package fusefs

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

const (
	// Past crowded replays, a node that came and went is left out.
	crowded = 1 << 15
	// maxReplays bounds the queue.
	maxReplays = 1 << 20
	// arrivalWait is how long a directory's callers may be kept for its replay.
	arrivalWait = time.Second
)

// A replayQueue has the helper act out replays, in order. fileSystem.mu guards it.
type replayQueue struct {
	fs *fileSystem
	// queue starts with the one that is running, if any. So does each of byPlace.
	queue    []*replay
	byPlace  map[place][]*replay
	arrivals map[znode.ID]arrival
	lost     bool
	pace     pace
	// prompt and remind say what has been added since the last wake.
	prompt, remind bool
	// woken says that there is work, and hurry that it should not wait.
	woken, hurry chan struct{}

	// scene is what the helper's requests are answered from, and thread who it is.
	scene   scene
	thread  atomic.Uint32
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// An arrival is the queued replay that gives a directory its name.
type arrival struct {
	replay   *replay
	done     chan struct{}
	deadline time.Time
}

func newReplayQueue(fs *fileSystem) *replayQueue {
	return &replayQueue{
		fs: fs, byPlace: map[place][]*replay{}, arrivals: map[znode.ID]arrival{},
		woken: make(chan struct{}, 1), hurry: make(chan struct{}, 1), cancel: func() {},
		pace: pace{replayed: map[place]time.Time{}},
	}
}

func (q *replayQueue) add(r replay) {
	same := q.byPlace[r.at]
	if q.pace.noteChange(r.at, len(same) > 0) && r.verb != helper.Touch {
		signal(q.hurry)
	}
	if len(same) > 0 && q.absorb(same, &r) {
		return
	}
	if len(q.queue) >= maxReplays {
		if !q.lost {
			q.fs.peer.Log().Warn("inotify has fallen a million changes behind and is missing some; @events reports every one")
		}
		q.lost = true
		return
	}
	// A local save's own events are out already. Its reminder must not slow its close.
	mere := r.verb == helper.Touch && len(r.others(nil)) == 0
	q.queue, q.prompt, q.remind = append(q.queue, &r), q.prompt || !mere, q.remind || mere
	for _, at := range r.places() {
		q.byPlace[at] = append(q.byPlace[at], &r)
	}
	if r.verb == helper.Mkdir || r.verb == helper.Rename && r.face == directoryFace {
		a, expected := q.arrivals[r.id]
		if !expected {
			a = arrival{done: make(chan struct{}), deadline: time.Now().Add(arrivalWait)}
		}
		a.replay = &r
		q.arrivals[r.id] = a
	}
}

// absorb lets the last replay of a name stand for the next one too, if it can.
func (q *replayQueue) absorb(same []*replay, next *replay) bool {
	last := same[len(same)-1]
	cameAndWent := last.verb == createVerbs[last.face] && next.verb == deleteVerbs[next.face] &&
		(next.file == nil || !slices.ContainsFunc(next.file.inodes, (*inode).watchable))
	switch {
	case last.id != next.id || last == q.scene.replay || last.selfVerb == helper.Rename:
		return false
	case last.verb == next.verb && last.selfVerb == next.selfVerb && last.skip == next.skip:
		last.file = next.file
	case cameAndWent && (len(q.queue) > crowded || q.endsInDelete(same[:len(same)-1], next.verb)):
		last.verb = 0
	default:
		return false
	}
	return true
}

// endsInDelete reports whether the last word that is yet to be said of a name is that delete.
func (q *replayQueue) endsInDelete(same []*replay, verb helper.Verb) bool {
	for _, r := range slices.Backward(same) {
		if r.verb != 0 {
			return r.verb == verb && r != q.scene.replay
		}
	}
	return false
}

// overtake is for a name that the kernel has just seen come or go. It drops the
// reminders of local saves, and reports whether anything else is yet to be said.
func (q *replayQueue) overtake(at place) bool {
	for _, r := range slices.Backward(q.byPlace[at]) {
		if r.verb == helper.Touch && r != q.scene.replay {
			r.verb = 0
		}
		if r.verb != 0 {
			return true
		}
	}
	return false
}

func (q *replayQueue) wake() {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	switch {
	case q.prompt:
		signal(q.woken)
	case q.remind:
		time.AfterFunc(firstPause, func() { signal(q.woken) })
	}
	q.prompt, q.remind = false, false
}

// round returns how many replays are due, and how long to pause after them.
func (q *replayQueue) round() (count int, pause time.Duration) {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	return len(q.queue), q.pace.nextPause()
}

func (q *replayQueue) next() *replay {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	q.scene = scene{replay: q.queue[0]}
	return q.queue[0]
}

// done takes the running replay off the queue.
func (q *replayQueue) done(r *replay) {
	q.fs.mu.Lock()
	defer q.fs.mu.Unlock()
	q.queue[0], q.queue, q.scene = nil, q.queue[1:], scene{}
	q.pace.noteReplay(r.at)
	for _, at := range r.places() {
		if q.byPlace[at] = q.byPlace[at][1:]; len(q.byPlace[at]) == 0 {
			delete(q.byPlace, at)
		}
	}
	if a := q.arrivals[r.id]; a.replay == r {
		close(a.done)
		delete(q.arrivals, r.id)
	}
	if len(q.queue) == 0 {
		q.queue, q.lost = nil, false
	}
}

// awaitArrival keeps callers out of a directory that is new or has moved until
// its replay is over. That takes its name away for a moment, and getcwd would
// fail. Entering needs a GETATTR, which unlike LOOKUP comes without the parent's lock.
func (q *replayQueue) awaitArrival(cancel <-chan struct{}, nodeID uint64) {
	q.fs.mu.Lock()
	ino := q.fs.inodes[nodeID]
	a, expected := q.arrivals[ino.file.id]
	expected = expected && ino == ino.file.current // no replay uses a suffixed name
	q.fs.mu.Unlock()
	if expected {
		signal(q.hurry)
		q.fs.kernel.Yield()
		select {
		case <-a.done:
		case <-time.After(time.Until(a.deadline)):
		case <-cancel:
		}
	}
}
