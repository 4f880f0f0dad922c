package fusefs

import (
	"fmt"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/fusefs/suffix"
	"znodefs/znode"
)

// A target is what a name in a directory stands for, at one moment.
type target struct {
	place
	suffix suffix.Name
	// key is the node that has the name, if any.
	key fileKey
	// data is true for the directory's .zdata, present or not.
	data bool
	// session owns the node, if it is ephemeral.
	session znode.Session
}

func (t target) exists() bool { return t.key.id != 0 }

// child is Node.Child without /zookeeper, which only the wire has.
func child(dir *znode.Node, name string) *znode.Node {
	if n := dir.Child(name); n != nil && n.ID() != znode.ZooKeeperID {
		return n
	}
	return nil
}

// resolve takes a name apart, unless a node has exactly that name.
func (fs *fileSystem) resolve(tree *znode.Tree, dirID uint64, name string) (t target, dir *znode.Node, err error) {
	if dir = fs.inodes[dirID].file.node(tree); dir == nil {
		return t, nil, znode.ErrNoNode
	}
	t.place, t.suffix = place{dir.ID(), name}, suffix.Name{Base: name}
	n := child(dir, name)
	if n == nil {
		if t.suffix, err = suffix.Parse(name); err != nil {
			return t, nil, err
		}
		if t.name = t.suffix.Base; len(t.name) > znode.MaxName {
			return t, nil, znode.ErrNameTooLong
		}
		if !t.suffix.Plain() && !t.suffix.Sequential {
			n = child(dir, t.name)
		}
	}
	if n != nil {
		t.key = keyOf(n)
		t.session, _ = tree.Session(n.Lifetime().Owner())
	} else if t.data = t.name == dataName && !t.suffix.Sequential; t.data {
		if t.suffix.Ephemeral != suffix.Nobody || t.suffix.TTL != 0 {
			return t, nil, fmt.Errorf("%w: %s lives as long as its directory", suffix.ErrNonsense, dataName)
		}
		if len(dir.Data()) > 0 {
			t.key = fileKey{dir.ID(), dataFace}
		}
	}
	return t, dir, nil
}

// find is resolve for a caller that holds no lock.
func (fs *fileSystem) find(dirID uint64, name string) (t target, err error) {
	err = fs.locked(func(tree *znode.Tree) error {
		t, _, err = fs.resolve(tree, dirID, name)
		return err
	})
	return t, err
}

// ownerLineage is whom an @ephemeral suffix means: nil for the mount.
func ownerLineage(h *fuse.InHeader, owner suffix.Owner, climb func(procfs.PID) (procfs.Lineage, error)) (procfs.Lineage, error) {
	switch owner {
	case suffix.Mount:
		return nil, nil
	case suffix.Caller:
		return climb(procfs.PID(h.Pid))
	}
	process, err := procfs.Resolve(procfs.PID(h.Pid), procfs.PID(owner))
	if err != nil {
		return nil, err
	}
	return procfs.Alone(process), nil
}

// checkOwner hides NAME@ephemeral from all but the node's owner. To them it is
// missing, so that a late rmdir frees nothing, and yet cannot be made.
func (fs *fileSystem) checkOwner(h *fuse.InHeader, t target) error {
	if t.suffix.Ephemeral == suffix.Nobody || !t.exists() {
		return nil
	}
	if t.session.Host != fs.peer.Origin() {
		return znode.ErrNoNode
	}
	climb := procfs.LineageOf
	if t.suffix.View != "" {
		climb = procfs.ReaderLineageOf
	}
	if lineage, err := ownerLineage(h, t.suffix.Ephemeral, climb); err != nil || !fs.owners.Owns(t.session, lineage) {
		return znode.ErrNoNode
	}
	return nil
}
