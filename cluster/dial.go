package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"go.etcd.io/raft/v3"

	"znodefs/cluster/gossip"
	"znodefs/cluster/transport"
)

type redial struct {
	busy     bool
	failures int
	atTick   int
}

func (n *Node) redialMembers() {
	for _, m := range n.Members {
		if m.ID == n.self.ID {
			continue
		}
		l := n.linkTo(m.ID)
		if l.conn != nil || l.redial.busy || n.ticks < l.redial.atTick || m.Replaced || n.endpoint == nil {
			continue
		}
		addresses := []string{l.peer.Address, m.Address}
		if g := n.gossip.Load(); g != nil {
			addresses = append(addresses, g.Alive(m.ID).Address)
		}
		addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
		if len(addresses) == 0 {
			continue
		}
		address := addresses[l.redial.failures%len(addresses)]
		l.redial.busy = true
		n.workers.start(func() {
			n.connect(address, m.ID)
			n.post(func() {
				failures := l.redial.failures + 1
				l.redial = redial{failures: failures, atTick: n.ticks + min(failures, secondTicks)}
			})
		})
	}
}

// seekPeers looks beyond the roster's addresses, which may all be out of date.
func (n *Node) seekPeers() {
	if n.ticks%secondTicks != 1 {
		return
	}
	g, unlinked := n.gossip.Load(), n.listedOthers()
	var stranger string
	for id, l := range n.links {
		if l.conn == nil {
			continue
		}
		unlinked = slices.DeleteFunc(unlinked, func(address string) bool { return address == l.peer.Address })
		if g.Alive(id).Incarnation != l.peer.Incarnation {
			stranger = l.peer.Address
		}
	}
	if stranger != "" {
		n.workers.start(func() { g.Meet(stranger) })
	}
	if n.election.leader == raft.None {
		for _, address := range unlinked {
			n.workers.start(func() { n.introduce(address) })
		}
	}
}

// introduce connects to whichever member is at an address, unless it is connected already.
func (n *Node) introduce(address string) {
	answer, err := n.request(n.ctx, address, greeting{Purpose: toProbe})
	if err != nil {
		n.noteRefusal(address, err)
	} else if answer.Cluster != 0 && !slices.Contains(n.view.Load().connected, answer.ID) {
		n.connect(address, answer.ID)
	}
}

// connect returns once the link is up, or has failed.
func (n *Node) connect(address string, id uint64) {
	conn, answer, err := n.greet(n.ctx, address, greeting{Purpose: toLink, To: id})
	if err != nil {
		n.noteRefusal(address, err)
		return
	}
	n.workers.start(func() { n.carry(conn, answer.card, n.self.ID) })
}

func (n *Node) noteRefusal(address string, err error) {
	var refused refusal
	switch {
	case errors.Is(err, ErrRemoved):
		n.stop(ErrRemoved)
	case errors.As(err, &refused), errors.Is(err, transport.ErrWrongSecret):
		n.warn("cannot work with a peer", address, err)
	}
}

// listedOthers is --join without the entries that plainly mean this peer.
func (n *Node) listedOthers() []string {
	return slices.DeleteFunc(slices.Clone(n.config.Join), func(address string) bool {
		return address == n.self.Address || address == n.config.Listen
	})
}

func (n *Node) startGossip() error {
	key, err := transport.DeriveKey(n.config.Secret, "gossip")
	if err != nil {
		return err
	}
	g, err := gossip.Start(gossip.Config{
		Self:    gossip.Peer{ID: n.self.ID, Incarnation: n.identity.Incarnation, Address: n.self.Address},
		Cluster: n.Cluster,
		Key:     key,
		Packets: n.endpoint.Packets,
		Logger:  n.logger,
		Dial: func(address string) (net.Conn, error) {
			conn, _, err := n.greet(n.ctx, address, greeting{Purpose: toGossip})
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
	})
	if err != nil {
		return fmt.Errorf("--advertise: %w", err)
	}
	n.gossip.Store(g)
	return nil
}

// request greets a peer just for its answer.
func (n *Node) request(ctx context.Context, address string, hello greeting) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, answer, err := n.greet(ctx, address, hello)
	if err == nil {
		conn.Close()
	}
	return answer, err
}
