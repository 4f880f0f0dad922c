package znode

import "unique"

// SetData replaces a node's data, or adds to its end. Either is one version.
type SetData struct {
	Ref
	Data   []byte
	If     Condition
	Append bool
	// Only, unless Undecided, is the kind that the node must still have.
	Only Kind
}

func (op *SetData) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.Ref, tx.client, PermWrite)
	if err != nil {
		return Outcome{}, err
	}
	if op.Only != Undecided && op.Only != n.kind {
		return Outcome{}, ErrNoNode
	}
	if err := op.If.Check(n.version); err != nil {
		return Outcome{}, err
	}
	length, cause := len(op.Data), Plainly
	if op.Append {
		length, cause = length+len(n.data), ByAppend
	}
	if length > MaxData {
		return Outcome{}, ErrDataTooLarge
	}
	if err := tx.reserve(int64(length - len(n.data))); err != nil {
		return Outcome{}, err
	}
	tx.edit(n, func() {
		if op.Append {
			n.data = append(n.data, op.Data...) // in place: readers hold only a prefix
		} else {
			n.data = op.Data
		}
		switch {
		case n.kind == Undecided && tx.client == nil:
			n.kind = Directory // written through its .zdata
		case n.kind == Undecided && length > 0:
			n.kind = File
		}
		tx.stampVersion(n)
		n.times.Modified = tx.now
	})
	tx.emit(Event{Type: NodeDataChanged, Cause: cause, Path: op.pathOf(n), Node: n})
	return outcomeOf(n), nil
}

func (tx *transaction) stampVersion(n *Node) {
	n.version++
	n.mzxid, n.mtime = tx.zxid, tx.nowMillis()
}

// Check fails its transaction unless a node exists and meets a condition.
type Check struct {
	Ref
	If Condition
}

func (op *Check) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.Ref, tx.client, PermRead)
	if err != nil {
		return Outcome{}, err
	}
	return Outcome{}, op.If.Check(n.version)
}

// Fail fails its transaction. It stands for an operation that a door has found
// invalid, so that an earlier operation's error still comes first.
type Fail struct{ Err Error }

func (op *Fail) apply(*transaction) (Outcome, error) { return Outcome{}, op.Err }

// SetACL replaces a node's ACL, and the mode's "other" bits with it.
type SetACL struct {
	Ref
	ACL ACL
	// If applies to the node's aversion.
	If Condition
}

func (op *SetACL) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.Ref, tx.client, PermAdmin)
	if err != nil {
		return Outcome{}, err
	}
	if err := op.If.Check(n.aversion); err != nil {
		return Outcome{}, err
	}
	if err := tx.reserve(int64(len(op.ACL) - len(n.ACL()))); err != nil {
		return Outcome{}, err
	}
	tx.edit(n, func() {
		n.access = unique.Make(n.access.Value().withACL(op.ACL, n.kind))
		n.aversion++
	})
	tx.emit(Event{Type: AttrChanged, Path: op.pathOf(n), Node: n})
	return outcomeOf(n), nil
}

// Attrs is a set of the attributes that SetAttr can change.
type Attrs uint8

// The attributes.
const (
	AttrUID Attrs = 1 << iota
	AttrGID
	AttrMode
	AttrAccessed
	AttrModified

	attrOwnership = AttrUID | AttrGID | AttrMode
)

// AttrChange is new values for the attributes in Set.
type AttrChange struct {
	Set Attrs
	Ownership
	Accessed, Modified int64
}

// ApplyTo overwrites the attributes that the change sets.
func (c AttrChange) ApplyTo(owner *Ownership, times *Times) {
	setIf(c.Set&AttrUID != 0, &owner.UID, c.UID)
	setIf(c.Set&AttrGID != 0, &owner.GID, c.GID)
	setIf(c.Set&AttrMode != 0, &owner.Mode, c.Mode)
	setIf(c.Set&AttrAccessed != 0, &times.Accessed, c.Accessed)
	setIf(c.Set&AttrModified != 0, &times.Modified, c.Modified)
}

func setIf[T any](set bool, field *T, value T) {
	if set {
		*field = value
	}
}

// SetAttr is chown, chmod and utimes. The mode's "other" bits change the ACL.
type SetAttr struct {
	Ref
	AttrChange
}

func (op *SetAttr) apply(tx *transaction) (Outcome, error) {
	n, err := tx.Find(op.Ref, tx.client, PermAdmin)
	if err != nil {
		return Outcome{}, err
	}
	tx.edit(n, func() {
		a := n.access.Value()
		op.ApplyTo(&a.Ownership, &n.times)
		if op.Set&AttrMode != 0 {
			if n.kind == Undecided {
				n.kind = Directory // the mode was meant for one
			}
			a = a.withMode(op.Mode, n.kind)
		}
		if op.Set&attrOwnership != 0 {
			n.access = unique.Make(a)
			n.aversion++
		}
	})
	tx.emit(Event{Type: AttrChanged, Path: op.pathOf(n), Node: n})
	return outcomeOf(n), nil
}
