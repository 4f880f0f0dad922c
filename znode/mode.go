package znode

import (
	"math"
	"unique"
)

// A Mode is the low twelve bits of a POSIX mode.
type Mode uint16

// The bits that the data model gives a meaning.
const (
	OtherSearch Mode = 0o1
	OtherWrite  Mode = 0o2
	OtherRead   Mode = 0o4
	Sticky      Mode = 0o1000
	SetGID      Mode = 0o2000
	SetUID      Mode = 0o4000
)

// MountingUser stands for the user and group that run each mount. Nodes made
// on the wire belong to it.
const MountingUser = math.MaxUint32

// Ownership is a node's permissions as a mount sees them.
type Ownership struct {
	UID, GID uint32
	Mode     Mode
}

// access is one set of permissions with two views, the mode and the ACL.
// Changing either goes through here, so that they cannot disagree.
type access struct {
	Ownership
	// modeSet is false until a mount sets the mode; till then the ACL implies it.
	modeSet bool
	acl     ACL
}

func wireAccess(acl ACL) unique.Handle[access] {
	return unique.Make(access{Ownership: Ownership{UID: MountingUser, GID: MountingUser}, acl: acl})
}

// ACL is the node's permissions as the wire sees them.
func (n *Node) ACL() ACL { return n.access.Value().acl }

// Ownership is the node's permissions as a mount sees them.
func (n *Node) Ownership() Ownership {
	a := n.access.Value()
	if !a.modeSet {
		other := a.otherBits(n.kind)
		a.Mode = 0o600 | other<<3 | other
		if n.kind.IsDir() {
			a.Mode |= 0o111
		}
	}
	return a.Ownership
}

// DataOwnership is the permissions of a directory's data. Its "other" bits are
// those of a file with the same ACL.
func (n *Node) DataOwnership() Ownership {
	a := n.access.Value()
	owner, other := n.Ownership(), a.otherBits(File)
	owner.Mode = owner.Mode&0o660 | other
	if !a.modeSet {
		owner.Mode = 0o600 | other<<3 | other
	}
	return owner
}

// HasOwnMode is false for a ZooKeeper client's node, until a mount sets its mode.
func (n *Node) HasOwnMode() bool { return n.access.Value().modeSet }

// Closed reports whether a mount has denied others the search of a directory,
// which shuts the wire out of everything below it.
func (n *Node) Closed() bool {
	a := n.access.Value()
	return a.modeSet && a.Mode&OtherSearch == 0 && n.kind.IsDir()
}

// protects reports whether n's sticky bit keeps the wire from deleting child.
func (n *Node) protects(child *Node) bool {
	return n.access.Value().Mode&Sticky != 0 && child.access.Value().UID != MountingUser
}

// otherBits is the most that the mode can give others without exceeding the ACL.
func (a access) otherBits(kind Kind) (bits Mode) {
	world, write := a.acl.world(), PermWrite
	if kind.IsDir() {
		write = PermCreate | PermDelete
	}
	if world&PermRead != 0 {
		bits |= OtherRead
	}
	if world&write == write {
		bits |= OtherWrite
	}
	return bits
}

func (a access) withMode(mode Mode, kind Kind) access {
	var world Perm
	if mode&OtherRead != 0 {
		world |= PermRead
	}
	// A symlink's mode is always 0777, yet nobody may write to one.
	if mode&OtherWrite != 0 && kind != Symlink {
		world |= PermWrite
		if kind.IsDir() {
			world |= PermCreate | PermDelete
		}
	}
	a.Mode, a.modeSet, a.acl = mode, true, a.acl.withWorld(world)
	return a
}

func (a access) withACL(acl ACL, kind Kind) access {
	a.acl = acl
	if a.modeSet && kind != Symlink {
		a.Mode = a.Mode&^(OtherRead|OtherWrite) | a.otherBits(kind)
	}
	return a
}

// asDirectory is for a file that gains a child: who could read may now search.
func (a access) asDirectory() access {
	if a.modeSet {
		a.Mode = a.Mode&0o666 | a.Mode&0o444>>2
	}
	return a.withACL(a.acl, Directory)
}
