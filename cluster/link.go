package cluster

import (
	"bufio"
	"sync/atomic"
	"time"

	"znodefs/cluster/transport"
)

const (
	readBufferBytes = 32 << 10
	// maxUnreadBytes is how far a connection's reader may get ahead of the core.
	maxUnreadBytes = 8 << 20
	// crossingTime is how long a second connection counts as dialed at the same moment.
	crossingTime = 2 * time.Second
)

// A link is this peer's relation to one other. Every two members keep one connection.
type link struct {
	id     uint64
	peer   card // from its last greeting
	conn   *transport.Conn
	dialer uint64
	since  time.Time
	out    []byte
	acked  ack
	silent int // ticks without a frame
	redial redial

	// Only a leader uses these.
	steady   int // ticks for which it has kept up
	match    uint64
	released uint64
	proposed bool   // in this turn
	awaited  uint64 // its last proposal lies at or before this index
	transfer transfer
}

func (n *Node) linkTo(id uint64) *link {
	if n.links[id] == nil {
		n.links[id] = &link{id: id}
	}
	return n.links[id]
}

func (n *Node) connected(id uint64) bool {
	return id == n.self.ID || n.links[id] != nil && n.links[id].conn != nil
}

// responsive has meaning only between a leader and the others, as they do not talk among themselves.
func (n *Node) responsive(id uint64) bool {
	return id == n.self.ID || n.connected(id) && n.links[id].silent < silentTicks
}

// queue drops the frame if the link is down.
func (l *link) queue(f frame) {
	if l.conn != nil {
		l.out = appendFrame(l.out, f)
	}
}

// flushLinks serves first those who wait for an answer.
func (n *Node) flushLinks() {
	if n.leading() {
		for _, l := range n.links {
			if l.proposed {
				l.proposed, l.awaited = false, n.last
			} else if l.awaited == n.Index {
				l.flush()
			}
		}
	}
	for _, l := range n.links {
		l.flush()
	}
}

func (l *link) flush() {
	if len(l.out) == 0 {
		return
	}
	l.conn.Send(l.out)
	if l.out = l.out[:0]; cap(l.out) > transport.KeptBuffer {
		l.out = nil
	}
}

// carry makes a greeted connection the link to a peer, and reads it to its end.
func (n *Node) carry(conn *transport.Conn, peer card, dialer uint64) {
	defer conn.Close()
	conn.Spool()
	l, err := ask(n.ctx, n, func() *link { return n.attach(conn, peer, dialer) })
	if err != nil || l == nil {
		return
	}
	defer n.run(func() {
		if l.conn == conn {
			n.detach(l)
		}
	})
	reader := bufio.NewReaderSize(conn, readBufferBytes)
	var unread atomic.Int64
	for {
		frames, size, err := readFrames(reader)
		if err != nil {
			n.logger.Debug("connection ended", "peer", peer.Name, "error", err)
			return
		}
		behind := unread.Add(size) > maxUnreadBytes
		n.run(func() {
			unread.Add(-size)
			if l.conn == conn {
				l.silent = 0
				for _, f := range frames {
					f.arrive(n, l)
				}
			}
		})
		if behind {
			_, _ = ask(n.ctx, n, func() bool { return true })
		}
	}
}

// readFrames waits for one frame, and adds those that have come with it.
func readFrames(reader *bufio.Reader) (frames []frame, total int64, err error) {
	for more := true; more; more = frameBuffered(reader) {
		f, size, err := readFrame(reader)
		if err != nil {
			return nil, 0, err
		}
		if total += int64(size); f != nil {
			frames = append(frames, f)
		}
	}
	return frames, total, nil
}

// attach returns nil if the connection is not wanted.
func (n *Node) attach(conn *transport.Conn, peer card, dialer uint64) *link {
	if n.removed(peer.ID) {
		return nil
	}
	l := n.linkTo(peer.ID)
	if l.conn != nil {
		// When both have dialed, both keep the connection of the lower id.
		if peer.Incarnation == l.peer.Incarnation && l.dialer < dialer && time.Since(l.since) < crossingTime {
			return nil
		}
		n.detach(l)
	}
	l.conn, l.peer, l.dialer, l.since = conn, peer, dialer, time.Now()
	l.acked, l.silent, l.released, l.redial.failures = ack{}, 0, 0, 0
	l.awaited = n.last
	n.noteLeader()
	n.tellStanding(l)
	if n.leading() {
		n.upkeep.told = nil
		n.beat()
	}
	return l
}

func (n *Node) detach(l *link) {
	l.conn.Close()
	l.conn, l.out, l.steady = nil, nil, 0
	n.raft.ReportUnreachable(l.id)
	if l.id == n.soft.Lead {
		_ = n.raft.ForgetLeader()
	}
	n.noteLeader()
}

func (n *Node) tickLinks() {
	for id, l := range n.links {
		l.silent++
		if l.conn == nil && !n.has(id) {
			delete(n.links, id)
		}
	}
	if n.endpoint != nil {
		n.redialMembers()
		n.seekPeers()
	}
}
