package session

import (
	"slices"
	"strings"
	"testing"

	"znodefs/znode"
)

func TestWhichWatchesFire(t *testing.T) {
	t.Parallel()
	p := newPeer(t).start()
	const created, changed, children, deleted = "NodeCreated /a", "NodeDataChanged /a", "NodeChildrenChanged /a", "NodeDeleted /a"
	steps := []znode.Op{
		create("/a"), set("/a", ""), &znode.SetACL{Ref: znode.Path("/a"), ACL: znode.OpenACL},
		create("/a/b"), create("/ab"), remove("/ab"), remove("/a/b"), remove("/a"),
	}
	for _, c := range []struct {
		modes WatchMode
		rearm bool
		want  []string
	}{
		{WatchData, false, []string{created}},
		{WatchChildren, false, []string{children}},
		{WatchData, true, []string{created, changed, deleted}},
		{WatchChildren, true, []string{children, children, deleted}},
		{WatchPersistent, false, []string{created, changed, children, children, deleted}},
		{WatchRecursive, false, []string{created, changed, created + "/b", deleted + "/b", deleted}},
		{WatchData | WatchChildren | WatchPersistent | WatchRecursive, true,
			[]string{created, changed, created + "/b", children, deleted + "/b", children, deleted}},
	} {
		var r recorder
		for i, op := range steps {
			if i == 0 || c.rearm {
				p.Watches.Add(&r, "/a", c.modes)
			}
			p.do(op)
		}
		expect(t, "events", r.take(), c.want)
		p.Watches.RemoveAll(&r)
		expect(t, "watches left", p.Watches.Len(), 0)
	}
}

func TestOverlappingWatchesFireOnceAndAreSpent(t *testing.T) {
	t.Parallel()
	p := newPeer(t).start()
	var r recorder
	p.Watches.Add(&r, "/", WatchRecursive)
	p.Watches.Add(&r, "/a", WatchRecursive|WatchData)
	_, err := p.Do(t.Context(), znode.Atomically(create("/a"), remove("/missing")))
	expect[error](t, "the failed transaction", err, znode.ErrNoNode)
	p.do(create("/a"))
	expect(t, "events", r.take(), []string{"NodeCreated /a"})
	expect(t, "the one-shot watch", p.Watches.Has(&r, "/a", WatchData), false)

	expect(t, "removing", p.Watches.Remove(&r, "/", WatchRecursive) && p.Watches.Remove(&r, "/a", WatchRecursive), true)
	expect(t, "removing again", p.Watches.Remove(&r, "/a", WatchRecursive), false)
	p.do(set("/a", "x"))
	expect(t, "events", r.take(), nil)
}

func TestEventComesBeforeItsChangeCanBeRead(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	peers[0].do(create("/f"))
	peers[2].get("/f")
	var r recorder
	for round := range 100 {
		value := strings.Repeat("x", round)
		peers[2].Watches.Add(&r, "/f", WatchData)
		peers[round%2].do(set("/f", value))
		got, _ := peers[2].get("/f")
		expect(t, "the value", got, value)
		expect(t, "events", r.take(), []string{"NodeDataChanged /f"})
	}
}

func TestSnapshotGivesWatchersTheNetDifference(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	writer, lagging := peers[0], peers[2]
	writer.do(create("/changed"), create("/deleted"), create("/same"))
	lagging.get("/same")
	expect(t, "checkpoint", lagging.Cluster().Checkpoint(t.Context()), nil)
	lagging.stop()
	writer.do(create("/fleeting"), create("/created"), remove("/deleted"))
	writer.do(remove("/fleeting"))
	for range 50 {
		writer.do(set("/changed", strings.Repeat("x", 100_000)))
	}
	for _, p := range peers[:2] {
		expect(t, "checkpoint", p.Cluster().Checkpoint(t.Context()), nil)
		p.stop()
	}

	var r recorder
	lagging.start().Watches.Add(&r, "/", WatchRecursive)
	writer.start()
	expect(t, "caught up", lagging.has("/created"), true)
	// The log may have changes from after the snapshot.
	events := slices.Compact(slices.Sorted(slices.Values(r.take())))
	expect(t, "events", events, []string{"NodeCreated /created", "NodeDataChanged /changed", "NodeDeleted /deleted"})
}
