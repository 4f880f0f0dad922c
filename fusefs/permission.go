package fusefs

import (
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/znode"
)

// The kernel checks permissions, against the attributes that it is given. This
// file is for what it cannot see: events, ACLs, and a .zdata that is absent.

const (
	mayRead   = znode.OtherRead
	mayWrite  = znode.OtherWrite
	maySearch = znode.OtherSearch
)

type credentials struct {
	uid    uint32
	groups []uint32
}

func (fs *fileSystem) credentialsOf(h *fuse.InHeader) credentials {
	who := credentials{uid: h.Uid, groups: []uint32{h.Gid}}
	if h.Uid != 0 {
		who.groups = append(who.groups, procfs.PID(h.Pid).Groups()...)
	}
	return who
}

func (c credentials) owns(node znode.Ownership) bool { return c.uid == 0 || c.uid == node.UID }

func (c credentials) may(access znode.Mode, node znode.Ownership) bool {
	switch {
	case c.uid == 0:
		return true
	case c.uid == node.UID:
		access <<= 6
	case slices.Contains(c.groups, node.GID):
		access <<= 3
	}
	return node.Mode&access == access
}

func (fs *fileSystem) checkDataWritable(h *fuse.InHeader, dir znode.ID) error {
	who := fs.credentialsOf(h)
	return fs.locked(func(tree *znode.Tree) error {
		if n := tree.Node(dir); n != nil && !who.may(mayWrite, fs.localOwner(n.DataOwnership())) {
			return syscall.EACCES
		}
		return nil
	})
}

// checkMovable keeps a rename from being a way round ACLs. To ZooKeeper's clients
// it deletes all that is below, which their directories may forbid.
func (fs *fileSystem) checkMovable(h *fuse.InHeader, t target) (err error) {
	if h.Uid == 0 || t.key.face != directoryFace {
		return nil
	}
	who := fs.credentialsOf(h)
	fs.peer.Read(func(tree *znode.Tree) {
		if dir := tree.Node(t.key.id); dir != nil && fs.guardedByACL(dir, who) {
			err = syscall.EACCES
		}
	})
	return err
}

func (fs *fileSystem) guardedByACL(dir *znode.Node, who credentials) bool {
	for n := range dir.Children() {
		if !dir.HasOwnMode() && !who.may(mayWrite, fs.localOwner(dir.Ownership())) || fs.guardedByACL(n, who) {
			return true
		}
	}
	return false
}

// maySee reports whether a watcher of the path watched could have learnt of an
// event by itself, with ls, stat and cat.
func (fs *fileSystem) maySee(who credentials, watched string, event *znode.Event) bool {
	n := event.Node
	if event.Type == znode.NodeDataChanged || event.Type == znode.NodeChildrenChanged {
		if !who.may(mayRead, fs.localOwner(n.Ownership())) {
			return false
		}
	}
	for path := event.Path; n.Parent() != nil; n = n.Parent() {
		needs := maySearch
		if len(path) > len(watched) { // it was not named, so it must be listed
			needs |= mayRead
		}
		if n.ID() == znode.ZooKeeperID || !who.may(needs, fs.localOwner(n.Parent().Ownership())) {
			return false
		}
		path = znode.ParentPath(path)
	}
	return true
}
