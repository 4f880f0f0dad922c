package cluster

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	// silentTicks of silence make a peer count as down, a leader too.
	silentTicks = secondTicks
	// Raft's own timer starts an election only after silentTicks and up to as
	// many again. A voter that knows there is no leader stands sooner, in order
	// of rank, which is harmless if it is wrong: the others refuse its pre-vote.
	firstStand = 3 * time.Millisecond
	rankStep   = 60 * time.Millisecond
	patience   = 300 * time.Millisecond // for one election; it doubles up to eightfold

	handOverTimeout = time.Second
)

type election struct {
	leader, term uint64 // the reachable leader with a quorum, or zero
	lastLeader   uint64
	ledTerm      uint64 // the last term that this peer has led
	adriftTerm   uint64 // a term whose leader has said that it lacks a quorum
	standAt      time.Time
	attempts     int
	leaving      bool
}

func (n *Node) leading() bool { return n.soft.RaftState == raft.StateLeader }

// noteLeader draws the consequences of any change in Raft's state or in the links.
func (n *Node) noteLeader() {
	e, term := &n.election, n.hard.GetTerm()
	if n.leading() && e.ledTerm != term {
		e.ledTerm = term
		n.takeOffice()
	}
	leader := n.soft.Lead
	if leader != raft.None {
		e.standAt, e.attempts, e.lastLeader = time.Time{}, 0, leader
	}
	if n.leading() && !n.quorum(n.responsive) || !n.leading() && (!n.connected(leader) || e.adriftTerm == term) {
		leader = raft.None
	}
	previous := *e
	e.leader, e.term = leader, term
	changed := leader != previous.leader || leader != raft.None && term != previous.term
	if changed {
		n.restartReads()
	}
	n.publishView()
	if !changed {
		return
	}
	if leader == n.self.ID || previous.leader == n.self.ID {
		for _, l := range n.links {
			n.tellStanding(l)
		}
	}
	n.logLeader()
	n.machine.LeaderChanged()
}

func (n *Node) takeOffice() {
	for _, l := range n.links {
		l.silent, l.steady, l.match, l.released, l.awaited = 0, 0, 0, 0, n.last
	}
	n.upkeep = upkeep{}
	n.assumeLeases()
}

// tellStanding lets a follower fail as promptly as its leader when the quorum goes.
func (n *Node) tellStanding(l *link) {
	if n.election.ledTerm == n.hard.GetTerm() {
		l.queue(standing{term: n.election.ledTerm, quorum: n.election.leader == n.self.ID})
	}
}

func (s standing) arrive(n *Node, _ *link) {
	if !s.quorum {
		n.election.adriftTerm = max(n.election.adriftTerm, s.term)
	} else if n.election.adriftTerm == s.term {
		n.election.adriftTerm = 0
	}
	n.noteLeader()
}

func (n *Node) tickElection() {
	if lead := n.soft.Lead; lead != raft.None && !n.responsive(lead) {
		_ = n.raft.ForgetLeader()
	}
	if n.leading() && n.quorum(n.responsive) != (n.election.leader != raft.None) {
		n.noteLeader()
	}
}

// campaignIfDue reports whether Raft has new work as a result.
func (n *Node) campaignIfDue() bool {
	e := &n.election
	if n.soft.Lead != raft.None || e.leaving || !n.votes(n.self.ID) || !n.quorum(n.connected) {
		return false
	}
	now := time.Now()
	if e.standAt.IsZero() {
		e.standAt = now.Add(firstStand + n.rankDelay())
	}
	alone := n.quorum(func(id uint64) bool { return id == n.self.ID })
	if now.Before(e.standAt) && !alone {
		n.wakeAt(e.standAt, now)
		return false
	}
	n.yieldToCandidate()
	e.attempts++
	_ = n.raft.Campaign()
	return n.raft.HasReady()
}

func (n *Node) rankDelay() (delay time.Duration) {
	for _, id := range n.Voters {
		if id < n.self.ID && n.connected(id) && id != n.election.lastLeader {
			delay += rankStep
		}
	}
	return delay
}

// yieldToCandidate gives an election that is under way the time to finish.
func (n *Node) yieldToCandidate() {
	if n.soft.Lead == raft.None {
		n.election.standAt = time.Now().Add(patience<<min(max(n.election.attempts-1, 0), 3) + n.rankDelay())
	}
}

// noteVote watches this peer's answers to candidates.
func (n *Node) noteVote(answer *raftpb.Message) {
	e := &n.election
	switch {
	case !answer.GetReject():
		n.yieldToCandidate()
	case e.attempts == 0 && !e.standAt.IsZero(): // one of better rank is unfit, so move up
		e.standAt = e.standAt.Add(-rankStep)
	}
}

// handOver passes on the leadership, if there is another voter to take it.
func (n *Node) handOver() {
	if _, self := n.Leader(); !self {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, handOverTimeout)
	defer cancel()
	for {
		done, err := ask(ctx, n, func() bool {
			n.election.leaving = true
			if n.leading() {
				return !n.transferLeadership()
			}
			return n.election.leader != raft.None
		})
		if done || err != nil || !sleep(ctx, time.Millisecond) {
			return
		}
	}
}

// transferLeadership reports whether there is a successor.
func (n *Node) transferLeadership() bool {
	if n.raft.BasicStatus().LeadTransferee != raft.None {
		return true
	}
	n.noteProgress()
	var best *link
	for _, id := range n.Voters {
		if l := n.links[id]; l != nil && n.responsive(id) && !l.peer.Observer && (best == nil || l.match > best.match) {
			best = l
		}
	}
	if best != nil {
		n.raft.TransferLeader(best.id)
	}
	return best != nil
}

// sleep reports whether ctx lasted.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
