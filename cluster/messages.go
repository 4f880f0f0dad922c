package cluster

import (
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// An ack is a follower's word that its log matches up to index.
type ack struct{ term, index uint64 }

// send queues either those of Raft's messages that promise durability, or the others.
func (n *Node) send(messages []*raftpb.Message, promises bool) {
	for _, m := range messages {
		kind := m.GetType()
		if promises != (kind == raftpb.MsgAppResp || kind == raftpb.MsgVoteResp || kind == raftpb.MsgPreVoteResp) {
			continue
		}
		l := n.links[m.GetTo()]
		if l == nil {
			continue
		}
		switch kind {
		case raftpb.MsgSnap:
			n.offerSnapshot(l)
			continue
		case raftpb.MsgVoteResp, raftpb.MsgPreVoteResp:
			n.noteVote(m)
		case raftpb.MsgHeartbeat:
			if len(m.GetContext()) > 0 && !n.ticking && !n.votes(l.id) { // only voters confirm a read
				continue
			}
		case raftpb.MsgAppResp:
			// Raft would acknowledge each notice of a commit. A heartbeat clears
			// acked, so a leader that does need the repeat gets it.
			acked := ack{m.GetTerm(), m.GetIndex()}
			if m.GetReject() {
				acked = ack{}
			} else if acked == l.acked {
				continue
			}
			l.acked = acked
		}
		l.queue(raftFrame{m})
	}
}

func (f raftFrame) arrive(n *Node, l *link) {
	if f.GetFrom() != l.id || f.GetTo() != n.self.ID {
		return
	}
	switch f.GetType() {
	case raftpb.MsgSnap: // comes on a connection of its own
		return
	case raftpb.MsgProp:
		if !n.leading() || len(f.Entries) == 0 {
			return
		}
		l.proposed = true
	case raftpb.MsgReadIndex:
		if len(f.Entries) != 1 {
			return
		}
		if request, ok := decodeReadRequest(f.Entries[0].GetData()); !ok || !n.admitRead(l.id, request) {
			return
		}
	case raftpb.MsgHeartbeat:
		l.acked = ack{}
		// A heartbeat's commit is never beyond what this peer has acknowledged.
		if last, _ := n.memory.LastIndex(); f.GetCommit() > last && f.GetTerm() >= n.hard.GetTerm() {
			n.stop(damaged(n.dir, fmt.Errorf("its log ends at entry %d, but it had acknowledged %d: is it an old copy?", last, f.GetCommit())))
			return
		}
	}
	_ = n.raft.Step(f.Message)
}

// beat makes a leader send its heartbeats now.
func (n *Node) beat() {
	// RawNode takes this message only from one of Raft's local threads.
	_ = n.raft.Step(&raftpb.Message{Type: raftpb.MsgBeat.Enum(), From: new(raft.LocalApplyThread)})
}
