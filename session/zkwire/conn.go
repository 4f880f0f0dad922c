package zkwire

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"znodefs/session"
	"znodefs/znode"
)

const inputBuffer = 8 << 10

var (
	errBadFrame = errors.New("a frame's length is out of range")
	errDropped  = errors.New("the connection was dropped")
)

// A conn is one client's connection. One goroutine reads it, and answers reads
// itself unless writes are under way before them. The tree is locked before mu.
type conn struct {
	server  *Server
	address netip.AddrPort
	socket  *net.TCPConn
	stream  net.Conn        // the socket, or TLS over it
	raw     syscall.RawConn // nil with TLS
	cancel  context.CancelFunc

	// These belong to the reading goroutine.
	in       *bufio.Reader
	arrived  time.Time       // when the socket was last read
	gathered []session.Write // since then
	aclBytes int             // in the request that is being decoded

	// These are fixed by the handshake.
	session znode.SessionID
	timeout time.Duration
	hosted  *session.Hosted

	mu       sync.Mutex
	progress sync.Cond // wakes the reading goroutine
	client   znode.Client
	out      outbox
	flight   []request // unanswered, in order; the first is always a write
	weight   int       // of all in flight
	heaviest int       // of the writes since there were none in flight
	traffic  traffic
	// stirred says that the applier has queued output since it last settled, and
	// holding that some of it is in the last hold.
	stirred, holding bool
	closing, dropped bool

	// Method values, made once because each is an allocation.
	applied   func(*znode.Tree, znode.Result)
	done      func(znode.Result)
	writeOnce func(uintptr) bool
}

func newConn(s *Server, socket *net.TCPConn, cancel context.CancelFunc) *conn {
	remote := socket.RemoteAddr().(*net.TCPAddr).AddrPort()
	ip := remote.Addr().Unmap().WithZone("")
	c := &conn{server: s, address: netip.AddrPortFrom(ip, remote.Port()), socket: socket, stream: socket, cancel: cancel}
	if s.config.TLS != nil {
		c.stream = tls.Server(socket, s.config.TLS)
	} else {
		c.raw, _ = socket.SyscallConn() // fails only for a nil socket
	}
	c.in = bufio.NewReaderSize(c.stream, inputBuffer)
	c.progress.L = &c.mu
	c.client.Identities = []znode.Identity{{Scheme: "ip", ID: ip.String()}}
	c.applied, c.done, c.writeOnce = c.writeApplied, c.writeDone, c.writeWithoutWaiting
	return c
}

func (c *conn) serve(ctx context.Context) error {
	if proceed, err := c.greet(ctx); !proceed {
		return err
	}
	for {
		frame, err := c.nextFrame(maxFrame)
		if err != nil {
			return err
		}
		c.hosted.Touch()
		if !c.handle(frame) {
			return nil
		}
		if !c.waitUntil(c.hasRoom) {
			return errDropped
		}
	}
}

// nextFrame returns a frame that is valid until the gathered writes have been
// submitted. Before it reads the socket, it sends off all that is due.
func (c *conn) nextFrame(limit int) ([]byte, error) {
	prefix, err := c.peek(4)
	if err != nil {
		return nil, err
	}
	length := int(int32(binary.BigEndian.Uint32(prefix)))
	if length < 8 || length > limit {
		c.dispatch()
		return nil, fmt.Errorf("%w: %d bytes, of at most %d", errBadFrame, length, limit)
	}
	_, _ = c.in.Discard(4)
	if length > inputBuffer {
		c.dispatch()
		frame := make([]byte, length)
		_, err := io.ReadFull(c.in, frame)
		c.arrived = time.Now()
		return frame, err
	}
	frame, err := c.peek(length)
	_, _ = c.in.Discard(len(frame))
	return frame, err
}

func (c *conn) peek(n int) ([]byte, error) {
	if c.in.Buffered() >= n {
		return c.in.Peek(n)
	}
	c.dispatch()
	peeked, err := c.in.Peek(n)
	c.arrived = time.Now()
	return peeked, err
}

func (c *conn) dispatch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.submit()
	c.flush()
}

// submit needs c.mu, so that no write can follow a drop: the client's next
// connection must be able to see all that this one did.
func (c *conn) submit() {
	if len(c.gathered) > 0 && !c.dropped {
		c.server.peer.Submit(c.gathered...)
	}
	clear(c.gathered)
	c.gathered = c.gathered[:0]
}

func (c *conn) hasRoom() bool {
	return len(c.flight) < maxRequestsInFlight && c.weight < maxBytesInFlight && len(c.out.buf) < pauseAtBacklog
}

// waitUntil reports false if the connection was dropped. ready runs under c.mu.
func (c *conn) waitUntil(ready func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !ready() {
		c.submit()
		c.flush()
	}
	for !c.dropped && !ready() {
		c.progress.Wait()
	}
	return !c.dropped
}

// inTree runs f with both the tree and the connection locked.
func (c *conn) inTree(f func(*znode.Tree)) {
	c.server.peer.Read(func(tree *znode.Tree) {
		c.mu.Lock()
		defer c.mu.Unlock()
		f(tree)
	})
}

// drop needs c.mu. It leaves the closing to the reading goroutine, because the
// applier may be calling, and closing waits.
func (c *conn) drop() {
	c.dropped = true
	_ = c.socket.SetDeadline(time.Unix(1, 0))
	c.cancel()
	c.progress.Signal()
}

func (c *conn) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
}
