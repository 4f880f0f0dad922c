package znode

// A slot is a name in a directory.
type slot struct {
	dir  ID
	name string
}

// Reserved reports whether a session has reserved that name.
func (t *Tree) Reserved(dir ID, name string) bool { return t.reserved[dir][name] != 0 }

// Reservations returns those of a session, in no order.
func (t *Tree) Reservations(id SessionID) (all []Reserve) {
	if s := t.sessions[id]; s != nil {
		for reserved := range s.reserved {
			all = append(all, Reserve{Dir: reserved.dir, Name: reserved.name, Session: id})
		}
	}
	return all
}

// Reserve keeps a name for a session's file that is still being written. Nobody
// sees a node there, but nobody can make one, or delete the directory.
type Reserve struct {
	Dir     ID
	Name    string
	Session SessionID
}

func (op *Reserve) apply(tx *transaction) (Outcome, error) {
	if _, err := tx.hostedSession(op.Session); err != nil {
		return Outcome{}, err
	}
	place, err := tx.place(In(op.Dir, op.Name), false, Ephemeral(op.Session))
	if err == nil && place.occupant != nil {
		err = ErrNodeExists
	}
	if err == nil {
		tx.setReservation(slot{place.parent.id, place.name}, op.Session)
	}
	return Outcome{}, err
}

// Unreserve ends a reservation, and fails if it was lost with its session.
type Unreserve Reserve

func (op *Unreserve) apply(tx *transaction) (Outcome, error) {
	if op.Session == 0 || tx.reserved[op.Dir][op.Name] != op.Session {
		return Outcome{}, ErrSessionExpired
	}
	tx.setReservation(slot{op.Dir, op.Name}, 0)
	return Outcome{}, nil
}

// occupied reports whether n has children, or will have.
func (t *Tree) occupied(n *Node) bool { return n.NumChildren() > 0 || len(t.reserved[n.id]) > 0 }

func (tx *transaction) setReservation(s slot, holder SessionID) {
	before := tx.reserved[s.dir][s.name]
	tx.onFailure(func() { tx.indexReservation(s, before) })
	tx.indexReservation(s, holder)
}

func (t *Tree) indexReservation(s slot, holder SessionID) {
	names := t.reserved[s.dir]
	if holder == 0 {
		delete(t.sessions[names[s.name]].reserved, s)
		if delete(names, s.name); len(names) == 0 {
			delete(t.reserved, s.dir)
		}
		return
	}
	if names == nil {
		names = map[string]SessionID{}
		t.reserved[s.dir] = names
	}
	names[s.name], t.sessions[holder].reserved[s] = holder, struct{}{}
}
