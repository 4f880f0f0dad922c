package session

import (
	"context"
	"sync/atomic"
	"time"

	"znodefs/znode"
)

const (
	choreEvery = 100 * time.Millisecond
	// A peer without a leader counts as connected for this long.
	electionGrace = time.Second
	// maxReaps bounds the nodes that one sweep removes.
	maxReaps = 10_000
)

// chores are all that a peer does by the clock. Time reaches the tree only
// through the transactions that they propose.
type chores struct {
	*Peer
	last          time.Time
	leaderChanges uint64
	leaderSeen    time.Time
	heard         map[znode.OriginID]heard
	nextSweep     time.Time
	removing      atomic.Bool
}

// heard is the last pulse of a peer that the leader has seen, and since when.
type heard struct {
	pulse znode.Pulse
	since time.Time
}

func (p *Peer) prompt() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Peer) doChores(ctx context.Context) {
	c := chores{Peer: p, last: time.Now(), heard: map[znode.OriginID]heard{}}
	ticker := time.NewTicker(choreEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.wake:
		case <-ctx.Done():
			return
		}
		c.round(time.Now())
	}
}

func (c *chores) round(now time.Time) {
	known, leading := c.node.Leader()
	changes, passed := c.Peer.leaderChanges.Load(), now.Sub(c.last)
	// Nobody is to blame for the time in which there was no leader, or in which
	// this process stood still: everyone gets a full timeout again.
	restart := !known || changes != c.leaderChanges || passed > 20*choreEvery
	c.last, c.leaderChanges = now, changes
	if known {
		c.leaderSeen = now
		c.writes.resendIfStalled()
	}
	select {
	case <-c.ready:
	default:
		return
	}
	c.setConnected(now.Sub(c.leaderSeen) < electionGrace)
	c.keepHosted(passed, restart)
	if restart {
		clear(c.heard)
	}
	if leading && !c.removing.Load() {
		c.remove(append(c.silentSessions(now), c.dueNodes(now)...))
	}
}

// remove submits the leader's removals; the next ones wait until they are done.
func (c *chores) remove(removals []Write) {
	if len(removals) > 0 {
		c.removing.Store(true)
		removals[len(removals)-1].Done = func(znode.Result) { c.removing.Store(false) }
		c.Submit(removals...)
	}
}

func (c *chores) keepHosted(passed time.Duration, restart bool) {
	idle, shortest := c.hosted.age(passed, restart)
	for _, id := range idle {
		c.Submit(Write{Txn: znode.Txn{Session: id, Ops: []znode.Op{&znode.CloseSession{ID: id}}}})
	}
	confirmed, busy := c.writes.lastConfirmed()
	if shortest > 0 && !busy && confirmed.elapsed() > keepaliveEvery(shortest)-choreEvery {
		c.Submit(Write{})
	}
}

// silentSessions expires the sessions of peers that have not been heard from. A
// peer may have been healthy for a keepalive period longer, so that is added.
func (c *chores) silentSessions(now time.Time) (expiries []Write) {
	c.Read(func(tree *znode.Tree) {
		for s := range tree.Sessions() {
			h, known := c.heard[s.Host]
			if pulse := tree.Pulse(s.Host); !known || pulse != h.pulse {
				c.heard[s.Host] = heard{pulse, now}
			} else if s.Host != c.origin && now.Sub(h.since) > s.Timeout+keepaliveEvery(s.Timeout) {
				expiry := &znode.ExpireSession{ID: s.ID, Host: s.Host, Heard: pulse}
				expiries = append(expiries, Write{Txn: znode.Atomically(expiry)})
			}
		}
	})
	if len(expiries) > 0 {
		c.log.Warn("expiring the sessions of a silent peer", "sessions", len(expiries))
	}
	return expiries
}

// dueNodes reaps container and TTL nodes. With very many it looks less often.
func (c *chores) dueNodes(now time.Time) (reaps []Write) {
	if now.Before(c.nextSweep) {
		return nil
	}
	c.Read(func(tree *znode.Tree) {
		started := time.Now()
		for n := range tree.Reapable(now) {
			if len(reaps) < maxReaps {
				reaps = append(reaps, Write{Txn: znode.Atomically(&znode.Reap{ID: n.ID()})})
			}
		}
		c.nextSweep = now.Add(min(100*time.Since(started), 5*time.Second))
	})
	return reaps
}
