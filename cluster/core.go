package cluster

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"znodefs/cluster/disklog"
)

const (
	maxMessageBytes  = 1 << 20
	maxInflightBytes = 8 << 20
	maxInflight      = 256
	slowSync         = 500 * time.Microsecond
)

// The core is the state that only a turn may touch.
type core struct {
	turning sync.Mutex // lets Close wait for a turn
	ticking bool       // this turn has a tick
	alarm   alarm

	raft    *raft.RawNode // nil until the peer belongs to a cluster
	memory  *raft.MemoryStorage
	disk    *disklog.Log
	soft    raft.SoftState
	hard    *raftpb.HardState
	unsaved bool   // hard is ahead of the disk
	last    uint64 // the last index, saved or about to be
	mark           // of the last entry applied

	links       map[uint64]*link
	ticks       int
	election    election
	reads       reads
	releases    releases
	checkpoints checkpoints
	upkeep      upkeep
}

// resume loads the log that follows the machine's checkpoint.
func (n *Node) resume(checkpoint []byte) error {
	start, err := startingMark(n.dir, n.identity, checkpoint)
	if err != nil {
		return err
	}
	if start.Cluster != n.identity.Cluster {
		return damaged(n.dir, errors.New("its checkpoint is not of its cluster; if `znodefs restore` or `znodefs recover` was interrupted, just run that again"))
	}
	var contents disklog.Contents
	n.disk, contents, err = disklog.Open(n.dir.Path(""), start.position(), n.logger)
	if errors.Is(err, disklog.ErrDamaged) {
		return damaged(n.dir, err)
	}
	if err != nil {
		return diskFailed(err)
	}
	if checkpoint != nil {
		n.checkpoints.durable = start
	}
	return n.load(start, contents)
}

// enter makes an empty peer a member: a founder at the origin, or a joiner at nothing.
func (n *Node) enter(start mark) (err error) {
	if n.disk, err = disklog.Create(n.dir.Path(""), start.position(), start.hardState(), n.logger); err != nil {
		return diskFailed(err)
	}
	n.identity.Cluster = start.Cluster
	if start.Index > 0 {
		n.identity.Origin = &start
	}
	if err := n.identity.save(n.dir); err != nil {
		return diskFailed(err)
	}
	return n.load(start, disklog.Contents{State: start.hardState()})
}

func (n *Node) load(start mark, contents disklog.Contents) error {
	n.mark, n.hard, n.memory = start, contents.State, raft.NewMemoryStorage()
	return errors.Join(
		n.memory.ApplySnapshot(start.snapshot()),
		n.memory.SetHardState(contents.State),
		n.memory.Append(contents.Entries),
		n.disk.RemoveOthers(),
	)
}

func (n *Node) startRaft() (err error) {
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.self.ID,
		Storage:                   storage{n.memory, n},
		Applied:                   n.Index,
		HeartbeatTick:             1,
		ElectionTick:              silentTicks,
		PreVote:                   true,
		CheckQuorum:               true,
		StepDownOnRemoval:         true,
		MaxSizePerMsg:             maxMessageBytes,
		MaxInflightMsgs:           maxInflight,
		MaxInflightBytes:          maxInflightBytes,
		MaxUncommittedEntriesSize: maxQueuedBytes,
		Logger:                    newRaftLogger(n.logger),
	})
	if err != nil {
		return err
	}
	n.commit.Store(n.hard.GetCommit())
	if err := n.announcePosition(); err != nil {
		return err
	}
	if n.endpoint != nil {
		n.coverEarlierRun()
		if err := n.startGossip(); err != nil {
			return err
		}
	}
	return n.advance()
}

func (n *Node) tick() {
	n.ticks++
	n.tickLinks()
	n.tickElection()
	n.raft.Tick()
	n.tickReads()
	if n.leading() {
		n.tickUpkeep()
	}
}

// propose passes proposals to Raft, many to a message.
func (n *Node) propose(proposals [][]byte) {
	for len(proposals) > 0 {
		var entries []*raftpb.Entry
		for size := 0; len(proposals) > 0 && size < maxMessageBytes; proposals = proposals[1:] {
			entries = append(entries, &raftpb.Entry{Data: proposals[0]})
			size += entryCost(proposals[0])
		}
		_ = n.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(n.self.ID), Entries: entries})
	}
}

// advance does all that Raft asks for, and what follows from it.
func (n *Node) advance() error {
	n.askForReads()
	for n.raft.HasReady() || n.campaignIfDue() {
		if err := n.handle(n.raft.Ready()); err != nil {
			return err
		}
	}
	n.flush()
	if n.ticking && n.unsaved { // so that a restart without a quorum knows the last commit
		if err := n.save(nil); err != nil {
			return err
		}
	}
	n.checkpointIfDue()
	return nil
}

// handle puts all that need not wait for the disk before the sync.
func (n *Node) handle(ready raft.Ready) error {
	n.noteState(ready)
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := n.installSnapshot(); err != nil {
			return err
		}
	}
	n.noteReadIndexes(ready.ReadStates)
	n.send(ready.Messages, false)
	// The machine must never get ahead of this peer's own log.
	committed, stable := ready.CommittedEntries, len(ready.CommittedEntries)
	for len(ready.Entries) > 0 && stable > 0 && committed[stable-1].GetIndex() >= ready.Entries[0].GetIndex() {
		stable--
	}
	if err := n.apply(committed[:stable]); err != nil {
		return err
	}
	if ready.MustSync {
		n.flush()
		if err := n.save(ready.Entries); err != nil {
			return err
		}
	}
	n.send(ready.Messages, true)
	if err := n.apply(committed[stable:]); err != nil {
		return err
	}
	n.raft.Advance(ready)
	return nil
}

func (n *Node) noteState(ready raft.Ready) {
	newTerm := false
	if !raft.IsEmptyHardState(ready.HardState) {
		newTerm = ready.GetTerm() != n.hard.GetTerm()
		n.hard, n.unsaved = ready.HardState, true
		n.commit.Store(ready.GetCommit())
	}
	if count := len(ready.Entries); count > 0 {
		n.last = ready.Entries[count-1].GetIndex()
	}
	if ready.SoftState != nil {
		n.soft = *ready.SoftState
	}
	if newTerm {
		n.yieldToCandidate()
	}
	if newTerm || ready.SoftState != nil {
		n.noteLeader()
	}
}

func (n *Node) save(entries []*raftpb.Entry) error {
	began := time.Now()
	if err := n.disk.Save(n.hard, entries); err != nil {
		return diskFailed(err)
	}
	n.inbox.slowDisk.Store(time.Since(began) > slowSync)
	n.unsaved = false
	return n.memory.Append(entries)
}

// flush tells the machine, the readers and the other peers what is new.
func (n *Node) flush() {
	n.finishReads()
	n.reportSettled()
	n.release()
	n.flushLinks()
}

func (n *Node) apply(committed []*raftpb.Entry) error {
	if len(committed) == 0 {
		return nil
	}
	for _, entry := range committed {
		n.checkpoints.pending += entryCost(entry.GetData())
		if entry.GetType() == raftpb.EntryConfChangeV2 {
			if err := n.applyChange(entry); err != nil {
				return err
			}
		}
	}
	last := committed[len(committed)-1]
	n.Term, n.Index = last.GetTerm(), last.GetIndex()
	return n.feed(machineEntries(committed))
}

// announcePosition tells the machine where its checkpoint lies.
func (n *Node) announcePosition() error {
	if err := n.noteRoster(); err != nil || n.Index == 0 {
		return err
	}
	return n.feed([]Entry{{Term: n.Term, Index: n.Index}})
}

func (n *Node) feed(entries []Entry) error {
	if err := n.machine.Apply(entries); err != nil {
		return fmt.Errorf("applying the log up to entry %d: %w", n.Index, err)
	}
	n.applied.Store(n.Index)
	return nil
}

func machineEntries(entries []*raftpb.Entry) []Entry {
	converted := make([]Entry, len(entries))
	for i, entry := range entries {
		converted[i] = Entry{Term: entry.GetTerm(), Index: entry.GetIndex()}
		if entry.GetType() == raftpb.EntryNormal && len(entry.GetData()) > 0 {
			converted[i].Data = entry.GetData()
		}
	}
	return converted
}
