package cluster

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
)

// The roles of a member.
const (
	RoleLeader    = "leader"
	RoleFollower  = "follower"
	RoleCandidate = "candidate"
	RoleObserver  = "observer"
)

// Status is what a peer knows of itself and its cluster.
type Status struct {
	Name, Role string
	// Leader is a name, or empty if no leader with a quorum is within reach.
	Leader                string
	Term, Commit, Applied uint64
	// Members is sorted by name, and empty until the peer has joined.
	Members []Member
}

// A Member is one peer, as the leader last saw it, or else as gossip has it.
type Member struct {
	ID                  uint64
	Name, Address, Role string
	Alive               bool
	// Lag is how many committed entries it lacks.
	Lag uint64
}

// A view is the core's state, for other goroutines. It never changes.
type view struct {
	roster
	cluster       uint64
	origin        *mark
	term          uint64
	leader        uint64
	leaderName    string
	leaderAddress string
	candidate     bool
	connected     []uint64
	health        health
	unannounced   []uint64
}

func (n *Node) publishView() {
	v := &view{
		roster:    n.roster,
		cluster:   n.Cluster,
		origin:    n.identity.Origin,
		term:      n.hard.GetTerm(),
		leader:    n.election.leader,
		candidate: n.soft.RaftState == raft.StateCandidate || n.soft.RaftState == raft.StatePreCandidate,
		connected: []uint64{n.self.ID},
		health:    n.upkeep.health,
	}
	if n.leading() {
		v.unannounced = n.upkeep.unannounced
	}
	for id, l := range n.links {
		if l.conn != nil {
			v.connected = append(v.connected, id)
		}
	}
	leader := n.self
	if l := n.links[v.leader]; l != nil {
		leader = l.peer.member
	}
	if v.leader != raft.None {
		v.leaderName, v.leaderAddress = leader.Name, leader.Address
	}
	n.view.Store(v)
}

// Leader reports whether a leader with a quorum is within reach, and whether it is this peer.
func (n *Node) Leader() (known, self bool) {
	leader := n.view.Load().leader
	if leader == raft.None || n.ctx.Err() != nil {
		return false, false
	}
	return true, leader == n.self.ID
}

// Status never blocks.
func (n *Node) Status() Status {
	v := n.view.Load()
	status := Status{
		Name: n.self.Name, Role: v.role(n.self.ID), Leader: v.leaderName,
		Term: v.term, Applied: n.applied.Load(), Commit: n.commit.Load(),
	}
	if v.candidate {
		status.Role = RoleCandidate
	}
	rumours := n.gossip.Load()
	for _, m := range v.Members {
		if m.Replaced {
			continue
		}
		shown := Member{ID: m.ID, Name: m.Name, Address: m.Address, Role: v.role(m.ID), Alive: slices.Contains(v.connected, m.ID)}
		if i := slices.IndexFunc(v.health, func(h vitals) bool { return h.id == m.ID }); i >= 0 && v.leader != raft.None {
			shown.Alive, shown.Lag = v.health[i].alive, v.health[i].lag
		} else if v.leader == raft.None {
			shown.Alive = shown.Alive && rumours != nil && rumours.Alive(m.ID).ID == m.ID
		}
		if m.ID == n.self.ID {
			shown.Name, shown.Address, shown.Role, shown.Alive = n.self.Name, n.self.Address, status.Role, true
		}
		status.Members = append(status.Members, shown)
	}
	slices.SortFunc(status.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// role never claims more voters than would stand in for a lost one.
func (v *view) role(id uint64) string {
	switch {
	case id == v.leader:
		return RoleLeader
	case v.votesFirmly(id) && !slices.Contains(v.unannounced, id):
		return RoleFollower
	}
	return RoleObserver
}
