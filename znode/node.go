package znode

import (
	"iter"
	"unique"

	"github.com/tidwall/btree"
)

// An ID names a node for as long as it exists, through renames. It is never
// used again.
type ID uint64

// A Kind is how a node shows on a mount.
type Kind uint8

const (
	// Undecided is a ZooKeeper client's node that has had neither data nor a
	// child. It shows as a directory until it gets one of them.
	Undecided Kind = iota
	Directory
	File
	Symlink
)

// IsDir reports whether the kind shows as a directory.
func (k Kind) IsDir() bool { return k == Undecided || k == Directory }

// A Node belongs to its Tree: it is valid until the tree next changes.
type Node struct {
	id       ID
	parent   *Node
	name     string
	data     []byte // never changed in place below its length
	children *children
	access   unique.Handle[access]
	life     Lifetime

	czxid, mzxid, pzxid Zxid
	ctime, mtime        int64 // milliseconds
	times               Times

	version, aversion int32
	// creations counts the children ever made, and numbers sequential ones.
	creations int32
	kind      Kind

	checksum uint64 // of its saved record; 0 while the node is unsaved
}

// Times are the POSIX times, in nanoseconds. Tools set these freely, so they
// are kept apart from ZooKeeper's.
type Times struct{ Accessed, Modified, Changed int64 }

type children struct {
	byName      btree.Map[string, *Node]
	directories int
}

// ID is the node's identity.
func (n *Node) ID() ID { return n.id }

// Name is the last element of the node's path.
func (n *Node) Name() string { return n.name }

// Parent is nil for the root.
func (n *Node) Parent() *Node { return n.parent }

// Kind is how the node shows on a mount.
func (n *Node) Kind() Kind { return n.kind }

// Lifetime says what ends the node.
func (n *Node) Lifetime() Lifetime { return n.life }

// Times returns the POSIX times.
func (n *Node) Times() Times { return n.times }

// Data is immutable, and so stays valid after the tree has changed. It is nil
// for ZooKeeper's null data.
func (n *Node) Data() []byte { return n.data[:len(n.data):len(n.data)] }

// Stat returns ZooKeeper's stat fields.
func (n *Node) Stat() Stat {
	count := int32(n.NumChildren())
	return Stat{
		Czxid: n.czxid, Mzxid: n.mzxid, Pzxid: n.pzxid,
		Ctime: n.ctime, Mtime: n.mtime,
		Version: n.version, Aversion: n.aversion,
		// Each child that is gone was created once and deleted once.
		Cversion:       2*n.creations - count,
		EphemeralOwner: n.life.Owner(),
		DataLength:     int32(len(n.data)),
		NumChildren:    count,
	}
}

// Path is the node's absolute path.
func (n *Node) Path() string {
	if n.parent == nil {
		return "/"
	}
	return string(n.appendPath(make([]byte, 0, 128)))
}

func (n *Node) appendPath(path []byte) []byte {
	if n.parent == nil {
		return path
	}
	return append(append(n.parent.appendPath(path), '/'), n.name...)
}

// Child returns the child of that name, or nil.
func (n *Node) Child(name string) *Node {
	if n.children == nil {
		return nil
	}
	child, _ := n.children.byName.Get(name)
	return child
}

// Children yields the children in the order of their names.
func (n *Node) Children() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if n.children != nil {
			n.children.byName.Scan(func(_ string, child *Node) bool { return yield(child) })
		}
	}
}

// NumChildren is the number of children.
func (n *Node) NumChildren() int {
	if n.children == nil {
		return 0
	}
	return n.children.byName.Len()
}

// NumDirectories is the number of children that show as directories.
func (n *Node) NumDirectories() int {
	if n.children == nil {
		return 0
	}
	return n.children.directories
}

// Within reports whether n is ancestor or lies below it.
func (n *Node) Within(ancestor *Node) bool {
	for n != nil && n != ancestor {
		n = n.parent
	}
	return n != nil
}

func (n *Node) builtIn() bool { return n.id < firstFreeID }

func (n *Node) size() int64 {
	return int64(NodeOverhead + len(n.name) + len(n.data) + len(n.ACL()))
}

func (n *Node) addChild(child *Node) {
	if n.children == nil {
		n.children = &children{}
	}
	n.children.byName.Set(child.name, child)
	n.countDirectory(child, +1)
}

func (n *Node) removeChild(child *Node) {
	n.children.byName.Delete(child.name)
	n.countDirectory(child, -1)
}

func (n *Node) countDirectory(child *Node, delta int) {
	if n != nil && child.kind.IsDir() {
		n.children.directories += delta
	}
}
