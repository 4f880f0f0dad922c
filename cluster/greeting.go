package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"znodefs/cluster/transport"
)

const (
	// A peer speaks each protocol from oldestProtocol up to protocol.
	protocol       = 1
	oldestProtocol = 1

	maxGreetingBytes = 1 << 20
	requestTimeout   = 3 * time.Second
)

// A card introduces a peer.
type card struct {
	Protocol    int    `json:"protocol"`
	Oldest      int    `json:"oldest"`
	Cluster     uint64 `json:"cluster"` // zero if the peer is empty
	Incarnation uint64 `json:"incarnation"`
	member
	// Founders are the ids behind an empty peer's --join, once all have answered.
	Founders []uint64 `json:"founders,omitempty"`
}

type purpose string

const (
	toProbe    purpose = "probe"
	toJoin     purpose = "join"
	toLink     purpose = "link"
	toSnapshot purpose = "snapshot"
	toRemove   purpose = "remove"
	toGossip   purpose = "gossip"
)

// A greeting opens each connection, right after TLS.
type greeting struct {
	card
	Purpose purpose `json:"purpose"`
	To      uint64  `json:"to,omitempty"`     // the member that is expected to answer
	Term    uint64  `json:"term,omitempty"`   // of a snapshot's sender
	Target  uint64  `json:"target,omitempty"` // of a removal
}

type answer struct {
	card
	Leader string `json:"leader,omitempty"` // its address
	Origin *mark  `json:"origin,omitempty"` // for one of its founders
	// At most one of these is set.
	Later   string `json:"later,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

// A refusal is a "no" that asking again will not change; later is one that it may.
type (
	refusal string
	later   string
)

func (r refusal) Error() string { return string(r) }
func (l later) Error() string   { return string(l) }

func (a answer) err() error {
	switch {
	case a.Removed:
		return ErrRemoved
	case a.Refusal != "":
		return refusal(a.Refusal)
	case a.Later != "":
		return later(a.Later)
	}
	return a.checkProtocol()
}

func (c card) checkProtocol() error {
	if c.Protocol < oldestProtocol || c.Oldest > protocol {
		return refusal(fmt.Sprintf("peer protocols %d and %d do not work together: upgrade one version at a time", c.Protocol, protocol))
	}
	return nil
}

func (n *Node) card() card {
	c := card{Protocol: protocol, Oldest: oldestProtocol, Cluster: n.view.Load().cluster, Incarnation: n.identity.Incarnation, member: n.self}
	if c.Cluster == 0 {
		c.Founders = n.founding.founders()
	}
	return c
}

// greet opens a connection, which ends with ctx.
func (n *Node) greet(ctx context.Context, address string, hello greeting) (*transport.Conn, answer, error) {
	conn, err := n.endpoint.Dial(ctx, address)
	if err != nil {
		return nil, answer{}, err
	}
	hello.card = n.card()
	var reply answer
	if err = writeJSON(conn, hello); err == nil {
		reply, err = readAnswer(conn)
	}
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

func readAnswer(conn io.Reader) (reply answer, err error) {
	if err := readJSON(conn, &reply); err != nil {
		return reply, err
	}
	return reply, reply.err()
}

// serve takes a connection that has proved the secret.
func (n *Node) serve(conn *transport.Conn) {
	n.workers.start(func() {
		var hello greeting
		if readJSON(conn, &hello) != nil {
			conn.Close()
			return
		}
		verdict := n.consider(hello)
		if n.reply(conn, hello, verdict) != nil || verdict != nil {
			conn.Close()
			return
		}
		switch hello.Purpose {
		case toLink:
			n.carry(conn, hello.card, hello.ID)
		case toSnapshot:
			n.receiveSnapshot(conn, hello)
		case toGossip:
			n.gossip.Load().Accept(conn)
		default:
			conn.Close()
		}
	})
}

// consider judges a greeting, and does what it asks if that needs no more than an answer.
func (n *Node) consider(hello greeting) error {
	if err := hello.checkProtocol(); err != nil {
		return err
	}
	v := n.view.Load()
	if v.cluster == 0 {
		n.founding.hear(hello.card)
	}
	switch {
	case hello.Purpose == toProbe:
		return nil
	case v.cluster == 0 || n.gossip.Load() == nil:
		return later("it has not joined a cluster yet")
	case hello.Purpose == toJoin && hello.Cluster == 0:
		return n.lead(func() error { return n.admit(hello.member) })
	case hello.Cluster != v.cluster:
		err := refusal(fmt.Sprintf("%q and %q belong to different clusters: to move a peer, empty its data directory and start it with --join", hello.Name, n.self.Name))
		n.warn("refused a peer", hello.Address, err)
		return err
	case v.removed(hello.ID):
		return ErrRemoved
	case hello.ID == n.self.ID:
		return refusal("two peers have the same id: one data directory is a copy of the other")
	case hello.To != 0 && hello.To != n.self.ID:
		return later("another member has that address now")
	case hello.Purpose == toRemove:
		return n.lead(func() error { return n.dismiss(hello.Target) })
	case hello.Purpose == toLink, hello.Purpose == toSnapshot, hello.Purpose == toGossip:
		return nil
	}
	return refusal(fmt.Sprintf("unknown request %q", hello.Purpose))
}

func (n *Node) reply(conn io.Writer, hello greeting, verdict error) error {
	reply := answer{card: n.card()}
	v := n.view.Load() // after the card, so that no founder sees the cluster without its origin
	reply.Leader = v.leaderAddress
	if v.origin != nil && v.origin.has(hello.ID) && hello.Cluster == 0 {
		reply.Origin = v.origin
	}
	var refused refusal
	switch {
	case verdict == nil:
	case errors.Is(verdict, ErrRemoved) && v.removed(hello.ID):
		reply.Removed = true
	case errors.As(verdict, &refused):
		reply.Refusal = verdict.Error()
	default:
		reply.Later = verdict.Error()
	}
	return writeJSON(conn, reply)
}

func writeJSON(conn io.Writer, value any) error {
	body := toJSON(value)
	_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func readJSON(conn io.Reader, value any) error {
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return err
	}
	if length > maxGreetingBytes {
		return errBadFrame
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return json.Unmarshal(body, value)
}
