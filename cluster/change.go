package cluster

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A change is one step of the membership. Several votes change together, by
// joint consensus, so the voters go from 1 to 3 to 5 with no even number between.
type change struct {
	Put     []member `json:"put,omitempty"`
	Remove  uint64   `json:"remove,omitempty"`
	promote []uint64
	demote  []uint64
}

// proposeChange may come to nothing, so callers watch the roster and repeat.
func (n *Node) proposeChange(c change) {
	if !n.mayChange() {
		return
	}
	proposal := &raftpb.ConfChangeV2{Context: toJSON(c)}
	add := func(kind raftpb.ConfChangeType, ids ...uint64) {
		for _, id := range ids {
			proposal.Changes = append(proposal.Changes, &raftpb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(id)})
		}
	}
	add(raftpb.ConfChangeAddNode, c.promote...)
	add(raftpb.ConfChangeAddLearnerNode, c.demote...)
	for _, m := range c.Put {
		if !n.has(m.ID) {
			add(raftpb.ConfChangeAddLearnerNode, m.ID)
		}
	}
	if c.Remove != 0 {
		add(raftpb.ConfChangeRemoveNode, c.Remove)
	}
	if len(proposal.Changes) == 0 { // which would mean "leave the joint state"
		add(raftpb.ConfChangeUpdateNode, n.self.ID)
	}
	n.upkeep.changing = n.raft.ProposeConfChange(proposal) == nil
}

// mayChange reports whether this peer leads, and its roster is the latest there is.
func (n *Node) mayChange() bool {
	status := n.raft.BasicStatus() // n.soft is a turn behind
	return n.election.leader == n.self.ID && status.Lead == n.self.ID && n.Term == status.GetTerm() &&
		!n.upkeep.changing && len(n.Outgoing) == 0
}

func (n *Node) applyChange(entry *raftpb.Entry) error {
	var proposal raftpb.ConfChangeV2
	var c change
	err := proto.Unmarshal(entry.GetData(), &proposal)
	if err == nil && len(proposal.Context) > 0 {
		err = json.Unmarshal(proposal.Context, &c)
	}
	if err != nil {
		return damaged(n.dir, fmt.Errorf("entry %d: %w", entry.GetIndex(), err))
	}
	before := n.roster
	n.roster = before.after(c, n.raft.ApplyConfChange(&proposal))
	n.upkeep.changing = false
	if c.Remove != 0 || entry.GetTerm() != n.hard.GetTerm() {
		n.awaitUnknownLeases()
	}
	if n.leading() {
		n.logChange(before)
		n.noteNewVoters(before)
	}
	return n.noteRoster()
}

// noteRoster brings the links into line with the roster.
func (n *Node) noteRoster() error {
	if n.removed(n.self.ID) {
		return ErrRemoved
	}
	for id, l := range n.links {
		if l.conn != nil && n.removed(id) { // it will dial again, and be told
			n.detach(l)
		}
	}
	n.noteLeader()
	n.redialMembers()
	return nil
}
