package znode

import "time"

// Delete removes a childless node.
type Delete struct {
	Ref
	If Condition
	// Only restricts it to directories (Directory) or to all else (File), as
	// rmdir and unlink are.
	Only Kind
}

func (op *Delete) apply(tx *transaction) (Outcome, error) {
	n, err := op.find(tx)
	if err != nil {
		return Outcome{}, err
	}
	if err := op.If.Check(n.version); err != nil {
		return Outcome{}, err
	}
	if op.Only != Undecided {
		if err := checkSameSort(op.Only, n.kind); err != nil {
			return Outcome{}, err
		}
	}
	if tx.occupied(n) {
		return Outcome{}, ErrNotEmpty
	}
	tx.delete(op.pathOf(n), n, Plainly)
	return Outcome{}, nil
}

func (op *Delete) find(tx *transaction) (*Node, error) {
	// ZooKeeper refuses its built-in nodes ahead of any other check.
	n, _ := tx.Find(op.Ref, nil, 0)
	if n != nil && n.builtIn() {
		return nil, ErrBuiltIn
	}
	if tx.client != nil {
		parent, _, err := tx.parentOf(op.Ref, PermDelete)
		if err != nil {
			return nil, err
		}
		if n != nil && parent.protects(n) {
			return nil, ErrNoAuth
		}
	}
	if n == nil {
		return nil, ErrNoNode
	}
	return n, nil
}

// checkSameSort refuses a directory where a file is wanted, and the reverse.
func checkSameSort(wanted, found Kind) error {
	switch {
	case wanted.IsDir() == found.IsDir():
		return nil
	case found.IsDir():
		return ErrIsDirectory
	}
	return ErrNotDirectory
}

func (tx *transaction) delete(path string, n *Node, cause Cause) {
	tx.unlink(n)
	tx.announce(NodeDeleted, cause, path, n)
}

func (t *Tree) due(n *Node, now time.Time) bool {
	if t.occupied(n) {
		return false
	}
	if ttl := n.life.TTLMillis(); ttl > 0 {
		return now.UnixMilli()-n.mtime > ttl
	}
	return n.life == Container && n.creations > 0
}

// Reap removes a container or TTL node, if it is still due.
type Reap struct{ ID ID }

func (op *Reap) apply(tx *transaction) (Outcome, error) {
	if n := tx.reapable[op.ID]; n != nil && tx.due(n, time.Unix(0, tx.now)) {
		tx.delete(n.Path(), n, Plainly)
	}
	return Outcome{}, nil
}
