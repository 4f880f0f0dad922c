package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"znodefs/cluster/disklog"
)

const (
	maxMembers    = 256
	maxRemembered = 1024 // removed members that are told so when they return
)

type member struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	// Observer means that it has asked never to vote.
	Observer bool `json:"observer,omitempty"`
	// Replaced means that a newer member has its name or address. It stays only
	// until its vote, if it has one, has passed to another.
	Replaced bool `json:"replaced,omitempty"`
}

// A roster is the membership at some point of the log. Its slices never change.
type roster struct {
	Members []member `json:"members"`
	Voters  []uint64 `json:"voters"`
	// Outgoing are the previous voters, during a joint change.
	Outgoing []uint64 `json:"outgoing,omitempty"`
	Removed  []uint64 `json:"removed,omitempty"`
}

func (r roster) find(match func(member) bool) (member, bool) {
	if i := slices.IndexFunc(r.Members, match); i >= 0 {
		return r.Members[i], true
	}
	return member{}, false
}

func (r roster) member(id uint64) (member, bool) {
	return r.find(func(m member) bool { return m.ID == id })
}

func (r roster) named(name string) (member, bool) {
	return r.find(func(m member) bool { return m.Name == name && !m.Replaced })
}

func (r roster) has(id uint64) bool {
	_, ok := r.member(id)
	return ok
}

func (r roster) votes(id uint64) bool {
	return slices.Contains(r.Voters, id) || slices.Contains(r.Outgoing, id)
}

// votesFirmly leaves out those whom a joint change adds or drops. Until that
// ends, the new voters cannot do without a majority of the old.
func (r roster) votesFirmly(id uint64) bool {
	return slices.Contains(r.Voters, id) && (len(r.Outgoing) == 0 || slices.Contains(r.Outgoing, id))
}

func (r roster) votersBut(id uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(r.Voters), func(voter uint64) bool { return voter == id })
}

func (r roster) removed(id uint64) bool { return slices.Contains(r.Removed, id) }

// quorum reports whether the members that are up could commit.
func (r roster) quorum(up func(id uint64) bool) bool {
	return majority(r.Voters, up) && (len(r.Outgoing) == 0 || majority(r.Outgoing, up))
}

func majority(voters []uint64, up func(id uint64) bool) bool {
	count := 0
	for _, id := range voters {
		if up(id) {
			count++
		}
	}
	return count > len(voters)/2
}

// after returns the roster that a change leaves, given Raft's voters after it.
func (r roster) after(c change, state *raftpb.ConfState) roster {
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool {
		return m.ID == c.Remove || slices.ContainsFunc(c.Put, func(put member) bool { return put.ID == m.ID })
	})
	r.Members = append(r.Members, c.Put...)
	slices.SortFunc(r.Members, func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	if c.Remove != 0 {
		r.Removed = slices.Concat(r.Removed[max(0, len(r.Removed)+1-maxRemembered):], []uint64{c.Remove})
	}
	r.Voters, r.Outgoing = state.GetVoters(), state.GetVotersOutgoing()
	return r
}

// votersFor is how many of so many peers vote. An even number would add to the
// quorum and tolerate no more failures.
func votersFor(peers int) int { return min(peers-(peers+1)%2, 5) }

// A mark is a position in the log, and the membership there.
type mark struct {
	Cluster uint64 `json:"cluster"`
	Term    uint64 `json:"term"`
	Index   uint64 `json:"index"`
	roster
}

// newOrigin starts a cluster. Its first entry exists only as this mark, so
// whoever joins later is sent a snapshot.
func newOrigin(founders []member) mark {
	origin := mark{Cluster: newID(), Term: 1, Index: 1, roster: roster{Members: founders}}
	for _, founder := range founders {
		if !founder.Observer {
			origin.Voters = append(origin.Voters, founder.ID)
		}
	}
	origin.Voters = origin.Voters[:votersFor(len(origin.Voters))]
	return origin
}

func parseMark(data []byte) (mark, error) {
	var m mark
	if err := json.Unmarshal(data, &m); err != nil || m.Cluster == 0 || m.Index == 0 || len(m.Voters) == 0 {
		return m, fmt.Errorf("the checkpoint's position is unreadable: %.40q", data)
	}
	return m, nil
}

func (m mark) position() disklog.Position {
	return disklog.Position{Cluster: m.Cluster, Term: m.Term, Index: m.Index}
}

func (m mark) hardState() *raftpb.HardState {
	return &raftpb.HardState{Term: new(m.Term), Commit: new(m.Index)}
}

// hardStateWith keeps a term and its vote, and commits no more than the mark.
func (m mark) hardStateWith(state *raftpb.HardState) *raftpb.HardState {
	return &raftpb.HardState{Term: state.Term, Vote: state.Vote, Commit: new(m.Index)}
}

// snapshot describes the mark to Raft. A joint change only ever demotes, so
// Raft's other sets follow from the voters.
func (m mark) snapshot() *raftpb.Snapshot {
	state := &raftpb.ConfState{Voters: slices.Clone(m.Voters), VotersOutgoing: slices.Clone(m.Outgoing), AutoLeave: new(len(m.Outgoing) > 0)}
	for _, member := range m.Members {
		if !m.votes(member.ID) {
			state.Learners = append(state.Learners, member.ID)
		} else if !slices.Contains(m.Voters, member.ID) {
			state.LearnersNext = append(state.LearnersNext, member.ID)
		}
	}
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Term: new(m.Term), Index: new(m.Index), ConfState: state}}
}
