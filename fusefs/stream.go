package fusefs

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"znodefs/fusefs/suffix"
	"znodefs/session"
	"znodefs/znode"
)

const (
	// maxQueued bounds the lines that one reader of @events has not read.
	maxQueued = 16 << 20
	// pollEvery is how often a stream checks an end that no event announces.
	pollEvery = 100 * time.Millisecond
)

// A state is the second word of an event line.
type state string

const (
	connected    state = "SyncConnected"
	disconnected state = "Disconnected"
	expired      state = "Expired"
)

func stateOf(hasQuorum bool) state {
	if hasQuorum {
		return connected
	}
	return disconnected
}

// A stream is an open view.
type stream struct {
	fs   *fileSystem
	kind suffix.View
	path string
	who  credentials
	// over, unless nil, reports whether the stream should end without an event.
	over  func() bool
	woken chan struct{}

	mu     sync.Mutex
	queued []byte
	charge charge
	zxid   znode.Zxid
	state  state
	// end is what a read gets once the queue is empty: io.EOF, an error, or nil to wait.
	end error
}

// Notify is called by the peer's watches.
func (s *stream) Notify(watched string, event *znode.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kind == suffix.Gone {
		if event.Type == znode.NodeDeleted {
			s.finish(io.EOF)
		}
	} else if s.fs.maySee(s.who, watched, event) {
		s.add(event.Type, connected, event.Zxid, event.Path)
	}
}

func (s *stream) stateChanged(to state, zxid znode.Zxid) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to != s.state && (s.kind == suffix.Events || to != connected) {
		s.state = to
		s.add(0, to, zxid, s.path)
	}
}

func (s *stream) add(kind znode.EventType, state state, zxid znode.Zxid, path string) {
	if s.end != nil {
		return
	}
	s.zxid = max(s.zxid, zxid)
	queued := fmt.Appendf(s.queued, "%s %s %d %s\n", kind, state, s.zxid, path)
	if len(queued) > maxQueued || s.fs.budget.set(&s.charge, len(queued)) != nil {
		s.finish(errSlowReader)
		return
	}
	if s.queued = queued; s.kind == suffix.Watch {
		s.end = io.EOF
	}
	signal(s.woken)
}

func (s *stream) finish(end error) {
	if s.end == nil {
		s.end = end
	}
	signal(s.woken)
}

func (s *stream) read(cancel <-chan struct{}, offset uint64, size int) ([]byte, error) {
	for {
		var poll <-chan time.Time
		if s.over != nil {
			if poll = time.After(pollEvery); s.over() {
				return nil, nil
			}
		}
		switch data, err := s.take(offset, size); {
		case errors.Is(err, io.EOF):
			return nil, nil
		case len(data) > 0 || err != nil:
			return data, err
		}
		s.fs.kernel.Yield()
		select {
		case <-s.woken:
		case <-poll:
		case <-cancel:
			return nil, syscall.EINTR
		case <-s.fs.ctx.Done():
			return nil, session.ErrClosed
		}
	}
}

func (s *stream) take(offset uint64, size int) (data []byte, end error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kind == suffix.Stat { // which can be read again
		data = s.queued[min(offset, uint64(len(s.queued))):]
		data = data[:min(size, len(data))]
	} else {
		size = min(size, len(s.queued))
		data, s.queued = s.queued[:size], s.queued[size:]
		_ = s.fs.budget.set(&s.charge, len(s.queued))
	}
	if len(s.queued) > 0 || s.end != nil {
		signal(s.woken) // for another reader of the same descriptor
	}
	if len(data) == 0 {
		return nil, s.end
	}
	return data, nil
}

func (fs *fileSystem) closeStream(s *stream) {
	fs.peer.Watches.RemoveAll(s)
	fs.mu.Lock()
	delete(fs.streams, s)
	fs.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	fs.budget.free(&s.charge)
}
