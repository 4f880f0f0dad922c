// Package cluster is an ordered, durable log of opaque bytes, replicated by
// Raft, with its transport, membership and read leases.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"znodefs/cluster/datadir"
	"znodefs/cluster/gossip"
	"znodefs/cluster/transport"
)

var (
	// ErrClosed is the answer of a node that has been closed.
	ErrClosed = errors.New("the peer is stopping")
	// ErrRemoved stops a peer that is no longer a member.
	ErrRemoved = errors.New("this peer was removed from the cluster: to rejoin, empty its data directory and start it with --join")
)

// A Node is one peer's part in the cluster.
type Node struct {
	config   Config
	logger   *slog.Logger
	dir      *datadir.Dir
	machine  Machine
	self     member
	identity identity
	endpoint *transport.Endpoint // nil if nothing listens

	ctx     context.Context
	stop    context.CancelCauseFunc
	workers workers
	closing sync.Once

	// Any goroutine may use these.
	inbox     inbox
	view      atomic.Pointer[view]
	gossip    atomic.Pointer[gossip.Gossip]
	commit    atomic.Uint64
	applied   atomic.Uint64
	lease     lease
	founding  founding
	transfers transfers
	warnings  warnings
	logLines  chan func()

	core
}

// Open prepares a peer and binds its port. The mark is that of the checkpoint
// which the machine has loaded, or nil. Open does not call the machine.
func Open(config Config, dir *datadir.Dir, machine Machine, mark []byte) (*Node, error) {
	config, err := config.normalized()
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, logger: config.Logger, dir: dir, machine: machine}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	context.AfterFunc(n.ctx, n.withdraw)
	n.inbox.wake, n.inbox.busy = make(chan struct{}, 1), true // until Start
	n.founding.news = make(chan struct{}, 1)
	n.transfers.outgoing = make(chan struct{}, maxOutgoingSnapshots)
	n.logLines = make(chan func(), maxWarnings)
	go n.writeLog()
	n.links = map[uint64]*link{}
	n.view.Store(&view{})
	if err := n.open(mark); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Node) open(mark []byte) (err error) {
	if n.checkpoints.every, err = checkpointBytes(); err != nil {
		return err
	}
	if n.identity, err = loadIdentity(n.dir); err != nil {
		return err
	}
	n.identity.Incarnation++
	renamed := n.config.Name != "" && n.config.Name != n.identity.Name
	n.identity.Name = cmp.Or(n.config.Name, n.identity.Name, defaultName(n.identity.ID))
	n.self = member{ID: n.identity.ID, Name: n.identity.Name, Observer: n.config.Observer}
	if err := n.listen(); err != nil {
		return err
	}
	if n.identity.Cluster != 0 || mark != nil {
		err = n.resume(mark)
	} else if n.endpoint != nil && len(n.listedOthers()) == 0 {
		err = errNobodyToJoin
	}
	if err != nil {
		return err
	}
	if other, taken := n.named(n.self.Name); renamed && taken && other.ID != n.self.ID {
		return refusal(nameInUse(other))
	}
	n.publishView()
	return n.identity.save(n.dir)
}

func (n *Node) listen() (err error) {
	if n.config.Listen == "" {
		return nil
	}
	if n.endpoint, err = transport.Listen(n.config.Listen, n.config.Secret); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	n.self.Address, err = n.config.advertised(n.endpoint.Addr())
	return err
}

// Start applies all that is known here to be committed, and joins in. An empty
// peer tries once to join before Start returns, and then goes on trying.
func (n *Node) Start() error {
	if err := n.start(); err != nil {
		n.stop(err)
		return err
	}
	return nil
}

func (n *Node) start() error {
	if n.identity.Cluster == 0 && n.endpoint == nil {
		if err := n.enter(newOrigin([]member{n.self})); err != nil {
			return err
		}
	}
	empty := n.identity.Cluster == 0
	if !empty {
		if err := n.guarded(n.startRaft); err != nil {
			return err
		}
		if err := n.checkRole(); err != nil {
			return err
		}
	}
	n.workers.start(n.loop)
	n.inbox.wake <- struct{}{}
	if n.endpoint == nil {
		return nil
	}
	n.workers.start(func() { n.endpoint.Serve(n.ctx, n.serve) })
	if empty {
		return n.startJoining()
	}
	return n.checkNotForeign()
}

// checkRole refuses options that contradict what the cluster knows of this peer.
func (n *Node) checkRole() error {
	if n.endpoint == nil && len(n.Members) != 1 {
		return errors.New("this data directory belongs to a cluster of several peers: give --listen and --secret-file, or run `znodefs recover` if the others are gone for good")
	}
	if n.self.Observer && len(n.Members) == 1 {
		return errors.New("--observer: this peer is its cluster's only voter")
	}
	return nil
}

// ID returns this member's Raft id.
func (n *Node) ID() uint64 { return n.self.ID }

// Incarnation is higher at each Open.
func (n *Node) Incarnation() uint64 { return n.identity.Incarnation }

// Name returns this member's name.
func (n *Node) Name() string { return n.self.Name }

// Address returns where other peers reach this one, or "".
func (n *Node) Address() string { return n.self.Address }

// Done is closed when the peer has stopped, by Close or for a fatal error.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns the fatal error, if there has been one.
func (n *Node) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Close stops the peer, after a leader has tried to hand over. Once it returns
// the machine is no longer called.
func (n *Node) Close() (err error) {
	n.closing.Do(func() {
		n.handOver()
		n.stop(ErrClosed)
		n.closePort()
		n.workers.wait()
		n.turning.Lock()
		defer n.turning.Unlock()
		if w := n.checkpoints.writing; w != nil {
			<-w.done
		}
		if g := n.gossip.Load(); g != nil {
			g.Close()
		}
		if n.disk != nil {
			if n.Err() == nil && n.unsaved {
				err = n.save(nil)
			}
			err = errors.Join(err, n.disk.Close())
		}
	})
	return err
}

// withdraw ends the promises of a peer that has stopped.
func (n *Node) withdraw() {
	n.turning.Lock()
	defer n.turning.Unlock()
	n.lease.usable.Store(nil)
}

func (n *Node) closePort() {
	if n.endpoint != nil {
		n.endpoint.Close()
	}
}

// await waits for an answer, unless ctx or the peer ends first.
func await[T any](ctx context.Context, n *Node, answer <-chan T) (value T, err error) {
	select {
	case value = <-answer:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	case <-n.ctx.Done():
		return value, context.Cause(n.ctx)
	}
}

// workers are the goroutines that Close waits for. None starts after that.
type workers struct {
	mu     sync.Mutex
	closed bool
	group  sync.WaitGroup
}

func (w *workers) start(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.group.Go(work)
	}
}

func (w *workers) wait() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.group.Wait()
}
