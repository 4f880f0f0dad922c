package zkwire

import (
	"sync"
	"syscall"
	"time"

	"znodefs/znode"
)

// An outbox is a connection's unsent replies and events, in the order of the
// tree's history. A write's reply enters it when the write applies, and holds
// back all that follows until the result may be made known.
type outbox struct {
	encoder
	pooled *[]byte
	holds  []hold
	// draining says that a goroutine is waiting for the socket to take more.
	draining bool
}

// A hold is where the replies to some writes begin, and how many are not done.
type hold struct{ offset, writes int }

// An idle connection keeps no buffer for output.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 4<<10)) }}

const maxPooledBuffer = 4 << 20

func (o *outbox) beginFrame() int {
	if o.pooled == nil {
		o.pooled = buffers.Get().(*[]byte)
		o.buf = (*o.pooled)[:0]
	}
	return o.encoder.beginFrame()
}

func (o *outbox) beginReply(xid int32, zxid znode.Zxid, err code) int {
	start := o.beginFrame()
	o.int32(xid)
	o.int64(int64(zxid))
	o.int32(int32(err))
	return start
}

func (o *outbox) sendable() []byte {
	if len(o.holds) > 0 {
		return o.buf[:o.holds[0].offset]
	}
	return o.buf
}

func (o *outbox) sent(n int) {
	o.buf = o.buf[:copy(o.buf, o.buf[n:])]
	for i := range o.holds {
		o.holds[i].offset -= n
	}
	if len(o.buf) == 0 {
		if cap(o.buf) <= maxPooledBuffer {
			*o.pooled = o.buf
			buffers.Put(o.pooled)
		}
		o.buf, o.pooled = nil, nil
	}
}

// flush sends what may be sent, and never waits: what the socket does not take
// at once is left to a goroutine. It needs c.mu.
func (c *conn) flush() {
	if c.dropped || c.out.draining || len(c.out.sendable()) == 0 {
		return
	}
	if c.raw != nil {
		_ = c.raw.Write(c.writeOnce) // drain meets any error again
	}
	if len(c.out.sendable()) > 0 {
		c.out.draining = true
		go c.drain()
	}
	c.progress.Signal()
}

func (c *conn) writeWithoutWaiting(fd uintptr) (done bool) {
	if n, _ := syscall.Write(int(fd), c.out.sendable()); n > 0 {
		c.out.sent(n)
	}
	return true
}

func (c *conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for batch := c.out.sendable(); len(batch) > 0 && !c.dropped; batch = c.out.sendable() {
		c.mu.Unlock()
		_, err := c.stream.Write(batch)
		c.mu.Lock()
		if c.out.sent(len(batch)); err != nil {
			c.drop()
		}
		c.progress.Signal()
	}
	c.out.draining = false
}

// keepsUp reports whether more output may be queued, and else drops the
// connection, so that the client knows it has missed something. It needs c.mu.
func (c *conn) keepsUp() bool {
	if len(c.out.buf) > maxBacklog && !c.dropped {
		c.drop()
		go c.server.peer.Log().Warn("disconnected a ZooKeeper client with over 64 MiB unread", "client", c.address)
	}
	return !c.dropped
}

// finish waits for the client to take all its output.
func (c *conn) finish() {
	limit := time.AfterFunc(patience, c.disconnect)
	defer limit.Stop()
	c.waitUntil(func() bool { return len(c.flight) == 0 && len(c.out.buf) == 0 })
}
