package znode

import (
	"fmt"
	"math"
	"strings"
	"unique"
)

// Create makes a node.
type Create struct {
	Ref
	Data []byte
	// Sequential adds ten digits from the parent's counter to the name.
	Sequential bool
	Lifetime   Lifetime
	// Kind is Undecided for a ZooKeeper client's node, which has ACL. Any
	// other is a mount's, and has Ownership.
	Kind      Kind
	ACL       ACL
	Ownership Ownership
}

func (op *Create) apply(tx *transaction) (Outcome, error) {
	if op.Ref == Path("/") && !op.Sequential {
		return Outcome{}, ErrNodeExists
	}
	place, err := tx.place(op.Ref, op.Sequential, op.Lifetime)
	switch {
	case err != nil:
		return Outcome{}, err
	case place.occupant != nil:
		return Outcome{}, ErrNodeExists
	case len(op.Data) > MaxData:
		return Outcome{}, ErrDataTooLarge
	}
	n := &Node{
		id: tx.nextID, parent: place.parent, name: place.name,
		data: op.Data, life: op.Lifetime, kind: op.Kind,
		times: Times{tx.now, tx.now, tx.now},
	}
	tx.stampCreation(n)
	if op.Kind == Undecided {
		n.access = wireAccess(op.ACL)
		if len(op.Data) > 0 || op.Lifetime.Owner() != 0 {
			n.kind = File
		}
	} else {
		n.access = unique.Make(access{Ownership: op.Ownership}.withMode(op.Ownership.Mode, op.Kind))
	}
	if err := tx.reserve(n.size()); err != nil {
		return Outcome{}, err
	}
	tx.nextID++
	tx.link(n)
	tx.announce(NodeCreated, Plainly, place.path, n)
	return Outcome{ID: n.id, Path: place.path, Stat: n.Stat()}, nil
}

// A place is where a node is about to go.
type place struct {
	parent     *Node
	name, path string
	occupant   *Node
}

// place checks that a node can have the name ref, in ZooKeeper's order.
func (tx *transaction) place(ref Ref, sequential bool, life Lifetime) (p place, err error) {
	if owner := life.Owner(); owner != 0 && tx.sessions[owner] == nil {
		return p, ErrSessionExpired
	}
	if p.parent, p.name, err = tx.parentOf(ref, PermCreate); err != nil {
		return p, err
	}
	if sequential {
		if p.parent.creations == math.MaxInt32 {
			return p, ErrCounterExhausted
		}
		p.name = fmt.Sprintf("%s%010d", p.name, p.parent.creations)
	}
	p.path = ref.Path
	if ref.At != 0 || sequential {
		p.path = JoinPath(p.parent.Path(), p.name)
	}
	if err := CheckName(p.name); err != nil {
		return p, err
	}
	// The name alone must not keep the whole path alive.
	p.name, p.occupant = strings.Clone(p.name), p.parent.Child(p.name)
	switch {
	case strings.HasPrefix(ref.Path, "//"): // the one empty element that still finds a parent
		return p, ErrBadName
	case len(p.path) > MaxPath:
		return p, ErrNameTooLong
	case p.parent.life.Owner() != 0:
		return p, ErrEphemeralParent
	case tx.Reserved(p.parent.id, p.name):
		return p, ErrNodeExists
	}
	return p, nil
}

// parentOf finds the directory in which ref is to be created or deleted.
func (tx *transaction) parentOf(ref Ref, perm Perm) (parent *Node, name string, err error) {
	dir, name := ref.split()
	switch parent, err = tx.Find(dir, tx.client, perm); {
	case err != nil:
		return nil, "", err
	case tx.client != nil && parent.Closed():
		return nil, "", ErrNoAuth
	case ref.At != 0 && !parent.kind.IsDir():
		return nil, "", ErrNotDirectory
	}
	return parent, name, nil
}

// stampCreation gives n the stat of a node that this transaction made.
func (tx *transaction) stampCreation(n *Node) {
	n.czxid, n.mzxid, n.pzxid = tx.zxid, tx.zxid, tx.zxid
	n.ctime, n.mtime = tx.nowMillis(), tx.nowMillis()
	n.version, n.aversion = 0, 0
}

func (tx *transaction) childrenChanged(parent *Node, created int32) {
	tx.edit(parent, func() {
		if !parent.kind.IsDir() {
			parent.access = unique.Make(parent.access.Value().asDirectory())
		}
		parent.kind, parent.pzxid, parent.times.Modified = Directory, tx.zxid, tx.now
		parent.creations += min(created, math.MaxInt32-parent.creations)
	})
}

// announce emits the creation or deletion of a node, then its parent's event.
func (tx *transaction) announce(kind EventType, cause Cause, path string, n *Node) {
	tx.emit(Event{Type: kind, Cause: cause, Path: path, Node: n})
	tx.emit(Event{Type: NodeChildrenChanged, Cause: cause, Path: ParentPath(path), Node: n.parent})
}

// RaiseCounter makes sure that a node's next sequential child is numbered Next
// or higher, for a copy of another tree.
type RaiseCounter struct {
	Ref
	Next int32
}

func (op *RaiseCounter) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.Ref, tx.client, PermAdmin)
	if err != nil {
		return Outcome{}, err
	}
	if op.Next > n.creations {
		tx.childrenChanged(n, op.Next-n.creations)
		tx.emit(Event{Type: AttrChanged, Path: op.pathOf(n), Node: n})
	}
	return outcomeOf(n), nil
}
