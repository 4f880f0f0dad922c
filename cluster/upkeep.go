package cluster

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// deadTicks of silence cost a voter its vote, if another can take it.
	deadTicks = 10 * secondTicks
	// steadyTicks of keeping up make an observer fit to vote.
	steadyTicks = 2
)

// upkeep is a leader's care of the membership.
type upkeep struct {
	changing    bool   // a change is in the log, and not applied yet
	health      health // on a follower, the leader's last word
	told        health
	olderCommit uint64 // at the previous tick
	// unannounced are new voters that a majority may not know of before an entry after announceAfter has applied.
	unannounced   []uint64
	announceAfter uint64
}

func (n *Node) tickUpkeep() {
	n.noteProgress()
	for id, l := range n.links {
		if l.steady++; !n.responsive(id) || l.match == 0 || l.match < n.upkeep.olderCommit {
			l.steady = 0
		}
	}
	n.upkeep.olderCommit = n.hard.GetCommit()
	n.announceVoters()
	n.shareHealth()
	if n.mayChange() {
		n.improveRoster()
	}
}

func (n *Node) noteNewVoters(before roster) {
	for _, id := range n.Voters {
		if n.votesFirmly(id) && !before.votesFirmly(id) {
			n.upkeep.unannounced, n.upkeep.announceAfter = append(slices.Clone(n.upkeep.unannounced), id), n.last
		}
	}
}

// announceVoters commits an entry after a change. A follower keeps to the old voters
// until it hears that the change is committed, which any later entry tells it.
func (n *Node) announceVoters() {
	switch {
	case n.upkeep.unannounced == nil:
	case n.Index > n.upkeep.announceAfter:
		n.upkeep.unannounced = nil
		n.publishView()
	default:
		_ = n.raft.Propose(nil) // or else at the next tick
	}
}

func (n *Node) noteProgress() {
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if l := n.links[id]; l != nil {
			l.match = progress.Match
		}
	})
}

func (n *Node) shareHealth() {
	current, commit := make(health, len(n.Members)), n.hard.GetCommit()
	for i, m := range n.Members {
		current[i] = vitals{id: m.ID, alive: n.responsive(m.ID)}
		if l := n.links[m.ID]; l != nil {
			current[i].lag = commit - min(l.match, commit)
		}
	}
	if slices.Equal(current, n.upkeep.told) {
		return
	}
	n.upkeep.health, n.upkeep.told = current, current
	n.publishView()
	for _, l := range n.links {
		l.queue(current)
	}
}

func (h health) arrive(n *Node, _ *link) {
	if !n.leading() {
		n.upkeep.health = h
		n.publishView()
	}
}

// improveRoster proposes at most one change.
func (n *Node) improveRoster() {
	spares := n.spares()
	for _, m := range n.Members {
		if current, changed := n.currentRecord(m); changed {
			n.proposeChange(change{Put: []member{current}})
			return
		}
		if !n.votes(m.ID) {
			if m.Replaced {
				n.proposeChange(change{Remove: m.ID})
				return
			}
			continue
		}
		dead := n.links[m.ID] != nil && n.links[m.ID].silent >= deadTicks
		switch {
		case m.ID == n.self.ID:
			if m.Observer && n.abdicate() {
				return
			}
		case (dead || m.Replaced || m.Observer) && len(spares) > 0:
			n.proposeChange(change{promote: spares[:1], demote: []uint64{m.ID}})
			return
		case m.Observer && n.canSpare(m.ID):
			n.proposeChange(change{demote: []uint64{m.ID}})
			return
		}
	}
	if wanted := votersFor(len(n.Voters)+len(spares)) - len(n.Voters); wanted > 0 {
		n.proposeChange(change{promote: spares[:wanted]})
	}
}

// currentRecord returns what a member says of itself now.
func (n *Node) currentRecord(m member) (current member, changed bool) {
	switch {
	case m.Replaced || !n.connected(m.ID):
		return m, false
	case m.ID == n.self.ID:
		current = n.self
	default:
		current = n.links[m.ID].peer.member
	}
	if other, taken := n.named(current.Name); taken && other.ID != m.ID {
		n.warn("a member keeps its old name", current.Address, refusal(nameInUse(other)))
		current.Name = m.Name
	}
	return current, current != m
}

// spares returns the members that are fit to vote and do not, the steadiest first.
func (n *Node) spares() (ids []uint64) {
	for _, m := range n.Members {
		if l := n.links[m.ID]; l != nil && l.steady >= steadyTicks && !n.votes(m.ID) && !m.Replaced && !l.peer.Observer {
			ids = append(ids, m.ID)
		}
	}
	slices.SortStableFunc(ids, func(a, b uint64) int { return cmp.Compare(n.links[b].steady, n.links[a].steady) })
	return ids
}

// canSpare reports whether the other voters would have a quorum among those that answer this leader.
func (n *Node) canSpare(id uint64) bool {
	n.noteProgress()
	return majority(n.votersBut(id), func(voter uint64) bool {
		return voter == n.self.ID || n.responsive(voter) && n.links[voter].match > 0
	})
}

// abdicate takes a step toward another leader, and reports whether there was one to take.
func (n *Node) abdicate() bool { return n.transferLeadership() || n.promoteSpare() }

// promoteSpare adds one voter ahead of another's leaving, and reports whether there was a spare.
func (n *Node) promoteSpare() bool {
	spares := n.spares()
	if len(spares) > 0 {
		n.proposeChange(change{promote: spares[:1]})
	}
	return len(spares) > 0
}
