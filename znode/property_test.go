package znode

import (
	flags "flag"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The same cases run each time. -rapid.seed=0 draws new ones.
func init() { _ = flags.Set("rapid.seed", "1") }

// A trial runs the same transactions on the model, on a tree, and on a replica
// that is saved and loaded now and then.
type trial struct {
	model         *model
	tree, replica *driver
	saved         savedNodes
	// earlier is the state at the last reload.
	earlier      *Tree
	earlierModel model
	covered      map[string]bool
}

func TestTreeFollowsTheModel(t *testing.T) {
	covered := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		tr := &trial{model: newModel(), tree: newDriver(), replica: newDriver(), saved: savedNodes{}, covered: covered}
		tr.reload(t)
		for _, id := range []SessionID{1, 2} {
			tr.run(t, 1, Atomically(&OpenSession{Session{ID: id}}))
		}
		transact := func(op func(generator) Op) func(*rapid.T) {
			return func(t *rapid.T) {
				g := generator{t: t, m: tr.model}
				for range 4 {
					tr.run(t, oneOf[OriginID](g, 1, 1, 1, 2), g.txn(op))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"create":  transact(generator.create),
			"change":  transact(generator.nodeOp),
			"rename":  transact(generator.rename),
			"session": transact(generator.sessionOp),
			"lock":    transact(generator.lockOp),
			"mix":     transact(generator.anyOp),
			"elect":   func(*rapid.T) { tr.tree.term++; tr.replica.term++ },
			"reload":  func(t *rapid.T) { tr.checkDiff(t); tr.reload(t) },
		})
	})
	for _, op := range newOp[1:] {
		if name := fmt.Sprintf("%T", op()); !covered[name] && op().opcode() != opFail && !t.Failed() {
			t.Errorf("no %s ever succeeded", name)
		}
	}
}

func (tr *trial) run(t *rapid.T, origin OriginID, txn Txn) {
	for _, op := range txn.Ops {
		t.Logf("origin %d, client %v, session %d: %T%+v", origin, txn.Client, txn.Session, op, op)
	}
	digest := tr.tree.Digest()
	got, events := tr.tree.from(origin, txn)
	tr.replica.from(origin, txn)
	want, wantEvents := tr.model.run(tr.tree.term, origin, tr.tree.now, txn)
	expect(t, "result", got, want)
	expect(t, "events", events, wantEvents)
	if got.Err != nil {
		expect(t, "digest after a failure", tr.tree.Digest(), digest)
	}
	for i := range got.Outcomes {
		tr.covered[fmt.Sprintf("%T", txn.Ops[i])] = true
	}
	expect(t, "the replica's digest", tr.replica.Digest(), tr.tree.Digest())
	tr.model.compare(t, tr.tree.Tree)
}

func (tr *trial) reload(t *rapid.T) {
	rest := tr.saved.flush(tr.replica.Tree)
	tr.replica.Tree, tr.earlier, tr.earlierModel = tr.saved.load(t, rest), tr.saved.load(t, rest), *tr.model
	tr.model.compare(t, tr.replica.Tree)
	expect(t, "digest after loading", tr.replica.Digest(), tr.tree.Digest())
	for origin, pulse := range tr.model.pulses {
		pulse.Count--
		expect(t, "kept results", tr.replica.Results(origin, pulse), tr.tree.Results(origin, pulse))
	}
}

// checkDiff wants exactly the events that ZooKeeper's watchers would work out
// from the two stats of each node, in an order that could have happened.
func (tr *trial) checkDiff(t *rapid.T) {
	before, after := tr.earlierModel.nodes, tr.model.nodes
	want, got := map[string]int{}, map[string]int{}
	for _, p := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		old, now := before[p], after[p]
		same := old.id == now.id && old.stat.Czxid == now.stat.Czxid
		for kind, due := range map[EventType]bool{
			NodeDeleted: !same && old.id != 0, NodeCreated: !same && now.id != 0,
			NodeDataChanged: same && old.stat.Mzxid != now.stat.Mzxid, NodeChildrenChanged: same && old.stat.Pzxid != now.stat.Pzxid,
		} {
			if due {
				want[fmt.Sprint(kind, " ", p)] = 1
			}
		}
	}
	for id := range tr.earlierModel.sessions {
		if _, open := tr.model.sessions[id]; !open {
			want[fmt.Sprint(SessionEnded, " ", id)] = 1
		}
	}
	replayed := model{nodes: maps.Clone(before)}
	for e := range Diff(tr.earlier, tr.tree.Tree) {
		if e.Type.Watchable() || e.Type == SessionEnded {
			got[describe(e)]++
		}
		switch e.Type {
		case NodeCreated:
			expect(t, "room for "+e.Path, replayed.has(path.Dir(e.Path)) && !replayed.has(e.Path), true)
			replayed.nodes[e.Path] = after[e.Path]
		case NodeDeleted:
			expect(t, "nodes deleted with "+e.Path, replayed.subtree(e.Path, true), []string{e.Path})
			delete(replayed.nodes, e.Path)
		}
	}
	expect(t, "difference", got, want)
}

func (m *model) compare(t *rapid.T, tree *Tree) {
	expect(t, "nodes", tree.Len(), len(m.nodes))
	expect(t, "zxid", tree.Zxid(), m.zxid)
	size, reapable, directories := 0, 0, map[string]int{}
	for p, want := range m.nodes {
		if p != "/" && want.isDir() {
			directories[path.Dir(p)]++
		}
	}
	for p, want := range m.nodes {
		n := tree.Lookup(p)
		if n == nil || tree.Node(want.id) != n {
			t.Fatalf("%s is missing, or is not node %d", p, want.id)
		}
		expect(t, p,
			[]any{n.Path(), n.Data(), n.Kind(), n.Lifetime(), n.Stat(), n.Ownership(), slices.Collect(n.ACL().Grants()), n.NumDirectories()},
			[]any{p, want.data, want.kind, want.life, want.stat, want.shownOwner(), want.grants, directories[p]})
		if want.kind != Symlink {
			expect(t, "other's bits of "+p, n.Ownership().Mode&6, want.otherBits())
		}
		for _, client := range someClients {
			asking := model{nodes: m.nodes, client: client}
			_, err := asking.reach(Path(p), PermRead)
			expect(t, "may read "+p, client.May(PermRead, n), err == nil)
		}
		size += NodeOverhead + len(n.Name()) + len(want.data) + len(n.ACL())
		if want.life < 0 {
			reapable++
		}
	}
	expect(t, "size", tree.Size(), int64(size))
	expect(t, "containers and TTL nodes", len(tree.reapable), reapable)
	m.compareSessions(t, tree)
}

func (m *model) compareSessions(t *rapid.T, tree *Tree) {
	sessions, locks := map[SessionID]Session{}, map[LockKey][]LockRequest{}
	for s := range tree.Sessions() {
		sessions[s.ID] = s
		var paths []string
		for _, n := range tree.Ephemerals(s.ID) {
			paths = append(paths, n.Path())
		}
		expect(t, "ephemerals", paths, m.ephemerals(s.ID))
	}
	expect(t, "sessions", sessions, m.sessions)
	for key, l := range m.locks {
		locks[key] = slices.Concat(l.holders, l.waiters)
	}
	expect(t, "locks", maps.Collect(tree.LockQueues()), locks)
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func expect[T any](t failer, what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		t.Helper()
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
