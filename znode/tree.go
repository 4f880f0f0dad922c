// Package znode is all the replicated state as a pure machine: a batch of
// transactions goes in, results and events come out. It has no clock, network
// or disk, and does no locking.
package znode

import (
	"iter"
	"strings"
	"time"
)

// Limits of the data model.
const (
	MaxData = 1 << 20
	MaxName = 255
	MaxPath = 4096
	// MaxSize bounds the whole tree: names, data, ACLs and NodeOverhead a node.
	MaxSize      = 2 << 30
	NodeOverhead = 256
)

// The nodes that every tree starts with.
const (
	RootID ID = iota + 1
	// ZooKeeperID is /zookeeper, which ZooKeeper's clients expect to find.
	ZooKeeperID
	configID
	quotaID
	firstFreeID
)

// A Tree is the nodes, with the sessions and file locks that refer to them.
type Tree struct {
	counters
	term     uint64 // of the log entry that began this epoch
	zxid     Zxid
	root     *Node
	nodes    map[ID]*Node
	reapable map[ID]*Node // container and TTL nodes
	sessions map[SessionID]*sessionState
	locks    map[LockKey][]LockRequest
	reserved map[ID]map[string]SessionID
	origins  map[OriginID]*origin
	maxSize  int64

	// unsaved has the nodes changed since the last Flush; nil means deleted.
	unsaved map[ID]*Node
	// savedSum adds up the checksums of all other nodes.
	savedSum uint64

	running transaction // kept for its buffers
}

// counters are what a failed transaction must put back.
type counters struct {
	nextID ID
	size   int64
}

func emptyTree() *Tree {
	return &Tree{
		nodes:    map[ID]*Node{},
		reapable: map[ID]*Node{},
		sessions: map[SessionID]*sessionState{},
		locks:    map[LockKey][]LockRequest{},
		reserved: map[ID]map[string]SessionID{},
		origins:  map[OriginID]*origin{},
		unsaved:  map[ID]*Node{},
		maxSize:  MaxSize,
	}
}

// New returns a tree with only the built-in nodes.
func New() *Tree {
	t := emptyTree()
	t.nextID = firstFreeID
	builtIn := func(id ID, parent *Node, name string, acl ACL) *Node {
		n := &Node{id: id, parent: parent, name: name, kind: Directory, data: []byte{}, access: wireAccess(acl)}
		t.attach(n)
		t.markUnsaved(n)
		return n
	}
	t.root = builtIn(RootID, nil, "", OpenACL)
	zookeeper := builtIn(ZooKeeperID, t.root, "zookeeper", OpenACL)
	builtIn(configID, zookeeper, "config", worldACL(PermRead))
	builtIn(quotaID, zookeeper, "quota", OpenACL)
	return t
}

// Zxid is that of the last transaction.
func (t *Tree) Zxid() Zxid { return t.zxid }

// Len is the number of nodes, built-in ones included.
func (t *Tree) Len() int { return len(t.nodes) }

// Size is what counts towards MaxSize.
func (t *Tree) Size() int64 { return t.size }

// Node returns the node with that id, or nil.
func (t *Tree) Node(id ID) *Node { return t.nodes[id] }

// Lookup returns the node at an absolute path, or nil.
func (t *Tree) Lookup(path string) *Node {
	n, _ := t.Find(Path(path), nil, 0)
	return n
}

// Find returns the node that ref names, if client may do one of perms to it.
// A closed directory answers ErrNoAuth for all below it, present or not.
func (t *Tree) Find(ref Ref, client *Client, perms Perm) (*Node, error) {
	n, rest, more := t.nodes[ref.At], ref.Path, ref.Path != ""
	if ref.At == 0 {
		if !strings.HasPrefix(rest, "/") {
			return nil, ErrNoNode
		}
		n, rest, more = t.root, rest[1:], rest != "/"
	}
	for n != nil && more {
		if client != nil && n.Closed() {
			return nil, ErrNoAuth
		}
		var name string
		name, rest, more = strings.Cut(rest, "/")
		n = n.Child(name)
	}
	if n == nil {
		return nil, ErrNoNode
	}
	if !client.may(perms, n.ACL()) {
		return nil, ErrNoAuth
	}
	return n, nil
}

// Reapable yields the container and TTL nodes that are due for removal.
func (t *Tree) Reapable(now time.Time) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range t.reapable {
			if t.due(n, now) && !yield(n) {
				return
			}
		}
	}
}

// attach enters n in its parent and in each index.
func (t *Tree) attach(n *Node) {
	t.nodes[n.id] = n
	t.size += n.size()
	if n.parent != nil {
		n.parent.addChild(n)
	}
	if owner := n.life.Owner(); owner != 0 {
		t.sessions[owner].ephemerals[n.id] = struct{}{}
	} else if n.life != Persistent {
		t.reapable[n.id] = n
	}
}

// detach undoes attach. The node keeps its parent, so that an event about it
// can still be checked against its ancestors.
func (t *Tree) detach(n *Node) {
	delete(t.nodes, n.id)
	t.size -= n.size()
	n.parent.removeChild(n)
	if owner := n.life.Owner(); owner != 0 {
		delete(t.sessions[owner].ephemerals, n.id)
	} else if n.life != Persistent {
		delete(t.reapable, n.id)
	}
}
