package znode

import "iter"

// Diff yields the net events that lead from one tree to a later one, for a
// peer that has skipped the transactions between. All carry the later zxid.
func Diff(before, after *Tree) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		d := differ{zxid: after.zxid, yield: yield}
		d.compare("/", before.root, after.root)
		for key := range before.locks {
			d.emit(Event{Type: LockChanged, Lock: key})
		}
		for key := range after.locks {
			d.emit(Event{Type: LockChanged, Lock: key})
		}
		for id := range before.sessions {
			if after.sessions[id] == nil {
				d.emit(Event{Type: SessionEnded, Session: id})
			}
		}
		for id, s := range after.sessions {
			if old := before.sessions[id]; old == nil || old.Host != s.Host {
				d.emit(Event{Type: SessionPlaced, Session: id})
			}
		}
	}
}

type differ struct {
	zxid    Zxid
	yield   func(Event) bool
	stopped bool
}

func (d *differ) emit(e Event) {
	e.Zxid = d.zxid
	d.stopped = d.stopped || !d.yield(e)
}

func (d *differ) compare(path string, before, after *Node) {
	if before.czxid != after.czxid || before.id != after.id {
		walkUp(path, before, d.each(NodeDeleted))
		walkDown(path, after, d.each(NodeCreated))
		return
	}
	if before.mzxid != after.mzxid {
		d.each(NodeDataChanged)(path, after)
	} else if before.access != after.access || before.pzxid == after.pzxid && before.times != after.times {
		d.each(AttrChanged)(path, after)
	}
	for old := range before.Children() {
		if current := after.Child(old.name); current != nil {
			d.compare(JoinPath(path, old.name), old, current)
		} else {
			walkUp(JoinPath(path, old.name), old, d.each(NodeDeleted))
		}
	}
	if before.pzxid == after.pzxid {
		return
	}
	for current := range after.Children() {
		if before.Child(current.name) == nil {
			walkDown(JoinPath(path, current.name), current, d.each(NodeCreated))
		}
	}
	d.each(NodeChildrenChanged)(path, after)
}

func (d *differ) each(kind EventType) func(string, *Node) {
	return func(path string, n *Node) { d.emit(Event{Type: kind, Path: path, Node: n}) }
}

// walkDown visits a subtree in an order in which it could be created.
func walkDown(path string, n *Node, visit func(string, *Node)) {
	visit(path, n)
	for child := range n.Children() {
		walkDown(JoinPath(path, child.name), child, visit)
	}
}

// walkUp visits a subtree in an order in which it could be deleted.
func walkUp(path string, n *Node, visit func(string, *Node)) {
	for child := range n.Children() {
		walkUp(JoinPath(path, child.name), child, visit)
	}
	visit(path, n)
}
