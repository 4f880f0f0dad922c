// Package logsink keeps a slow or endless log from harming the peer that writes it.
package logsink

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	maxQueuedBytes = 1 << 20
	closeWait      = time.Second
)

// A Sink is a writer that never blocks. While the writer behind it stalls, it
// queues lines up to a limit, then drops them and later says how many.
type Sink struct {
	mu      sync.Mutex
	queued  []byte
	dropped int

	wake    chan struct{}
	closing chan struct{}
	drained chan struct{}
}

// New returns a sink that queues lines until Start.
func New() *Sink {
	return &Sink{wake: make(chan struct{}, 1), closing: make(chan struct{})}
}

// Start begins copying to w.
func (s *Sink) Start(w io.Writer) {
	s.drained = make(chan struct{})
	go s.drain(w)
}

// Write takes one whole line.
func (s *Sink) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queued)+len(line) > maxQueuedBytes {
		s.dropped++
	} else {
		s.queued = append(s.queued, line...)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

// Close waits a moment for the queued lines to be written.
func (s *Sink) Close() {
	if s.drained == nil {
		return
	}
	close(s.closing)
	select {
	case <-s.drained:
	case <-time.After(closeWait):
	}
}

func (s *Sink) drain(w io.Writer) {
	defer close(s.drained)
	for open := true; open; {
		select {
		case <-s.wake:
		case <-s.closing:
			open = false
		}
		if lines := s.take(); len(lines) > 0 {
			_, _ = w.Write(lines) // there is nowhere left to report it
		}
	}
}

func (s *Sink) take() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := s.queued
	if s.dropped > 0 {
		lines = fmt.Appendf(lines, "time=%s level=WARN msg=\"the log could not keep up\" dropped=%d\n", time.Now().Format(time.RFC3339), s.dropped)
	}
	s.queued, s.dropped = nil, 0
	return lines
}
