package fusefs

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/owner"
	"znodefs/fusefs/procfs"
	"znodefs/fusefs/suffix"
	"znodefs/znode"
)

// A creation is a node that is about to be made.
type creation struct {
	target
	kind      znode.Kind
	ownership znode.Ownership
	caller    fuse.Owner
	// reads is true if the file was opened for reading too.
	reads bool
	// lineage is the owner of an ephemeral node.
	lineage procfs.Lineage
	// maker and attempt are for a sequential one.
	maker   procfs.Lineage
	attempt *owner.Attempt
	// reservation ends that of an ephemeral file's name.
	reservation *znode.Unreserve
}

// plan checks all that it can of a new name without asking the cluster.
func (fs *fileSystem) plan(h *fuse.InHeader, dirID uint64, name string, kind znode.Kind, mode uint32) (*creation, error) {
	if err := fs.writable(h); err != nil {
		return nil, err
	}
	c := &creation{kind: kind, caller: h.Owner, ownership: znode.Ownership{UID: h.Uid, GID: h.Gid, Mode: znode.Mode(mode & 0o7777)}}
	var refusal error
	err := fs.locked(func(tree *znode.Tree) (err error) {
		var dir *znode.Node
		if c.target, dir, err = fs.resolve(tree, dirID, name); err == nil {
			c.inherit(fs.localOwner(dir.Ownership()))
			refusal = c.check(tree, dir)
		}
		return err
	})
	if err == nil && c.suffix.Sequential {
		c.maker, _ = procfs.LineageOf(procfs.PID(h.Pid)) // without it, there is no @last
		c.attempt = fs.last.Begin(c.maker, c.dir)
	}
	if err = cmp.Or(err, refusal); err == nil && c.suffix.Ephemeral != suffix.Nobody {
		c.lineage, err = ownerLineage(h, c.suffix.Ephemeral, procfs.LineageOf)
	}
	return c, err
}

func (c *creation) inherit(dir znode.Ownership) {
	if dir.Mode&znode.SetGID != 0 {
		c.ownership.GID = dir.GID
		if c.kind == znode.Directory {
			c.ownership.Mode |= znode.SetGID
		}
	}
}

func (c *creation) check(tree *znode.Tree, dir *znode.Node) error {
	name := c.name
	if c.suffix.Sequential {
		name += "0000000000"
	}
	switch {
	case c.suffix.View != "":
		return fmt.Errorf("%w: @%s is a view, and cannot be made", suffix.ErrNonsense, c.suffix.View)
	case c.data && c.kind != znode.File:
		return fmt.Errorf("%w: %s is the directory's data", znode.ErrBadName, dataName)
	case c.data:
		return nil
	case c.exists() && !c.suffix.Plain() && c.suffix.Version == 0, tree.Reserved(c.dir, name):
		return znode.ErrNodeExists
	case c.dir == znode.RootID && name == "zookeeper":
		return znode.ErrBuiltIn
	case dir.Lifetime().Owner() != 0:
		return znode.ErrEphemeralParent
	case len(znode.JoinPath(dir.Path(), name)) > znode.MaxPath:
		return znode.ErrNameTooLong
	}
	return znode.CheckName(name)
}

// doomed reports whether a new file can neither be made, nor become one that has its name.
func (c *creation) doomed(tree *znode.Tree) bool {
	dir := tree.Node(c.dir)
	if dir == nil || !c.suffix.Plain() {
		return dir == nil
	}
	rival := dir.Child(c.name)
	return rival != nil && rival.Kind() != znode.File || tree.Reserved(c.dir, c.name)
}

func (c *creation) create(data []byte) znode.Op {
	if data == nil {
		data = []byte{}
	}
	return &znode.Create{Ref: c.ref(), Data: data, Sequential: c.suffix.Sequential, Lifetime: c.suffix.TTL, Kind: c.kind, Ownership: c.ownership}
}

// makeNode sends ops, of which the first is a Create or Rename for c.
func (fs *fileSystem) makeNode(h *fuse.InHeader, c *creation, send sender, tag znode.Tag, ops []znode.Op) (znode.Outcome, error) {
	var before []znode.Op
	if c.suffix.Ephemeral != suffix.Nobody {
		claim := fs.owners.Claim(owner.Nodes, c.lineage)
		defer claim.Release()
		before = append(before, claim.Open)
		switch op := ops[0].(type) {
		case *znode.Create:
			op.Lifetime = znode.Ephemeral(claim.Open.ID)
		case *znode.Rename:
			op.Lifetime = znode.Ephemeral(claim.Open.ID)
		}
	}
	if c.reservation != nil {
		before = append(before, c.reservation)
	}
	if !c.suffix.Plain() {
		tag = untold // the kernel reports the name with its suffix
	}
	return fs.send(h, func(ctx context.Context, txn znode.Txn) (znode.Result, error) {
		result, err := send(ctx, txn)
		if err == nil {
			c.attempt.Succeed(path.Base(result.Outcomes[len(before)].Path))
		}
		return result, err
	}, tag, append(before, ops...))
}

// makeNow is mkdir, symlink and mknod.
func (fs *fileSystem) makeNow(h *fuse.InHeader, name string, kind znode.Kind, mode uint32, data []byte, out *fuse.EntryOut) fuse.Status {
	c, err := fs.plan(h, h.NodeId, name, kind, mode)
	if err == nil && (c.data || c.suffix.Version != 0) {
		err = fmt.Errorf("%w: this name can only be opened or renamed to", suffix.ErrNonsense)
	}
	if err != nil {
		return fs.answer(h, name, err)
	}
	made, err := fs.makeNode(h, c, fs.peer.Do, told, []znode.Op{c.create(data)})
	if err != nil {
		return fs.answer(h, name, err)
	}
	_ = fs.locked(func(tree *znode.Tree) error {
		c.key = fileKey{made.ID, faceOfKind(kind)}
		if fs.enter(tree, h, c.target, 0, out) != nil { // deleted already, but it was made
			ino := fs.newInode(fs.track(c.key))
			ino.attr = fs.newAttr(c, len(data))
			fs.entry(tree, ino, 0, out)
		}
		if len(c.maker) > 0 && kind == znode.Directory {
			fs.rememberMkdir(c.maker[0], madeDirectory{place{c.dir, name}, made.ID})
		}
		return nil
	})
	return fuse.OK
}

func (fs *fileSystem) newAttr(c *creation, size int) fuse.Attr {
	attr, now := fuse.Attr{Mode: fileTypes[faceOfKind(c.kind)], Nlink: 1, Size: uint64(size), Blksize: blockSize}, time.Now().UnixNano()
	setAttrs(&attr, c.ownership, znode.Times{Accessed: now, Modified: now, Changed: now})
	return attr
}

func (fs *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNow(&in.InHeader, name, znode.Directory, in.Mode, nil, out)
}

func (fs *fileSystem) Symlink(_ <-chan struct{}, h *fuse.InHeader, to, name string, out *fuse.EntryOut) fuse.Status {
	return fs.makeNow(h, name, znode.Symlink, 0o777, []byte(to), out)
}

func (fs *fileSystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	if in.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return fuse.EPERM
	}
	return fs.makeNow(&in.InHeader, name, znode.File, in.Mode, nil, out)
}

func (fs *fileSystem) Link(<-chan struct{}, *fuse.LinkIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}
