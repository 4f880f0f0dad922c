package zktest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// A Session is what each side says in a handshake.
type Session struct {
	// Timeout is in milliseconds. A server answers 0 if the session has expired.
	Timeout  int
	ID       int64
	Password []byte
	// Zxid is the latest that the client has seen.
	Zxid int64
}

// A Client is one connection. It sends no pings by itself.
type Client struct {
	Session
	Conn net.Conn

	t              testing.TB
	in             *bufio.Reader
	sent, answered int
	events         []string
}

// A Reply is the answer to a request.
type Reply struct {
	Zxid int64
	Err  int
	Body
}

// Dial connects without a handshake.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	Must(t, err)
	return Over(t, conn)
}

// Over is Dial for a connection that has been made.
func Over(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

// Connect opens a session with the longest timeout.
func Connect(t testing.TB, address string) *Client {
	t.Helper()
	return Resume(t, address, Session{Timeout: 40_000})
}

// Resume shakes hands, and tries again while the server hangs up.
func Resume(t testing.TB, address string, s Session) (c *Client) {
	t.Helper()
	Eventually(t, "a handshake with "+address, func() bool {
		c = Dial(t, address)
		return c.Hello(s) == nil
	})
	return c
}

// Hello shakes hands.
func (c *Client) Hello(s Session) error {
	if _, err := c.Conn.Write(Frame(0, s.Zxid, s.Timeout, s.ID, s.Password, false)); err != nil {
		return err
	}
	body, err := c.ReadFrame()
	if err == nil {
		body.Int()
		c.Session = Session{body.Int(), Read[int64](body), body.Data(), s.Zxid}
	}
	return err
}

// ReadFrame takes the next frame, whatever it is.
func (c *Client) ReadFrame() (Body, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(Patience))
	body := Body{new(bytes.Buffer)}
	_, err := io.CopyN(body, c.in, 4)
	if err == nil {
		_, err = io.CopyN(body, c.in, int64(body.Int()))
	}
	return body, err
}

// Send writes requests all at once.
func (c *Client) Send(requests ...Request) {
	c.t.Helper()
	var frames []byte
	for _, r := range requests {
		c.sent++
		frames = append(frames, r.Frame(c.sent)...)
	}
	_, err := c.Conn.Write(frames)
	Must(c.t, err)
}

// Receive takes the next reply, and keeps the events before it.
func (c *Client) Receive() Reply {
	c.t.Helper()
	for {
		body, err := c.ReadFrame()
		Must(c.t, err)
		xid, reply := body.Int(), Reply{Read[int64](body), body.Int(), body}
		if xid != -1 {
			c.answered++
			Expect(c.t, "xid", xid, c.answered)
			c.Zxid = max(c.Zxid, reply.Zxid)
			return reply
		}
		kind := [...]string{1: "created", "deleted", "changed", "children"}[body.Int()]
		Expect(c.t, "an event's state", body.Int(), 3)
		c.events = append(c.events, kind+" "+body.Text())
	}
}

// Call sends one request and takes its reply.
func (c *Client) Call(r Request) Reply {
	c.t.Helper()
	c.Send(r)
	return c.Receive()
}

// Gets is Call for a request that must end with a certain error.
func (c *Client) Gets(err int, r Request) Reply {
	c.t.Helper()
	reply := c.Call(r)
	if reply.Err != err {
		c.t.Fatalf("%.200s: error %d, want %d", fmt.Sprint(r), reply.Err, err)
	}
	return reply
}

// Do makes requests that must succeed, and returns the last reply.
func (c *Client) Do(requests ...Request) (last Reply) {
	c.t.Helper()
	for _, r := range requests {
		last = c.Gets(OK, r)
	}
	return last
}

// Heard returns the events that have been received since it was last called.
func (c *Client) Heard() (events []string) {
	events, c.events = c.events, nil
	return events
}

// Events is Heard once all earlier writes, on any server, have had their effect.
func (c *Client) Events() []string {
	c.t.Helper()
	c.Do(Op(OpSync, "/"))
	return c.Heard()
}

// AwaitHangUp reads until the server closes, and returns how many bytes came.
func (c *Client) AwaitHangUp() int64 {
	c.t.Helper()
	_ = c.Conn.SetReadDeadline(time.Now().Add(Patience))
	n, err := io.Copy(io.Discard, c.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the server keeps the connection open")
	}
	return n
}

// Word asks a four-letter word.
func Word(t testing.TB, address, word string) string {
	t.Helper()
	c := Dial(t, address)
	_, err := io.WriteString(c.Conn, word+"\n")
	Must(t, err)
	answer, err := io.ReadAll(c.Conn)
	Must(t, err)
	return string(answer)
}
