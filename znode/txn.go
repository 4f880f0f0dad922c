package znode

// A Txn is operations that apply together or not at all, under one zxid. Each
// sees the effects of those before it. The zero Txn is a keepalive.
type Txn struct {
	// Client is who asks, or nil for a mount or the peer itself.
	Client *Client
	// Session, if set, must be open and hosted by the proposing peer.
	Session SessionID
	Ops     []Op
	// Tag means nothing to the tree. It comes back in the events.
	Tag Tag
}

// A Tag lets a peer recognise the events of its own transactions.
type Tag uint8

// Atomically is the transaction of a mount or of the peer itself.
func Atomically(ops ...Op) Txn { return Txn{Ops: ops} }

func (txn *Txn) keepalive() bool { return len(txn.Ops) == 0 && txn.Client == nil }

// An Op is one operation of a transaction.
type Op interface {
	// apply changes nothing if it fails.
	apply(tx *transaction) (Outcome, error)
	code(c *codec)
	opcode() opcode
}

// A Result is what came of a transaction. Even a failed one has a zxid.
type Result struct {
	Zxid Zxid
	// Err is an Error, or nil if every operation applied.
	Err error
	// Failed is the index of the operation that caused Err.
	Failed int
	// Outcomes has an element for each operation, if Err is nil.
	Outcomes []Outcome
}

// An Outcome is a node as an operation that made or changed it left it.
type Outcome struct {
	ID ID
	// Path is set by the operations that name a node: Create and Rename.
	Path string
	Stat Stat
}

func outcomeOf(n *Node) Outcome { return Outcome{ID: n.id, Stat: n.Stat()} }

// A transaction is a Txn being applied. Every change goes through its methods,
// which keep the indexes, the unsaved set and the undo list right.
type transaction struct {
	*Tree
	client   *Client
	origin   OriginID
	tag      Tag
	previous ID // the node of the last outcome
	now      int64
	events   []Event
	// undoable is false while a failure would leave nothing to undo.
	undoable bool
	undo     []func()
}

func (t *Tree) run(b *Batch, txn *Txn) (Result, []Event) {
	tx := &t.running
	clear(tx.events)
	*tx = transaction{Tree: t, client: txn.Client, origin: b.Origin, tag: txn.Tag, now: b.Time, events: tx.events[:0]}
	if cap(tx.events) > 1024 {
		tx.events = nil
	}
	if txn.Session != 0 {
		if _, err := tx.hostedSession(txn.Session); err != nil {
			return Result{Zxid: t.zxid, Err: err}, nil
		}
	}
	before, outcomes := t.counters, make([]Outcome, len(txn.Ops))
	for i, op := range txn.Ops {
		tx.undoable = i < len(txn.Ops)-1
		var err error
		if outcomes[i], err = op.apply(tx); err != nil {
			for last := len(tx.undo) - 1; last >= 0; last-- {
				tx.undo[last]()
			}
			t.counters = before
			return Result{Zxid: t.zxid, Err: err, Failed: i}, nil
		}
		tx.previous = outcomes[i].ID
	}
	return Result{Zxid: t.zxid, Outcomes: outcomes}, tx.events
}

// Find is Tree.Find that also knows Previous.
func (tx *transaction) Find(ref Ref, client *Client, perms Perm) (*Node, error) {
	if ref == Previous {
		ref = ByID(tx.previous)
	}
	return tx.Tree.Find(ref, client, perms)
}

func (tx *transaction) onFailure(undo func()) {
	if tx.undoable {
		tx.undo = append(tx.undo, undo)
	}
}

func (tx *transaction) emit(e Event) {
	e.Zxid, e.Origin, e.Tag = tx.zxid, tx.origin, tx.tag
	tx.events = append(tx.events, e)
}

func (tx *transaction) nowMillis() int64 { return tx.now / 1e6 }

// reserve refuses growth past the tree's limit.
func (tx *transaction) reserve(growth int64) error {
	if growth > 0 && tx.size+growth > tx.maxSize {
		return ErrTreeFull
	}
	return nil
}

// edit runs change, which may set any field of n but its place and lifetime.
func (tx *transaction) edit(n *Node, change func()) {
	tx.markUnsaved(n)
	if tx.undoable {
		saved := *n
		tx.onFailure(func() {
			saved.children = n.children
			tx.recount(n, func() { *n = saved })
		})
	}
	tx.recount(n, change)
	n.times.Changed = max(tx.now, n.times.Changed+1)
}

// recount keeps the totals right that depend on n's size and kind.
func (t *Tree) recount(n *Node, change func()) {
	t.size -= n.size()
	n.parent.countDirectory(n, -1)
	change()
	n.parent.countDirectory(n, +1)
	t.size += n.size()
}

// link enters n under its parent, as a creation.
func (tx *transaction) link(n *Node) {
	tx.attach(n)
	tx.markUnsaved(n)
	if tx.undoable {
		tx.onFailure(func() { tx.detach(n); tx.markDeleted(n) })
	}
	tx.childrenChanged(n.parent, 1)
}

// unlink takes n out of its parent.
func (tx *transaction) unlink(n *Node) {
	tx.detach(n)
	tx.markDeleted(n)
	if tx.undoable {
		tx.onFailure(func() { tx.attach(n); tx.markUnsaved(n) })
	}
	tx.childrenChanged(n.parent, 0)
}
