package znode

import (
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// ErrDigest is returned for saved nodes that are not the ones that were saved.
var ErrDigest = errors.New("the nodes do not match their checksum")

// A Record is a node as it is saved.
type Record struct {
	ID ID
	// Value is nil if the node has been deleted.
	Value []byte
}

// Flush returns what has changed since the last Flush or since loading: the
// nodes, in order of id, and the whole of the rest.
func (t *Tree) Flush() (nodes []Record, rest []byte) {
	nodes = make([]Record, 0, len(t.unsaved))
	for _, id := range slices.Sorted(maps.Keys(t.unsaved)) {
		record := Record{ID: id}
		if n := t.unsaved[id]; n != nil {
			record.Value = n.record(make([]byte, 0, 96+n.size()-NodeOverhead))
			n.checksum = checksum(record.Value)
			t.savedSum += n.checksum
		}
		nodes = append(nodes, record)
	}
	t.unsaved = map[ID]*Node{}
	var c codec
	t.savedState().code(&c)
	return nodes, c.buf
}

// Digest is a hash of all nodes. It is equal on peers that are at one zxid,
// and takes time only for the nodes changed since the last Flush.
func (t *Tree) Digest() uint64 {
	sum := t.savedSum
	var buf []byte
	for _, n := range t.unsaved {
		if n != nil {
			buf = n.record(buf[:0])
			sum += checksum(buf)
		}
	}
	return sum
}

func (n *Node) record(buf []byte) []byte {
	var parent ID
	if n.parent != nil {
		parent = n.parent.id
	}
	c := codec{buf: buf}
	n.code(&c, &parent)
	return c.buf
}

// checksum is never 0, which marks an unsaved node.
func checksum(record []byte) uint64 { return max(xxhash.Sum64(record), 1) }

func (t *Tree) markUnsaved(n *Node) {
	t.savedSum -= n.checksum
	n.checksum = 0
	t.unsaved[n.id] = n
}

func (t *Tree) markDeleted(n *Node) {
	t.markUnsaved(n)
	t.unsaved[n.id] = nil
}

// A Verifier checks saved nodes without loading them.
type Verifier struct{ sum uint64 }

// Add takes the value of a node's record, and returns its checksum.
func (v *Verifier) Add(value []byte) uint64 {
	sum := checksum(value)
	v.sum += sum
	return sum
}

// Check says whether the nodes added are those that were saved with rest.
func (v *Verifier) Check(rest []byte) error {
	_, err := v.state(rest)
	return err
}

func (v *Verifier) state(rest []byte) (*savedState, error) {
	saved, c := new(savedState), reader(rest)
	saved.code(c)
	if err := c.finish(); err != nil {
		return nil, err
	}
	if saved.digest != v.sum {
		return nil, ErrDigest
	}
	return saved, nil
}

// A Loader rebuilds a tree from what Flush returned over time.
type Loader struct {
	verifier Verifier
	nodes    []*Node
	parents  []ID
}

// Add takes the value of a node's record, and returns the node's id. Records
// may come in any order.
func (l *Loader) Add(value []byte) (ID, error) {
	n, c := &Node{checksum: l.verifier.Add(value)}, reader(value)
	var parent ID
	n.code(c, &parent)
	l.nodes, l.parents = append(l.nodes, n), append(l.parents, parent)
	return n.id, c.finish()
}

// Finish checks the nodes against the rest of the state, and returns the tree.
func (l *Loader) Finish(rest []byte) (*Tree, error) {
	saved, err := l.verifier.state(rest)
	if err != nil {
		return nil, err
	}
	t := emptyTree()
	t.term, t.zxid, t.nextID, t.savedSum = saved.term, saved.zxid, saved.nextID, saved.digest
	for _, s := range saved.sessions {
		t.sessions[s.ID] = newSessionState(s)
	}
	for _, o := range saved.origins {
		t.origins[o.id] = &o.origin
	}
	for _, q := range saved.locks {
		if slices.ContainsFunc(q.requests, func(r LockRequest) bool { return t.sessions[r.Session] == nil }) {
			return nil, ErrMalformed
		}
		t.indexLockQueue(q.key, q.requests)
	}
	for _, r := range saved.reserved {
		if r.Session == 0 || t.sessions[r.Session] == nil {
			return nil, ErrMalformed
		}
		t.indexReservation(slot{r.Dir, r.Name}, r.Session)
	}
	return t, l.link(t)
}

func (l *Loader) link(t *Tree) error {
	t.nodes = make(map[ID]*Node, len(l.nodes))
	for _, n := range l.nodes {
		t.nodes[n.id] = n
	}
	for i, n := range l.nodes {
		n.parent = t.nodes[l.parents[i]]
		owner := n.life.Owner()
		if (n.parent == nil) != (n.id == RootID) || owner != 0 && t.sessions[owner] == nil {
			return ErrMalformed
		}
		t.attach(n)
	}
	if t.root = t.nodes[RootID]; t.root == nil {
		return ErrMalformed
	}
	return nil
}
