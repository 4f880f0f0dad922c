// Package gossip runs memberlist on a peer's port. It suggests who is up, and
// where, also while there is no leader. It decides nothing.
package gossip

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// A Peer is one run of one member.
type Peer struct {
	ID, Incarnation uint64
	Address         string
}

// Each run has its own name, so a return at a new address is no conflict.
const nameLayout = "%x.%x"

// Config is what gossip needs from its peer.
type Config struct {
	Self    Peer
	Cluster uint64
	Key     []byte
	Packets *net.UDPConn
	// Dial opens a stream that the other side will hand to Accept.
	Dial   func(address string) (net.Conn, error)
	Logger *slog.Logger
}

// Gossip is a running memberlist.
type Gossip struct {
	list  *memberlist.Memberlist
	port  *port
	alive *census
}

// Start begins to gossip, so far with nobody.
func Start(config Config) (*Gossip, error) {
	address, err := net.ResolveUDPAddr("udp", config.Self.Address)
	if err != nil {
		return nil, err
	}
	port := &port{
		Config:  config,
		address: address,
		packets: make(chan *memberlist.Packet),
		streams: make(chan net.Conn),
		closed:  make(chan struct{}),
	}
	alive := &census{peers: map[uint64]Peer{}}
	settings := memberlist.DefaultLANConfig()
	settings.Name = fmt.Sprintf(nameLayout, config.Self.ID, config.Self.Incarnation)
	settings.Label = strconv.FormatUint(config.Cluster, 16)
	settings.SecretKey = config.Key
	settings.Transport = port
	settings.Events = alive
	settings.GossipInterval = time.Second // nothing waits for it, and an idle peer should sleep
	settings.EnableCompression = false
	settings.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	list, err := memberlist.Create(settings)
	if err != nil {
		return nil, err
	}
	go port.receive()
	return &Gossip{list: list, port: port, alive: alive}, nil
}

// Meet exchanges all that is known with the peer at an address.
func (g *Gossip) Meet(address string) { _, _ = g.list.Join([]string{address}) }

// Accept takes over a stream that another peer dialed.
func (g *Gossip) Accept(stream net.Conn) {
	select {
	case g.port.streams <- stream:
	case <-g.port.closed:
		stream.Close()
	}
}

// Alive returns the latest run of a member that is thought to be up, or the zero Peer.
func (g *Gossip) Alive(id uint64) Peer {
	g.alive.mu.Lock()
	defer g.alive.mu.Unlock()
	return g.alive.peers[id]
}

// A census follows memberlist's events, as its nodes may be read only during those.
type census struct {
	mu    sync.Mutex
	peers map[uint64]Peer
}

func (c *census) NotifyJoin(node *memberlist.Node)   { c.note(node, true) }
func (c *census) NotifyUpdate(node *memberlist.Node) { c.note(node, true) }
func (c *census) NotifyLeave(node *memberlist.Node)  { c.note(node, false) }

func (c *census) note(node *memberlist.Node, up bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	peer := Peer{Address: node.Address()}
	_, err := fmt.Sscanf(node.Name, nameLayout, &peer.ID, &peer.Incarnation)
	switch {
	case err != nil || peer.Incarnation < c.peers[peer.ID].Incarnation:
	case up:
		c.peers[peer.ID] = peer
	default:
		delete(c.peers, peer.ID)
	}
}

// Close stops gossiping.
func (g *Gossip) Close() { _ = g.list.Shutdown() }

// A port is memberlist's view of the shared port.
type port struct {
	Config
	address *net.UDPAddr
	packets chan *memberlist.Packet
	streams chan net.Conn
	closed  chan struct{}
}

func (p *port) receive() {
	buffer := make([]byte, 64<<10)
	for {
		size, from, err := p.Packets.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if size == 0 {
			continue
		}
		select {
		case p.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
		case <-p.closed:
			return
		}
	}
}

func (p *port) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.address.IP, p.address.Port, nil
}

func (p *port) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := net.ResolveUDPAddr("udp", address)
	if err == nil {
		_, err = p.Packets.WriteTo(packet, to)
	}
	return time.Now(), err
}

func (p *port) DialTimeout(address string, _ time.Duration) (net.Conn, error) { return p.Dial(address) }
func (p *port) PacketCh() <-chan *memberlist.Packet                           { return p.packets }
func (p *port) StreamCh() <-chan net.Conn                                     { return p.streams }

func (p *port) Shutdown() error {
	close(p.closed)
	return nil
}
