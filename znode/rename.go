package znode

// Rename moves a subtree. To watchers, and in its stat, each node is deleted
// and made anew. Over a file or symlink it is a change of that node's data.
type Rename struct {
	From, To     Ref
	IfFrom, IfTo Condition
	NoReplace    bool
	// Sequential and Lifetime are as in Create, and imply NoReplace.
	Sequential bool
	Lifetime   Lifetime
}

func (op *Rename) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.From, nil, 0)
	if err != nil {
		return Outcome{}, err
	}
	to, err := tx.place(op.To, op.Sequential, op.Lifetime)
	if err != nil {
		return Outcome{}, err
	}
	from := n.Path()
	if err := op.check(tx, n, from, to); err != nil {
		return Outcome{}, err
	}
	switch target := to.occupant; {
	case target == n:
	case target != nil && !target.kind.IsDir():
		tx.replaceContent(target, to.path, n, from)
		n = target
	default:
		tx.move(n, from, to, op.Lifetime)
	}
	return Outcome{ID: n.id, Path: to.path, Stat: n.Stat()}, nil
}

func (op *Rename) check(tx *transaction, n *Node, from string, to place) error {
	if err := op.IfFrom.Check(n.version); err != nil {
		return err
	}
	if err := op.checkTarget(tx, n, to.occupant); err != nil || to.occupant == n {
		return err
	}
	switch {
	case n.builtIn():
		return ErrBuiltIn
	case to.parent.Within(n):
		return ErrMovesIntoItself
	case op.Lifetime.Owner() != 0 && tx.occupied(n):
		return ErrEphemeralParent
	}
	var err error
	walkDown(from, n, func(path string, moved *Node) {
		if moved.life.Owner() != 0 || len(tx.reserved[moved.id]) > 0 {
			err = ErrMovesEphemeral
		} else if len(path)-len(from)+len(to.path) > MaxPath && err == nil {
			err = ErrNameTooLong
		}
	})
	if err == nil && to.occupant == nil {
		err = tx.reserve(int64(len(to.name) - len(n.name)))
	}
	return err
}

func (op *Rename) checkTarget(tx *transaction, n, target *Node) error {
	switch {
	case target == nil && op.IfTo != 0:
		return ErrBadVersion
	case target == nil:
		return nil
	case op.NoReplace || op.Sequential || op.Lifetime != Persistent:
		return ErrNodeExists
	case target.builtIn():
		return ErrBuiltIn
	}
	if err := op.IfTo.Check(target.version); err != nil {
		return err
	}
	if err := checkSameSort(n.kind, target.kind); err != nil {
		return err
	}
	if target != n && tx.occupied(target) {
		return ErrNotEmpty
	}
	return nil
}

func (tx *transaction) replaceContent(target *Node, targetPath string, source *Node, sourcePath string) {
	tx.emit(Event{Type: NodeMoved, Path: targetPath, Node: target, From: source})
	tx.delete(sourcePath, source, ByRename)
	tx.edit(target, func() {
		if target.access != source.access {
			target.aversion++
		}
		target.data, target.kind, target.access = source.data, source.kind, source.access
		target.times.Accessed, target.times.Modified = source.times.Accessed, source.times.Modified
		tx.stampVersion(target)
	})
	tx.emit(Event{Type: NodeDataChanged, Cause: ByRename, Path: targetPath, Node: target})
	tx.handOverLocks(source.id, target.id)
}

func (tx *transaction) move(n *Node, from string, to place, life Lifetime) {
	if to.occupant != nil {
		tx.delete(to.path, to.occupant, Plainly)
	}
	old := n.ghost(n.parent)
	tx.emit(Event{Type: NodeMoved, Path: to.path, Node: n, From: old})
	walkUp(from, old, func(path string, gone *Node) { tx.announce(NodeDeleted, ByRename, path, gone) })

	tx.unlink(n)
	n.parent, n.name = to.parent, to.name
	if life != Persistent {
		n.life = life
	}
	tx.onFailure(func() { n.parent, n.name, n.life = old.parent, old.name, old.life })
	tx.link(n)

	walkDown(to.path, n, func(path string, moved *Node) {
		tx.edit(moved, func() { tx.stampCreation(moved) })
		tx.announce(NodeCreated, ByRename, path, moved)
	})
}

// ghost copies a subtree where it stands, for the events about its old place.
func (n *Node) ghost(parent *Node) *Node {
	ghost := *n
	ghost.parent, ghost.children = parent, nil
	for child := range n.Children() {
		ghost.addChild(child.ghost(&ghost))
	}
	return &ghost
}
