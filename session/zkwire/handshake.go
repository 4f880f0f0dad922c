package zkwire

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"znodefs/session"
	"znodefs/znode"
)

var (
	errBadHello    = errors.New("the first frame is not a ZooKeeper handshake")
	errClientAhead = errors.New("the client has seen a later zxid than this cluster has: restart it")
)

// A hello is a client's first frame.
type hello struct {
	lastZxid znode.Zxid
	timeout  time.Duration
	session  znode.SessionID
	password []byte
	// Clients from before ZooKeeper 3.4 neither send nor expect a last byte.
	knowsReadOnly bool
}

func decodeHello(frame []byte) (hello, error) {
	d := decoder{rest: frame}
	d.int32() // the protocol's version, which has always been 0
	h := hello{
		lastZxid: znode.Zxid(d.int64()),
		timeout:  min(max(time.Duration(d.int32())*time.Millisecond, minTimeout), maxTimeout),
		session:  znode.SessionID(d.int64()),
		password: d.bytes(),
	}
	if h.knowsReadOnly = len(d.rest) > 0; d.broken {
		return hello{}, errBadHello
	}
	return h, nil
}

// greet answers a four-letter word or a handshake, and reports whether the
// connection now has a session.
func (c *conn) greet(ctx context.Context) (bool, error) {
	limit := time.AfterFunc(patience, c.disconnect)
	defer limit.Stop()
	word, err := c.peek(4)
	if err != nil {
		return false, err
	}
	if answer, isWord := c.server.answerWord(string(word)); isWord {
		_, err := c.stream.Write([]byte(answer))
		return false, err
	}
	frame, err := c.nextFrame(maxHandshake)
	if err != nil {
		return false, err
	}
	h, err := decodeHello(frame)
	if err != nil {
		return false, err
	}
	if err := c.server.catchUp(ctx, h.lastZxid); err != nil {
		return false, err
	}
	switch err := c.takeSession(ctx, &h); {
	case errors.Is(err, znode.ErrSessionExpired):
		c.welcome(hello{password: make([]byte, passwordBytes), knowsReadOnly: h.knowsReadOnly})
		return false, nil
	case err != nil:
		return false, err
	}
	c.welcome(h)
	return true, nil
}

// catchUp makes sure that a client never sees the tree go back in time.
func (s *Server) catchUp(ctx context.Context, seen znode.Zxid) error {
	if !s.peer.Connected() {
		return session.ErrNoQuorum
	}
	if s.zxid() >= seen {
		return nil
	}
	if err := s.peer.Sync(ctx); err != nil {
		return err
	}
	if zxid := s.zxid(); zxid < seen {
		return fmt.Errorf("%w (%#x, against %#x)", errClientAhead, seen, zxid)
	}
	return nil
}

func (c *conn) takeSession(ctx context.Context, h *hello) (err error) {
	peer, resuming := c.server.peer, h.session != 0
	var op znode.Op = &znode.ResumeSession{ID: h.session, Password: h.password, Timeout: h.timeout}
	if !resuming {
		h.session, h.password = session.NewID(), make([]byte, passwordBytes)
		_, _ = rand.Read(h.password) // never fails
		op = &znode.OpenSession{Session: znode.Session{
			ID: h.session, Timeout: h.timeout, Password: h.password, Holder: znode.Holder{Host: c.address.String()},
		}}
	}
	if _, err := peer.Do(ctx, znode.Atomically(op)); err != nil {
		return err
	}
	if !c.server.attach(c, h.session, h.timeout) {
		return errDropped
	}
	if resuming {
		// The earlier connection could submit writes until just now.
		_, err = peer.Do(ctx, znode.Txn{})
	}
	return err
}

func (c *conn) welcome(h hello) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := c.out.beginFrame()
	c.out.int32(0)
	c.out.int32(int32(h.timeout.Milliseconds()))
	c.out.int64(int64(h.session))
	c.out.bytes(h.password)
	if h.knowsReadOnly {
		c.out.bool(false)
	}
	c.out.endFrame(start)
}
