package znode

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"
)

var (
	alice  = Identity{"digest", "alice:hash"}
	office = Identity{"ip", "10.1.0.0/16"}

	someClients = []*Client{{}, {[]Identity{alice}}, {[]Identity{{"ip", "10.1.2.3"}}}, {[]Identity{{"ip", "10.2.2.3"}}}}
	someACLs    = []ACL{
		OpenACL, OpenACL, OpenACL,
		mustACL(Grant{alice, PermAll}),
		mustACL(Grant{Anyone, PermRead}, Grant{alice, PermAll}),
		mustACL(Grant{office, PermAll &^ PermDelete}, Grant{Anyone, PermRead | PermCreate}),
		mustACL(Grant{Anyone, PermWrite | PermCreate}, Grant{Anyone, PermDelete | PermAdmin}),
	}
)

func mustACL(grants ...Grant) ACL {
	acl, err := MakeACL(grants...)
	if err != nil {
		panic(err)
	}
	return acl
}

// A generator draws operations that mostly fit the model's present state, from
// so few names that they collide.
type generator struct {
	t    *rapid.T
	m    *model
	wire bool
}

func oneOf[T any](g generator, choices ...T) T { return rapid.SampledFrom(choices).Draw(g.t, "") }

func (g generator) rarely() bool { return oneOf(g, false, false, false, false, false, true) }

func (g generator) txn(op func(generator) Op) (txn Txn) {
	if g.wire = oneOf(g, false, false, true); g.wire {
		txn.Client = oneOf(g, someClients...)
	}
	if g.rarely() {
		txn.Session = g.session()
	}
	for range oneOf(g, 1, 1, 1, 2, 3, 5) {
		txn.Ops = append(txn.Ops, op(g))
	}
	if g.rarely() {
		txn.Ops = append(txn.Ops, &Fail{ErrUnimplemented})
	}
	return txn
}

func (g generator) anyOp() Op {
	return oneOf(g, generator.create, generator.nodeOp, generator.rename, generator.sessionOp, generator.lockOp)(g)
}

func (g generator) existing() string {
	paths := slices.Sorted(maps.Keys(g.m.nodes))
	if !g.rarely() {
		paths = slices.DeleteFunc(paths, func(p string) bool { return within(p, "/zookeeper") })
	}
	return oneOf(g, paths...)
}

func (g generator) id() ID { return g.m.nodes[g.existing()].id }

func (g generator) child() Ref {
	dir, name := oneOf(g, g.existing(), "/"), oneOf(g, "a", "b", "a-b")
	if g.rarely() {
		name = oneOf(g, "0000000002", "bad\n", "missing/a")
	}
	if g.wire || name == "missing/a" || g.rarely() {
		return Path(path.Join(dir, name))
	}
	return In(g.m.nodes[dir].id, name)
}

// newName may also lack the name, which a sequence number can make up for.
func (g generator) newName() Ref {
	if g.rarely() {
		return Path(JoinPath(g.existing(), ""))
	}
	return g.child()
}

func (g generator) node() Ref {
	switch {
	case g.rarely():
		return g.child()
	case g.wire || g.rarely():
		return Path(g.existing())
	}
	return ByID(oneOf(g, g.id(), g.id(), max(g.m.nextID-1, 1)))
}

func (g generator) data() []byte { return oneOf(g, []byte("x"), []byte("\x00yz"), nil, []byte{}) }

func (g generator) condition() Condition { return IfVersion(oneOf[int32](g, -1, -1, -1, -1, 0, 1)) }

func (g generator) session() SessionID { return oneOf[SessionID](g, 1, 2, 3) }

func (g generator) lifetime() Lifetime {
	ttl, _ := TTL(3)
	return oneOf(g, Persistent, Persistent, Persistent, Persistent, Ephemeral(g.session()), Container, ttl)
}

func (g generator) ownership() Ownership {
	mode := oneOf(g, 0o777, 0o755, 0o666, 0o700, 0o1777, Mode(rapid.IntRange(0, 0o7777).Draw(g.t, "")))
	return Ownership{UID: oneOf[uint32](g, 0, 1000), GID: oneOf[uint32](g, 0, 100), Mode: mode}
}

func (g generator) create() Op {
	op := &Create{Ref: g.newName(), Data: g.data(), Sequential: g.rarely(), Lifetime: g.lifetime()}
	if g.wire {
		op.ACL = oneOf(g, someACLs...)
	} else {
		op.Kind, op.Ownership = oneOf(g, Directory, File, File, Symlink), g.ownership()
	}
	return op
}

func (g generator) nodeOp() Op {
	switch rapid.IntRange(0, 8).Draw(g.t, "") {
	case 0, 1:
		return &SetData{Ref: g.node(), Data: g.data(), If: g.condition(), Append: oneOf(g, false, true), Only: oneOf(g, Undecided, Undecided, File)}
	case 2, 3:
		return &Delete{Ref: g.node(), If: g.condition(), Only: oneOf(g, Undecided, Undecided, Directory, File)}
	case 4:
		return &SetACL{Ref: g.node(), ACL: oneOf(g, someACLs...), If: g.condition()}
	case 5:
		set := Attrs(rapid.IntRange(1, 31).Draw(g.t, ""))
		return &SetAttr{g.node(), AttrChange{Set: set, Ownership: g.ownership(), Accessed: 5, Modified: 6}}
	case 6:
		return &Reap{g.id()}
	case 7:
		return &Check{g.node(), g.condition()}
	}
	return &RaiseCounter{g.node(), oneOf[int32](g, 0, 2, 7)}
}

func (g generator) rename() Op {
	if g.wire {
		return g.nodeOp()
	}
	op := &Rename{From: g.node(), To: g.child()}
	if p := g.existing(); p != "/" && oneOf(g, true, false) {
		op.To = Path(p)
	}
	if g.rarely() {
		op.IfFrom, op.IfTo, op.NoReplace = g.condition(), g.condition(), g.rarely()
	}
	if g.rarely() {
		op.Sequential, op.Lifetime = g.rarely(), g.lifetime()
	}
	return op
}

func (g generator) sessionOp() Op {
	password := oneOf(g, []byte("one"), []byte("two"), nil)
	switch rapid.IntRange(0, 7).Draw(g.t, "") {
	case 6, 7:
		r := Reserve{Dir: oneOf(g, RootID, g.id()), Name: oneOf(g, "a", "b"), Session: g.session()}
		byText := func(a, b Reserve) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
		if held := slices.SortedFunc(maps.Keys(g.m.reserved), byText); len(held) > 0 && oneOf(g, true, false) {
			r = oneOf(g, held...)
		}
		if g.m.reserved[r] != g.rarely() {
			return (*Unreserve)(&r)
		}
		return &r
	case 3:
		return &ResumeSession{ID: g.session(), Password: password, Timeout: 2 * time.Second}
	case 4:
		return &CloseSession{g.session()}
	case 5:
		host := oneOf[OriginID](g, 1, 2)
		return &ExpireSession{ID: g.session(), Host: host, Heard: oneOf(g, g.m.pulses[host], Pulse{1, 1})}
	}
	return &OpenSession{Session{
		ID: g.session(), Timeout: time.Second, Password: password, Owners: g.data(), Holder: Holder{"host", 7, "sh"},
	}}
}

func (g generator) lockOp() Op {
	key := LockKey{oneOf(g, firstFreeID, firstFreeID, g.id()), oneOf(g, Flock, Flock, Flock, Fcntl)}
	who := Locker{g.session(), oneOf[uint64](g, 1, 2)}
	if holders := g.m.locks[key].holders; len(holders) > 0 && g.rarely() {
		who = oneOf(g, holders...).Locker
	}
	switch rapid.IntRange(0, 5).Draw(g.t, "") {
	case 4:
		return &Unlock{Key: key, Locker: who, OnlyWait: g.rarely()}
	case 5:
		return &CheckLock{Key: key, Locker: who}
	}
	return &Lock{Key: key, Locker: who, Shared: oneOf(g, true, false), Wait: !g.rarely()}
}
