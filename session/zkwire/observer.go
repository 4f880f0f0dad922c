package zkwire

import (
	"slices"

	"znodefs/znode"
)

// The applier sends to this many connections itself, which saves a wake-up.
const maxInlineFlushes = 8

// observer is the side of a Server that the peer calls.
type observer Server

// Changed ends the connections whose session has ended or was taken up again.
func (o *observer) Changed(_ *znode.Tree, events []znode.Event) {
	for i := range events {
		if event := &events[i]; event.Type == znode.SessionEnded || event.Type == znode.SessionPlaced {
			o.evict(event)
		}
	}
}

func (o *observer) evict(event *znode.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.bySession[event.Session]
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing || event.Type == znode.SessionPlaced { // else it is owed a last reply
		c.drop()
	}
}

// stir has the next Settle look at the connection. Only the applier calls it.
func (c *conn) stir() {
	if !c.stirred {
		c.stirred, c.server.stirred = true, append(c.server.stirred, c)
	}
}

// Settle sends the events that have been queued.
func (o *observer) Settle() {
	due := slices.DeleteFunc(o.stirred, func(c *conn) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		held := c.holding
		c.stirred, c.holding = false, false
		return held // its events go out with its replies
	})
	if len(due) > maxInlineFlushes {
		o.stirred = nil
		go flushAll(due)
	} else {
		o.stirred = due[:0]
		flushAll(due)
	}
}

func flushAll(conns []*conn) {
	for _, c := range conns {
		c.mu.Lock()
		c.flush()
		c.mu.Unlock()
	}
	clear(conns)
}

// ConnectionChanged sends clients to other peers when the quorum is lost.
func (o *observer) ConnectionChanged(connected bool) {
	if !connected {
		(*Server)(o).disconnectAll()
	}
}
