package cluster

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
)

const (
	warningInterval = time.Minute
	maxWarnings     = 64 // in one interval
)

type warnings struct {
	mu    sync.Mutex
	since time.Time
	given map[string]bool
}

// warn logs a lasting trouble once in a while.
func (n *Node) warn(trouble, address string, err error) {
	w := &n.warnings
	w.mu.Lock()
	if time.Since(w.since) > warningInterval {
		w.since, w.given = time.Now(), map[string]bool{}
	}
	due := !w.given[trouble+address] && len(w.given) < maxWarnings
	if due {
		w.given[trouble+address] = true
	}
	w.mu.Unlock()
	if due {
		n.log(slog.LevelWarn, trouble, "address", address, "reason", err)
	}
}

// log never waits for the sink, which may be a full pipe.
func (n *Node) log(level slog.Level, message string, args ...any) {
	select {
	case n.logLines <- func() { n.logger.Log(n.ctx, level, message, args...) }:
	default:
	}
}

func (n *Node) writeLog() {
	for {
		select {
		case write := <-n.logLines:
			write()
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) logLeader() {
	switch v := n.view.Load(); {
	case len(n.Members) == 1 || n.election.leaving:
	case v.leader == raft.None:
		n.log(slog.LevelInfo, "no leader is within reach: waiting for a majority of the voters")
	default:
		n.log(slog.LevelInfo, "the cluster has a leader", "leader", v.leaderName, "term", v.term)
	}
}

func (n *Node) logChange(before roster) {
	for _, m := range before.Members {
		if !n.has(m.ID) {
			n.log(slog.LevelInfo, "removed a member", "name", m.Name, "address", m.Address)
		}
	}
	for _, m := range n.Members {
		if !before.has(m.ID) {
			n.log(slog.LevelInfo, "added a member", "name", m.Name, "address", m.Address)
		} else if votes := slices.Contains(n.Voters, m.ID); votes != slices.Contains(before.Voters, m.ID) {
			n.log(slog.LevelInfo, "changed a member's vote", "name", m.Name, "votes", votes)
		}
	}
}

// raftLogger sends Raft's chatter to the debug level, and marks its panics.
type raftLogger struct{ *raft.DefaultLogger }

// A brokenInvariant is Raft's finding that its state cannot be right.
type brokenInvariant string

func newRaftLogger(logger *slog.Logger) raftLogger {
	return raftLogger{&raft.DefaultLogger{Logger: slog.NewLogLogger(logger.Handler(), slog.LevelDebug)}}
}

func (raftLogger) Panic(args ...any) { panic(brokenInvariant(fmt.Sprint(args...))) }

func (raftLogger) Panicf(format string, args ...any) {
	panic(brokenInvariant(fmt.Sprintf(format, args...)))
}

// guarded turns a broken invariant into an error, so that the peer can unmount as it stops.
func (n *Node) guarded(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case brokenInvariant:
			err = damaged(n.dir, fmt.Errorf("raft: %s", cause))
		default:
			panic(cause)
		}
	}()
	return work()
}
