package transport

import (
	"crypto/tls"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxBacklog is how far a reader may fall behind before it is cut off.
	maxBacklog = 64 << 20
	// KeptBuffer is the largest buffer worth keeping for reuse.
	KeptBuffer = 256 << 10
)

// A Conn is a connection to a peer that holds the secret.
type Conn struct {
	*tls.Conn
	socket *socket
	detach func() bool
}

// Expect sets the deadline, from now.
func (c *Conn) Expect(within time.Duration) { _ = c.SetDeadline(time.Now().Add(within)) }

// Spool readies the connection for Send, in place of Write, and clears its deadline.
func (c *Conn) Spool() {
	_ = c.SetDeadline(time.Time{})
	c.socket.spooling = true
}

// Send never blocks: what the socket does not take at once follows in the
// background. A failure closes the connection, which its reader will see.
func (c *Conn) Send(data []byte) {
	if _, err := c.Write(data); err != nil || !c.socket.flush() {
		c.Close()
	}
}

// Close ends the connection at once, without TLS's farewell, which could block.
func (c *Conn) Close() error {
	c.detach()
	return c.socket.Close()
}

// A socket lies below TLS, and can gather its records into one system call.
type socket struct {
	*net.TCPConn
	raw      syscall.RawConn
	spooling bool

	mu       sync.Mutex
	backlog  []byte
	draining bool
}

func (s *socket) Write(data []byte) (int, error) {
	if !s.spooling {
		return s.TCPConn.Write(data)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog = append(s.backlog, data...)
	return len(data), nil
}

func (s *socket) flush() (ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return len(s.backlog) <= maxBacklog
	}
	var sent int
	err := s.raw.Write(func(fd uintptr) bool {
		sent, _ = unix.Write(int(fd), s.backlog) // drain meets any error again
		return true
	})
	switch {
	case err != nil:
		return false
	case sent < len(s.backlog):
		s.backlog, s.draining = s.backlog[max(sent, 0):], true
		go s.drain()
	case cap(s.backlog) > KeptBuffer:
		s.backlog = nil
	default:
		s.backlog = s.backlog[:0]
	}
	return true
}

func (s *socket) drain() {
	for {
		s.mu.Lock()
		data := s.backlog
		s.backlog, s.draining = nil, len(data) > 0
		s.mu.Unlock()
		if len(data) == 0 {
			return
		}
		if _, err := s.TCPConn.Write(data); err != nil {
			s.Close()
			return
		}
	}
}
