package znode

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// placeFor returns the path that a new node would have.
func (m *model) placeFor(ref Ref, sequential bool, life Lifetime) (string, error) {
	if _, open := m.sessions[SessionID(life)]; life > 0 && !open {
		return "", ErrSessionExpired
	}
	dirRef, name := ByID(ref.At), ref.Path
	if ref.At == 0 {
		dirRef, name = Path(path.Dir(ref.Path)), ref.Path[strings.LastIndex(ref.Path, "/")+1:]
	}
	dir, err := m.reach(dirRef, PermCreate)
	parent := m.nodes[dir]
	if sequential {
		name += fmt.Sprintf("%010d", parent.counter)
	}
	p := path.Join(dir, name)
	return p, cmp.Or(err,
		failIf(m.shutOut(path.Join(dir, "x")), ErrNoAuth),
		failIf(ref.At != 0 && !parent.isDir(), ErrNotDirectory),
		failIf(name == "" || strings.Contains(name, "\n"), ErrBadName),
		failIf(parent.life > 0, ErrEphemeralParent),
		failIf(m.reserves(dir, name), ErrNodeExists))
}

func (m *model) create(op *Create) (Outcome, error) {
	if op.Ref == Path("/") && !op.Sequential {
		return Outcome{}, ErrNodeExists
	}
	p, err := m.placeFor(op.Ref, op.Sequential, op.Lifetime)
	if err := cmp.Or(err, failIf(m.has(p), ErrNodeExists)); err != nil {
		return Outcome{}, err
	}
	outcome := m.change(p, func(n *modelNode) {
		*n = modelNode{id: m.nextID, data: op.Data, kind: op.Kind, life: op.Lifetime, owner: op.Ownership}
		m.stampNew(n)
		if op.Kind != Undecided {
			n.chmod(op.Ownership.Mode)
			return
		}
		n.owner, n.grants = wireOwner, slices.Collect(op.ACL.Grants())
		if len(op.Data) > 0 || op.Lifetime > 0 {
			n.kind = File
		}
	})
	m.nextID++
	m.countChild(p, +1)
	m.announce(NodeCreated, p)
	outcome.Path = p
	return outcome, nil
}

func (m *model) stampNew(n *modelNode) {
	n.stat = Stat{
		Czxid: m.zxid, Mzxid: m.zxid, Pzxid: m.zxid, Ctime: m.millis, Mtime: m.millis,
		Cversion: n.stat.Cversion, NumChildren: n.stat.NumChildren,
	}
}

func (m *model) countChild(child string, delta int32) {
	m.change(path.Dir(child), func(n *modelNode) {
		n.becomeDirectory()
		n.stat.Pzxid = m.zxid
		n.stat.Cversion++
		n.stat.NumChildren += delta
		n.counter += max(delta, 0)
	})
}

func (m *model) announce(kind EventType, p string) {
	m.emit(kind, p)
	m.emit(NodeChildrenChanged, path.Dir(p))
}

func (m *model) delete(op *Delete) error {
	p := m.absolute(op.Ref)
	if builtInPath(p) {
		return ErrBuiltIn
	}
	n := m.nodes[p]
	if m.client != nil {
		dir, err := m.reach(Path(path.Dir(p)), PermDelete)
		sticky := m.nodes[dir].owner.Mode&Sticky != 0 && m.has(p) && n.owner.UID != MountingUser
		if err := cmp.Or(err, failIf(m.shutOut(p) || sticky, ErrNoAuth)); err != nil {
			return err
		}
	}
	err := cmp.Or(
		failIf(!m.has(p), ErrNoNode),
		wantVersion(op.If, n.stat.Version),
		failIf(op.Only == File && n.isDir(), ErrIsDirectory),
		failIf(op.Only == Directory && !n.isDir(), ErrNotDirectory),
		failIf(m.occupied(p), ErrNotEmpty))
	if err == nil {
		m.remove(p)
	}
	return err
}

func (m *model) remove(p string) {
	delete(m.nodes, p)
	m.countChild(p, -1)
	m.announce(NodeDeleted, p)
}

func (m *model) reap(id ID) {
	p := m.absolute(ByID(id))
	n := m.nodes[p]
	emptied := n.life == Container && n.counter > 0
	expired := n.life < 0 && n.life != Container && m.millis-n.stat.Mtime > int64(n.life)&(1<<40-1)
	if !m.occupied(p) && (emptied || expired) {
		m.remove(p)
	}
}

func (m *model) setData(op *SetData) (Outcome, error) {
	p, err := m.reach(op.Ref, PermWrite)
	if err := cmp.Or(err, failIf(op.Only != Undecided && op.Only != m.nodes[p].kind, ErrNoNode), wantVersion(op.If, m.nodes[p].stat.Version)); err != nil {
		return Outcome{}, err
	}
	m.emit(NodeDataChanged, p)
	return m.change(p, func(n *modelNode) {
		if op.Append {
			n.data = append(slices.Clone(n.data), op.Data...)
		} else {
			n.data = op.Data
		}
		if n.kind == Undecided && m.client == nil {
			n.kind = Directory
		} else if n.kind == Undecided && len(n.data) > 0 {
			n.kind = File
		}
		m.stampVersion(n)
	}), nil
}

func (m *model) stampVersion(n *modelNode) {
	n.stat.Version, n.stat.Mzxid, n.stat.Mtime = n.stat.Version+1, m.zxid, m.millis
}

func (m *model) raiseCounter(op *RaiseCounter) (Outcome, error) {
	p, err := m.reach(op.Ref, PermAdmin)
	if err != nil {
		return Outcome{}, err
	}
	return m.change(p, func(n *modelNode) {
		if skipped := op.Next - n.counter; skipped > 0 {
			n.becomeDirectory()
			n.counter, n.stat.Pzxid, n.stat.Cversion = op.Next, m.zxid, n.stat.Cversion+2*skipped
			m.emit(AttrChanged, p)
		}
	}), nil
}

func (m *model) rename(op *Rename) (Outcome, error) {
	from, err := m.reach(op.From, 0)
	to, placeErr := m.placeFor(op.To, op.Sequential, op.Lifetime)
	if err := cmp.Or(err, placeErr, m.refuseRename(op, from, to)); err != nil {
		return Outcome{}, err
	}
	switch {
	case from == to:
	case m.has(to) && !m.nodes[to].isDir():
		m.overwrite(from, to)
	default:
		m.move(from, to, op.Lifetime)
	}
	return Outcome{ID: m.nodes[to].id, Path: to, Stat: m.nodes[to].stat}, nil
}

func (m *model) refuseRename(op *Rename, from, to string) error {
	source, target := m.nodes[from], m.nodes[to]
	err := cmp.Or(wantVersion(op.IfFrom, source.stat.Version), failIf(!m.has(to) && op.IfTo != 0, ErrBadVersion))
	if m.has(to) {
		err = cmp.Or(err,
			failIf(op.NoReplace || op.Sequential || op.Lifetime != Persistent, ErrNodeExists),
			failIf(builtInPath(to), ErrBuiltIn),
			wantVersion(op.IfTo, target.stat.Version),
			failIf(target.isDir() && !source.isDir(), ErrIsDirectory),
			failIf(!target.isDir() && source.isDir(), ErrNotDirectory),
			failIf(from != to && m.occupied(to), ErrNotEmpty))
	}
	if from == to {
		return err
	}
	ephemeral := func(p string) bool { return m.nodes[p].life > 0 || m.reserves(p, "") }
	return cmp.Or(err,
		failIf(builtInPath(from), ErrBuiltIn),
		failIf(within(to, from), ErrMovesIntoItself),
		failIf(op.Lifetime > 0 && m.occupied(from), ErrEphemeralParent),
		failIf(slices.ContainsFunc(m.subtree(from, true), ephemeral), ErrMovesEphemeral))
}

func (m *model) overwrite(from, to string) {
	source := m.nodes[from]
	m.emit(NodeMoved, to)
	m.remove(from)
	m.change(to, func(n *modelNode) {
		if n.owner != source.owner || n.modeSet != source.modeSet || !slices.Equal(n.grants, source.grants) {
			n.stat.Aversion++
		}
		n.data, n.kind, n.owner, n.modeSet, n.grants = source.data, source.kind, source.owner, source.modeSet, source.grants
		m.stampVersion(n)
	})
	m.emit(NodeDataChanged, to)
	m.moveLocks(source.id, m.nodes[to].id)
}

func (m *model) move(from, to string, life Lifetime) {
	if m.has(to) {
		m.remove(to)
	}
	m.emit(NodeMoved, to)
	for _, p := range m.subtree(from, false) {
		m.announce(NodeDeleted, p)
	}
	m.change(from, func(n *modelNode) { n.life = cmp.Or(life, n.life) })
	for _, p := range m.subtree(from, true) {
		moved := to + strings.TrimPrefix(p, from)
		m.nodes[moved] = m.nodes[p]
		delete(m.nodes, p)
		m.change(moved, m.stampNew)
		m.announce(NodeCreated, moved)
	}
	m.countChild(from, -1)
	m.countChild(to, +1)
}
