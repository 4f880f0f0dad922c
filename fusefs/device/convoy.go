package device

import (
	"sync/atomic"
	"time"
)

const (
	opFlush, opInterrupt = 25, 36
	// gatherLimit is how long a FLUSH may wait for others while requests keep coming.
	gatherLimit = 2 * time.Millisecond
	// gatherLull is how long it waits when none do.
	gatherLull = 200 * time.Microsecond
)

// An Escort is told when a convoy of several FLUSH requests starts, and once
// all have been answered or have yielded. No request is read in between.
type Escort interface {
	ConvoyStarts()
	ConvoyEnds()
}

// A convoy gathers the FLUSH requests of writers that are at work together, so
// that their saves can share a sync. A lone writer's goes straight on. It belongs to the reader.
type convoy struct {
	escort   Escort
	requests [][]byte
	since    time.Time
	moving   bool
	escorted bool
	// crowd is how many there have lately been at once, and so may be expected.
	crowd      int
	unanswered atomic.Int32
}

func (c *convoy) gathering() bool { return len(c.requests) > 0 }

func (c *convoy) join(request []byte) {
	if !c.gathering() {
		c.since = time.Now()
	}
	c.requests = append(c.requests, request)
	c.crowd = max(c.crowd, int(c.unanswered.Add(1)))
}

func (c *convoy) start() {
	c.moving, c.crowd = true, int(c.unanswered.Load())
	if c.escorted = len(c.requests) > 1; c.escorted {
		c.escort.ConvoyStarts()
	}
}

// next returns nil unless the convoy is under way, or due to be.
func (c *convoy) next() (request []byte) {
	if !c.moving && c.gathering() && (len(c.requests) >= c.crowd || time.Since(c.since) > gatherLimit) {
		c.start()
	}
	switch {
	case !c.moving:
	case len(c.requests) > 0:
		request, c.requests = c.requests[0], c.requests[1:]
	case c.escorted:
		c.escort.ConvoyEnds()
		fallthrough
	default:
		c.moving = false
	}
	return request
}
