package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// takeoverTicks of silence let a newcomer at another address have a member's name.
	takeoverTicks = 5 * secondTicks
	leadTimeout   = time.Second
	leadPause     = 2 * time.Millisecond
	removePause   = 50 * time.Millisecond

	errNotLeading later = "the leader has changed"
	errUnderWay   later = "the change of membership is under way"
)

// lead repeats a step of a membership change on the leader, while it is under way.
func (n *Node) lead(step func() error) error {
	ctx, cancel := context.WithTimeout(n.ctx, leadTimeout)
	defer cancel()
	for {
		verdict, err := ask(ctx, n, func() error {
			if n.election.leader != n.self.ID {
				return errNotLeading
			}
			if !n.mayChange() {
				return errUnderWay
			}
			return step()
		})
		if err == nil && !errors.Is(verdict, errUnderWay) {
			return verdict
		}
		if !sleep(ctx, leadPause) {
			return errUnderWay
		}
	}
}

// admit adds a newcomer as an observer, in the place of a dead member with its name or address.
func (n *Node) admit(newcomer member) error {
	if n.removed(newcomer.ID) {
		return ErrRemoved
	}
	if n.has(newcomer.ID) {
		return nil
	}
	if len(n.Members) >= maxMembers {
		return refusal(fmt.Sprintf("the cluster is full, with %d members", maxMembers))
	}
	n.noteProgress()
	c := change{Put: []member{newcomer}}
	for _, m := range n.Members {
		if m.Replaced || m.Name != newcomer.Name && m.Address != newcomer.Address {
			continue
		}
		if err := n.checkGone(m, newcomer); err != nil {
			return err
		}
		m.Replaced = true
		c.Put = append(c.Put, m)
	}
	n.proposeChange(c)
	return errUnderWay
}

func (n *Node) checkGone(old, newcomer member) error {
	l := n.links[old.ID]
	clash := nameInUse(old)
	if old.Address == newcomer.Address {
		clash = fmt.Sprintf("the address %s is in use by the member %q", old.Address, old.Name)
	}
	switch {
	case old.ID == n.self.ID:
		return refusal(clash)
	case l.conn == nil && old.Address == newcomer.Address, l.silent >= takeoverTicks:
		return nil
	case l.conn != nil && l.silent <= 1 && l.match > 0:
		return refusal(clash)
	}
	return later(clash + ", which is not yet seen dead")
}

func nameInUse(by member) string {
	return fmt.Sprintf("the name %q is in use by the peer at %s", by.Name, by.Address)
}

// dismiss takes a step toward a member's removal.
func (n *Node) dismiss(id uint64) error {
	m, present := n.member(id)
	switch {
	case !present:
		return nil
	case id == n.self.ID && len(n.Voters) == 1:
		if _, heir := n.find(n.couldVote); !heir {
			return refusal(fmt.Sprintf("%q is the only member that can vote", m.Name))
		}
		n.abdicate()
	case n.votes(id) && !n.canSpare(id):
		// A new leader has yet to hear from some that are alive.
		if !n.promoteSpare() && !majority(n.votersBut(id), n.responsive) {
			return refusal(fmt.Sprintf("without %q too few voters are alive for a quorum: remove the dead ones first", m.Name))
		}
	case id == n.self.ID:
		n.abdicate()
	default:
		n.proposeChange(change{Remove: id})
	}
	return errUnderWay
}

func (n *Node) couldVote(m member) bool {
	return m.ID != n.self.ID && !m.Observer && !m.Replaced && n.responsive(m.ID)
}

// Remove takes a member out of the cluster, unless that would cost the quorum.
// A member that is running stops with ErrRemoved, this one too.
func (n *Node) Remove(ctx context.Context, name string) error {
	if err := n.Barrier(ctx); err != nil {
		return fmt.Errorf("no quorum: %w", err)
	}
	target, ok := n.view.Load().named(name)
	if !ok {
		return fmt.Errorf("no member is named %q", name)
	}
	for {
		err := n.askToRemove(ctx, target.ID)
		if err == nil && n.Barrier(ctx) == nil { // so that Status shows it
			return nil
		}
		switch {
		case err == nil, target.ID == n.self.ID && (errors.Is(err, ErrRemoved) || errors.Is(n.Err(), ErrRemoved)):
			return nil
		case isRefusal(err):
			return err
		case n.ctx.Err() != nil:
			return context.Cause(n.ctx)
		case !sleep(ctx, removePause):
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

func (n *Node) askToRemove(ctx context.Context, id uint64) error {
	switch v := n.view.Load(); v.leader {
	case 0:
		return later("no quorum")
	case n.self.ID:
		return n.lead(func() error { return n.dismiss(id) })
	default:
		_, err := n.request(ctx, v.leaderAddress, greeting{Purpose: toRemove, Target: id})
		return err
	}
}
