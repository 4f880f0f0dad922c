package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"net/http/httputil"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"znodefs/cluster/disklog"
	"znodefs/cluster/transport"
)

const (
	maxOutgoingSnapshots = 3
	snapshotChunkBytes   = 64 << 10
	snapshotStall        = 30 * time.Second
	installTimeout       = 5 * time.Minute
	snapshotRetryPause   = 500 * time.Millisecond
)

// A transfer is the last snapshot that went to a peer.
type transfer struct {
	busy  bool
	index uint64 // at most the snapshot's
}

type transfers struct {
	outgoing chan struct{}
	incoming sync.Mutex
	arrived  *arrival // only within a turn
}

type arrival struct {
	staged Staged
	mark   mark
}

// offerSnapshot streams the checkpoint on a connection of its own.
func (n *Node) offerSnapshot(l *link) {
	if l.transfer.busy {
		return
	}
	l.transfer = transfer{busy: true, index: n.checkpoints.durable.Index}
	peer, hello := l.peer, greeting{Purpose: toSnapshot, To: l.id, Term: n.hard.GetTerm()}
	n.workers.start(func() {
		status := raft.SnapshotFinish
		if err := n.sendSnapshot(peer.Address, hello); err != nil {
			status = raft.SnapshotFailure
			if sleep(n.ctx, snapshotRetryPause) {
				n.warn("cannot send a snapshot", peer.Address, err)
			}
		}
		n.post(func() {
			l.transfer.busy = false
			n.raft.ReportSnapshot(l.id, status)
			n.beat()
		})
	})
}

func (n *Node) sendSnapshot(address string, hello greeting) error {
	n.transfers.outgoing <- struct{}{}
	defer func() { <-n.transfers.outgoing }()
	conn, _, err := n.greet(n.ctx, address, hello)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := n.streamSnapshot(conn); err != nil {
		return err
	}
	conn.Expect(installTimeout)
	_, err = readAnswer(conn)
	return err
}

// streamSnapshot uses HTTP's chunks, whose last one tells the end from a broken connection.
func (n *Node) streamSnapshot(conn *transport.Conn) error {
	snapshot, err := n.machine.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	chunks := httputil.NewChunkedWriter(moving{conn})
	buffered := bufio.NewWriterSize(chunks, snapshotChunkBytes)
	if _, err := snapshot.WriteTo(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return chunks.Close()
}

func (n *Node) receiveSnapshot(conn *transport.Conn, hello greeting) {
	defer conn.Close()
	n.transfers.incoming.Lock()
	defer n.transfers.incoming.Unlock()
	err := n.stageSnapshot(conn, hello)
	if err != nil && n.ctx.Err() == nil {
		n.warn("cannot take a snapshot", hello.Address, err)
	}
	conn.Expect(transport.SetupTimeout)
	_ = n.reply(conn, hello, err)
}

// stageSnapshot returns once the snapshot is installed or discarded.
func (n *Node) stageSnapshot(conn *transport.Conn, hello greeting) error {
	staged, err := n.machine.Receive(httputil.NewChunkedReader(moving{conn}))
	if err != nil {
		return err
	}
	at, err := parseMark(staged.Mark())
	if err != nil || at.Cluster != hello.Cluster {
		staged.Discard()
		return errors.Join(err, errors.New("it is not a snapshot of this cluster"))
	}
	offered := &arrival{staged, at}
	_, err = ask(n.ctx, n, func() bool {
		n.transfers.arrived = offered
		_ = n.raft.Step(&raftpb.Message{
			Type: raftpb.MsgSnap.Enum(), From: new(hello.ID), To: new(n.self.ID), Term: new(hello.Term), Snapshot: at.snapshot(),
		})
		return true
	})
	n.turning.Lock() // the rest of that turn installs it, if Raft wants it
	defer n.turning.Unlock()
	if n.transfers.arrived = nil; offered.staged != nil {
		staged.Discard()
	}
	return err
}

// installSnapshot starts a new log first. Until Install has replaced the
// checkpoint a restart still finds, and uses, the old one.
func (n *Node) installSnapshot() error {
	if err := n.finishCheckpoint(); err != nil {
		return err
	}
	arrived := n.transfers.arrived
	fresh, err := disklog.Create(n.dir.Path(""), arrived.mark.position(), arrived.mark.hardStateWith(n.hard), n.logger)
	if err != nil {
		return diskFailed(err)
	}
	old, staged := n.disk, arrived.staged
	n.disk, arrived.staged = fresh, nil
	if err := errors.Join(old.Close(), staged.Install()); err != nil {
		return diskFailed(fmt.Errorf("installing a snapshot: %w", err))
	}
	if err := errors.Join(fresh.RemoveOthers(), n.memory.ApplySnapshot(arrived.mark.snapshot())); err != nil {
		return diskFailed(err)
	}
	n.mark, n.checkpoints.durable, n.checkpoints.pending = arrived.mark, arrived.mark, 0
	n.awaitUnknownLeases()
	n.reads.retry = true // Raft has ignored answers from a leader that it did not know
	n.kick()
	return n.announcePosition()
}

// moving fails a connection when it stalls, however long it has been going.
type moving struct{ conn *transport.Conn }

func (m moving) Read(data []byte) (int, error) {
	m.conn.Expect(snapshotStall)
	return m.conn.Read(data)
}

func (m moving) Write(data []byte) (int, error) {
	m.conn.Expect(snapshotStall)
	return m.conn.Write(data)
}
