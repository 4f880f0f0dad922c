package zkwire

import (
	"net/netip"
	"time"
)

// Stats are a server's counters.
type Stats struct {
	// Connections are open now, and Outstanding are their unanswered requests.
	Connections, Outstanding int
	// Received counts requests since the start; Sent counts replies and events.
	Received, Sent uint64
}

// traffic is what one connection, or many, have exchanged.
type traffic struct {
	received, replies, events uint64
	// These are of the time from reading a request to queuing its reply.
	fastest, slowest, total time.Duration
}

func (t *traffic) answer(took time.Duration) {
	t.add(traffic{replies: 1, fastest: took, slowest: took, total: took})
}

func (t *traffic) add(more traffic) {
	if more.replies > 0 && (t.replies == 0 || more.fastest < t.fastest) {
		t.fastest = more.fastest
	}
	t.slowest = max(t.slowest, more.slowest)
	t.total += more.total
	t.received += more.received
	t.replies += more.replies
	t.events += more.events
}

func (t *traffic) sent() uint64 { return t.replies + t.events }

func (t *traffic) meanMillis() float64 { return t.total.Seconds() * 1000 / float64(max(t.replies, 1)) }

// A summary is the state of one connection, or without an address the sum of all.
type summary struct {
	traffic
	address     netip.AddrPort
	outstanding int
}

func (c *conn) summary() summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	return summary{c.traffic, c.address, len(c.flight)}
}

func (s *Server) summaries() (sum summary, each []summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum.traffic = s.past
	for c := range s.conns {
		one := c.summary()
		each = append(each, one)
		sum.add(one.traffic)
		sum.outstanding += one.outstanding
	}
	return sum, each
}

// Stats returns the counters.
func (s *Server) Stats() Stats {
	sum, each := s.summaries()
	return Stats{Connections: len(each), Outstanding: sum.outstanding, Received: sum.received, Sent: sum.sent()}
}
