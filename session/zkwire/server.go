// Package zkwire serves ZooKeeper's client protocol from a peer's tree.
package zkwire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"znodefs/session"
	"znodefs/znode"
)

const (
	acceptRetry = 100 * time.Millisecond
	patrolEvery = 250 * time.Millisecond
)

var errTooManyConnections = fmt.Errorf("the peer has %d connections, which is its limit", maxConnections)

// Config is what a server needs to start.
type Config struct {
	// Listen is HOST:PORT.
	Listen string
	// TLS, unless nil, is required of every connection.
	TLS *tls.Config
	// Version is that of znodefs, for the four-letter words.
	Version string
}

// A Server accepts ZooKeeper's clients.
type Server struct {
	peer       *session.Peer
	config     Config
	listener   *net.TCPListener
	started    time.Time
	stop       context.CancelFunc
	unobserve  func()
	running    sync.WaitGroup
	complaints rate.Sometimes

	// mu is locked after the tree, and before a connection.
	mu        sync.Mutex
	conns     map[*conn]struct{}
	bySession map[znode.SessionID]*conn
	past      traffic // of connections that have closed

	// stirred has the connections with output from the applier, whose own it is.
	stirred []*conn
}

// Listen starts a server. It refuses sessions while the peer has no quorum.
func Listen(peer *session.Peer, cfg Config) (*Server, error) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("listening for ZooKeeper clients: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		peer: peer, config: cfg, listener: listener.(*net.TCPListener), started: time.Now(), stop: stop,
		complaints: rate.Sometimes{First: 10, Interval: 10 * time.Second},
		conns:      map[*conn]struct{}{}, bySession: map[znode.SessionID]*conn{},
	}
	s.unobserve = peer.Observe((*observer)(s))
	s.running.Go(func() { s.accept(ctx) })
	s.running.Go(func() { s.patrol(ctx) })
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close ends all connections. Their sessions stay, for clients to resume.
func (s *Server) Close() error {
	s.stop()
	err := s.listener.Close()
	s.disconnectAll()
	s.running.Wait()
	s.unobserve()
	return err
}

func (s *Server) accept(ctx context.Context) {
	for {
		socket, err := s.listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.complain(s.Addr(), err)
			time.Sleep(acceptRetry) // descriptors may have run out
		default:
			s.running.Go(func() { s.serve(ctx, socket) })
		}
	}
}

func (s *Server) serve(ctx context.Context, socket *net.TCPConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := newConn(s, socket, cancel)
	err := s.admit(ctx, c)
	if err == nil {
		if err = c.serve(ctx); err == nil {
			c.finish()
			_ = c.stream.Close() // TLS says goodbye
		}
		c.disconnect()
		s.forget(c)
	}
	_ = socket.Close()
	for _, notable := range []error{errTooManyConnections, errBadFrame, errBadHello, errClientAhead} {
		if errors.Is(err, notable) {
			s.complain(c.address, err)
		}
	}
}

func (s *Server) complain(address fmt.Stringer, err error) {
	s.complaints.Do(func() { go s.peer.Log().Warn("refused a ZooKeeper client", "address", address, "error", err) })
}

func (s *Server) admit(ctx context.Context, c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= maxConnections {
		return errTooManyConnections
	}
	if ctx.Err() == nil {
		s.conns[c] = struct{}{}
	}
	return ctx.Err()
}

// attach gives a connection its session, unless that has left this peer again.
func (s *Server) attach(c *conn, id znode.SessionID, timeout time.Duration) (attached bool) {
	s.peer.Read(func(*znode.Tree) {
		s.mu.Lock()
		defer s.mu.Unlock()
		hosted := s.peer.Hosted(id)
		if attached = hosted != nil && s.peer.Connected(); !attached {
			return
		}
		if earlier := s.bySession[id]; earlier != nil {
			earlier.disconnect()
		}
		s.bySession[id], c.session, c.timeout, c.hosted = c, id, timeout, hosted
	})
	return attached
}

func (s *Server) forget(c *conn) {
	s.peer.Watches.RemoveAll(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if s.bySession[c.session] == c {
		delete(s.bySession, c.session)
	}
	s.past.add(c.summary().traffic)
}

func (s *Server) disconnectAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.disconnect()
	}
}

// patrol sends clients away while they still have time to resume elsewhere, if
// this peer's keepalives no longer get through.
func (s *Server) patrol(ctx context.Context) {
	for ticks := time.Tick(patrolEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		conns := slices.Collect(maps.Values(s.bySession))
		s.mu.Unlock()
		for _, c := range conns {
			if c.hosted.SafeFor() < c.timeout/4 {
				c.disconnect()
			}
		}
	}
}

func (s *Server) zxid() (zxid znode.Zxid) {
	s.peer.Read(func(tree *znode.Tree) { zxid = tree.Zxid() })
	return zxid
}
