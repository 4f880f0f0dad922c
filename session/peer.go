// Package session is the one API that the mount and the wire both use: reads,
// writes, watches and sessions, on a tree that a cluster replicates.
package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"znodefs/cluster"
	"znodefs/cluster/datadir"
	"znodefs/znode"
	"znodefs/znode/checkpoint"
)

const (
	// QuorumWait is how long an operation waits for a quorum.
	QuorumWait = 5 * time.Second
	// DefaultTimeout and MinTimeout are for Config.Timeout.
	DefaultTimeout = 10 * time.Second
	MinTimeout     = time.Second

	checkpointFile = "tree.db"
)

var (
	// ErrNoQuorum means that nothing was read or written.
	ErrNoQuorum = errors.New("no quorum: a majority of the voters cannot be reached")
	// ErrOutcomeUnknown means that a write was sent, and may or may not apply.
	ErrOutcomeUnknown = errors.New("the write was sent but not confirmed: its outcome is unknown")
	// ErrClosed means that the peer has stopped.
	ErrClosed = errors.New("the peer has stopped")
)

// Config is what a peer needs to start.
type Config struct {
	DataDir string
	Cluster cluster.Config
	// Timeout is that of the mount's sessions, and how long a write waits.
	Timeout time.Duration
}

// A Peer holds the whole tree, and takes part in its replication.
type Peer struct {
	// Watches tells watchers of changes to paths.
	Watches Watches

	log     *slog.Logger
	timeout time.Duration
	dir     *datadir.Dir
	store   *checkpoint.Store
	node    *cluster.Node
	origin  znode.OriginID

	// mu guards the tree. Watchers hear of a change before it is released.
	mu        sync.RWMutex
	tree      *znode.Tree
	observers []Observer

	writes    writeQueue
	hosted    hostedSessions
	connected atomic.Bool
	// leaderChanges counts calls of LeaderChanged, and wake prompts the chores.
	leaderChanges atomic.Uint64
	wake          chan struct{}
	ready         chan struct{}

	stop   context.CancelFunc
	closed <-chan struct{}
	chores sync.WaitGroup
}

// Open starts a peer. It does not wait for a quorum.
func Open(cfg Config) (_ *Peer, err error) {
	if cfg.Timeout < MinTimeout {
		return nil, fmt.Errorf("the session timeout must be at least %v", MinTimeout)
	}
	p := &Peer{log: cfg.Cluster.Logger, timeout: cfg.Timeout, wake: make(chan struct{}, 1), ready: make(chan struct{})}
	ctx, stop := context.WithCancel(context.Background())
	p.stop, p.closed = stop, ctx.Done()
	defer func() {
		if err != nil {
			_ = p.Close()
		}
	}()
	if p.dir, err = datadir.Open(cfg.DataDir); err != nil {
		return nil, err
	}
	var mark []byte
	if p.store, p.tree, mark, err = checkpoint.Open(p.dir.Path(checkpointFile)); err != nil {
		return nil, fmt.Errorf("%w; move the data directory away to rejoin the cluster, or restore a backup", err)
	}
	if p.node, err = cluster.Open(cfg.Cluster, p.dir, machine{p}, mark); err != nil {
		return nil, err
	}
	p.origin = znode.OriginID(p.node.ID())
	p.writes.init(p.origin, p.node.Incarnation(), p.node.Propose)
	p.hosted.init(p)
	if err := p.node.Start(); err != nil {
		return nil, err
	}
	// Once this has applied, nothing that an earlier run proposed can.
	p.Submit(Write{Done: func(znode.Result) { close(p.ready); p.prompt() }})
	p.chores.Go(func() { p.doChores(ctx) })
	return p, nil
}

// Close stops the peer. Its sessions stay open, for a restart to take back.
func (p *Peer) Close() (err error) {
	p.stop()
	p.chores.Wait()
	if p.node != nil {
		err = p.node.Close()
	}
	if p.store != nil {
		err = errors.Join(err, p.store.Close())
	}
	if p.dir != nil {
		err = errors.Join(err, p.dir.Close())
	}
	return err
}

// Cluster is the peer's part in the log: its status, members and fatal errors.
func (p *Peer) Cluster() *cluster.Node { return p.node }

// Origin is the Host of the sessions that this peer hosts.
func (p *Peer) Origin() znode.OriginID { return p.origin }

// Timeout is that of the mount's sessions.
func (p *Peer) Timeout() time.Duration { return p.timeout }

// Log is the peer's logger.
func (p *Peer) Log() *slog.Logger { return p.log }

// Ready is closed once this run of the peer has first written to the log.
func (p *Peer) Ready() <-chan struct{} { return p.ready }

// Read calls read with the tree as this peer has it, which after Fresh is up
// to date. read must not block, nor keep a node.
func (p *Peer) Read(read func(*znode.Tree)) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	read(p.tree)
}

// Fresh returns once the tree shows every write that has returned, anywhere.
// While reads keep coming it takes no round trip.
func (p *Peer) Fresh(ctx context.Context) error { return p.awaitQuorum(ctx, p.node.Fresh) }

// Sync is Fresh without the read lease, for a caller that reads rarely.
func (p *Peer) Sync(ctx context.Context) error { return p.awaitQuorum(ctx, p.node.Barrier) }

// Lease is for how long from now reads are fresh without Fresh, or 0.
func (p *Peer) Lease() time.Duration { return p.node.Lease() }

func (p *Peer) awaitQuorum(ctx context.Context, wait func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, QuorumWait)
	defer cancel()
	switch err := wait(limited); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil:
		return ErrNoQuorum
	default:
		// Not wrapped: an errno of the data directory must not pass for one of the tree.
		return fmt.Errorf("%w: %s", ErrClosed, err.Error())
	}
}

// EverSynced reports whether the tree has been up to date at some time, in
// this run or an earlier one. Until then it is not even stale: it is partial.
func (p *Peer) EverSynced() (synced bool) {
	p.Read(func(tree *znode.Tree) { synced = tree.Pulse(p.origin) != znode.Pulse{} })
	return synced
}
