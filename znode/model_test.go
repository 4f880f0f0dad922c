package znode

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// A model is the data model in its plainest form: a map by path, which a
// transaction copies whole and keeps only if it succeeds. It shares no logic
// with Tree.
type model struct {
	nodes    map[string]modelNode
	sessions map[SessionID]Session
	locks    map[LockKey]modelLock
	pulses   map[OriginID]Pulse
	reserved map[Reserve]bool
	nextID   ID
	term     uint64
	zxid     Zxid

	// The transaction under way.
	client *Client
	origin OriginID
	millis int64
	events []string
}

type modelNode struct {
	id      ID
	data    []byte
	kind    Kind
	life    Lifetime
	stat    Stat
	counter int32
	grants  []Grant
	owner   Ownership
	modeSet bool
}

func newModel() *model {
	m := &model{
		nodes: map[string]modelNode{}, sessions: map[SessionID]Session{},
		locks: map[LockKey]modelLock{}, pulses: map[OriginID]Pulse{}, reserved: map[Reserve]bool{}, nextID: 1,
	}
	for _, p := range []string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"} {
		n := modelNode{id: m.nextID, data: []byte{}, kind: Directory, owner: wireOwner, grants: []Grant{{Anyone, PermAll}}}
		switch p {
		case "/":
			n.stat.NumChildren, n.stat.Cversion = 1, -1
		case "/zookeeper":
			n.stat.NumChildren, n.stat.Cversion = 2, -2
		case "/zookeeper/config":
			n.grants = []Grant{{Anyone, PermRead}}
		}
		m.nodes[p] = n
		m.nextID++
	}
	return m
}

var wireOwner = Ownership{UID: MountingUser, GID: MountingUser}

func (m *model) run(term uint64, origin OriginID, nanos int64, txn Txn) (Result, []string) {
	if term != m.term {
		m.term, m.zxid = term, (m.zxid>>32+1)<<32
	}
	m.zxid++
	defer func() { m.pulses[origin] = Pulse{1, m.pulses[origin].Count + 1} }()

	draft := *m
	draft.nodes, draft.sessions, draft.locks = maps.Clone(m.nodes), maps.Clone(m.sessions), maps.Clone(m.locks)
	draft.reserved = maps.Clone(m.reserved)
	draft.client, draft.origin, draft.millis, draft.events = txn.Client, origin, nanos/1e6, nil
	if txn.Session != 0 {
		if err := draft.hosts(txn.Session); err != nil {
			return Result{Zxid: m.zxid, Err: err}, nil
		}
	}
	result := Result{Zxid: m.zxid}
	for i, op := range txn.Ops {
		outcome, err := draft.apply(op)
		if err != nil {
			return Result{Zxid: m.zxid, Err: err, Failed: i}, nil
		}
		result.Outcomes = append(result.Outcomes, outcome)
	}
	*m = draft
	return result, m.events
}

func (m *model) apply(op Op) (Outcome, error) {
	switch op := op.(type) {
	case *Create:
		return m.create(op)
	case *Delete:
		return Outcome{}, m.delete(op)
	case *SetData:
		return m.setData(op)
	case *Check:
		p, err := m.reach(op.Ref, PermRead)
		return Outcome{}, cmp.Or(err, wantVersion(op.If, m.nodes[p].stat.Version))
	case *Fail:
		return Outcome{}, op.Err
	case *SetACL:
		return m.setACL(op)
	case *SetAttr:
		return m.setAttr(op)
	case *Rename:
		return m.rename(op)
	case *RaiseCounter:
		return m.raiseCounter(op)
	case *Reap:
		m.reap(op.ID)
		return Outcome{}, nil
	}
	return Outcome{}, m.applyToSessions(op)
}

func (m *model) emit(kind EventType, about any) {
	m.events = append(m.events, fmt.Sprint(kind, " ", about))
}

func (m *model) change(p string, change func(*modelNode)) Outcome {
	n := m.nodes[p]
	change(&n)
	n.stat.DataLength, n.stat.EphemeralOwner = int32(len(n.data)), SessionID(max(n.life, 0))
	m.nodes[p] = n
	return Outcome{ID: n.id, Stat: n.stat}
}

// absolute turns a reference into a path, or into "" if its id is gone.
func (m *model) absolute(ref Ref) string {
	if ref.At == 0 {
		return ref.Path
	}
	for p, n := range m.nodes {
		if n.id == ref.At {
			return path.Join(p, ref.Path)
		}
	}
	return ""
}

func (m *model) has(p string) bool { return m.nodes[p].id != 0 }

// reach finds a node on which the caller has one of perms.
func (m *model) reach(ref Ref, perms Perm) (string, error) {
	p := m.absolute(ref)
	switch {
	case m.shutOut(p):
		return p, ErrNoAuth
	case !m.has(p):
		return p, ErrNoNode
	case m.client != nil && !m.nodes[p].allows(m.client, perms):
		return p, ErrNoAuth
	}
	return p, nil
}

// shutOut reports whether a directory above p is closed to the caller.
func (m *model) shutOut(p string) bool {
	for m.client != nil && len(p) > 1 {
		p = path.Dir(p)
		if n := m.nodes[p]; n.modeSet && n.isDir() && n.owner.Mode&1 == 0 {
			return true
		}
	}
	return false
}

// subtree lists p and all below it, in the order of creation or of deletion.
func (m *model) subtree(p string, parentsFirst bool) (paths []string) {
	for _, child := range slices.Sorted(maps.Keys(m.nodes)) {
		if child != "/" && path.Dir(child) == p {
			paths = append(paths, m.subtree(child, parentsFirst)...)
		}
	}
	if parentsFirst {
		return append([]string{p}, paths...)
	}
	return append(paths, p)
}

func (n modelNode) isDir() bool { return n.kind == Directory || n.kind == Undecided }

func builtInPath(p string) bool {
	return slices.Contains([]string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"}, p)
}

func within(p, dir string) bool { return strings.HasPrefix(p+"/", strings.TrimSuffix(dir, "/")+"/") }

func wantVersion(c Condition, version int32) error {
	if c == IfVersion(-1) || c == IfVersion(version) {
		return nil
	}
	return ErrBadVersion
}

func failIf(condition bool, err Error) error {
	if condition {
		return err
	}
	return nil
}
