package fusefs

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

func (fs *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	ino, d := fs.inodeOf(&in.InHeader)
	return fs.answer(&in.InHeader, "", fs.saveNow(&in.InHeader, ino, d))
}

func (fs *fileSystem) FsyncDir(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }

// saveNow saves for a caller that hears of errors.
func (fs *fileSystem) saveNow(h *fuse.InHeader, ino *inode, d *draft) error {
	if d == nil {
		return nil
	}
	defer fs.exclusive(d)()
	return fs.save(h, ino, d, fs.peer.Do)
}

// save commits a draft as one transaction. The caller holds d.busy.
func (fs *fileSystem) save(h *fuse.InHeader, ino *inode, d *draft, send sender) error {
	return fs.commit(h, ino, d, send, func(tree *znode.Tree) (ops []znode.Op, _ znode.Tag) {
		f := ino.file
		if d.creation != nil {
			ops = append(ops, d.creation.create(d.data))
		} else if n := f.node(tree); n != nil && d.data != nil && !onlyTruncatedToLock(ino, n) {
			ops = append(ops, d.dataChange(f, n))
		}
		ref := znode.ByID(f.id)
		if d.creation != nil {
			ref = znode.Previous
		}
		return append(ops, d.attrChanges(ref)...), toldEarly
	})
}

// append commits one write at once. The caller holds the draft's busy.
func (fs *fileSystem) append(h *fuse.InHeader, ino *inode, data []byte) error {
	d := ino.draft
	return fs.commit(h, ino, d, fs.peer.Do, func(*znode.Tree) ([]znode.Op, znode.Tag) {
		if d.creation != nil {
			return append([]znode.Op{d.creation.create(data)}, d.attrChanges(znode.Previous)...), told
		}
		op := ino.file.setData(data)
		op.Append = true
		return append([]znode.Op{op}, d.attrChanges(op.Ref)...), told
	})
}

// dataChange repeats the edits on the node's present data, so that two writers
// of different parts of a file both count.
func (d *draft) dataChange(f *file, n *znode.Node) znode.Op {
	if d.truncated && d.kept == 0 {
		return f.setData(d.data)
	}
	base, size := n.Data(), len(n.Data())
	for _, e := range d.written {
		size = max(size, e.end)
	}
	if d.truncated {
		base, size = base[:min(d.kept, len(base))], len(d.data)
	}
	op := f.setData(resized(base, size))
	for _, e := range d.written {
		if end := min(e.end, len(d.data)); e.start < end {
			copy(op.Data[e.start:], d.data[e.start:end])
		}
	}
	op.If = znode.IfVersion(n.Stat().Version)
	return op
}

func (d *draft) attrChanges(ref znode.Ref) (ops []znode.Op) {
	if d.acl != "" && !d.aclLast {
		ops = append(ops, &znode.SetACL{Ref: ref, ACL: d.acl})
	}
	if d.attrs.Set != 0 {
		ops = append(ops, &znode.SetAttr{Ref: ref, AttrChange: d.attrs})
	}
	if d.acl != "" && d.aclLast {
		ops = append(ops, &znode.SetACL{Ref: ref, ACL: d.acl})
	}
	return ops
}

// commit sends what plan returns, and plans again if the file has changed
// under it in a way that the kernel's caller would not mind.
func (fs *fileSystem) commit(h *fuse.InHeader, ino *inode, d *draft, send sender, plan func(*znode.Tree) ([]znode.Op, znode.Tag)) error {
	for {
		var ops, guards []znode.Op
		var tag znode.Tag
		var c *creation
		err := fs.locked(func(tree *znode.Tree) error {
			switch c = d.creation; {
			case d.failed != nil:
				return d.failed
			case ino.draft != d || ino.file.removedHere:
			case c == nil && d.data != nil && ino.file.node(tree) == nil:
				return errDeletedElsewhere
			default:
				if ops, tag = plan(tree); len(ops) > 0 {
					guards = lockGuards(ino)
					return ino.checkNotReplaced()
				}
			}
			return nil
		})
		if err != nil || len(ops) == 0 {
			return err
		}
		var outcome znode.Outcome
		if c != nil {
			outcome, err = fs.makeNode(h, c, send, tag, ops)
		} else {
			outcome, err = fs.send(h, send, tag, append(guards, ops...))
		}
		again, err := fs.afterCommit(h, ino, outcome, err)
		if !again {
			return err
		}
	}
}

func (fs *fileSystem) afterCommit(h *fuse.InHeader, ino *inode, outcome znode.Outcome, err error) (again bool, _ error) {
	d, c := ino.draft, ino.draft.creation
	raced := c != nil && c.suffix.Plain() && errors.Is(err, znode.ErrNodeExists)
	var who credentials
	if raced {
		who = fs.credentialsOf(h)
		if c.caller.Uid != h.Uid {
			who = credentials{uid: c.caller.Uid, groups: []uint32{c.caller.Gid}}
		}
	}
	_ = fs.locked(func(tree *znode.Tree) error {
		switch {
		case err == nil:
			fs.saved(tree, ino, outcome)
		case errors.Is(err, znode.ErrBadVersion):
			again = true
		case errors.Is(err, znode.ErrNoNode) && c == nil:
			// If it was renamed over another file, ino has gone with it.
			again = ino.file.node(tree) != nil
			if err = errDeletedElsewhere; ino.file.removedHere {
				err = nil
			}
		case raced:
			err = fs.joinRival(tree, ino, who)
			again = err == nil
		}
		if _, refused := errors.AsType[znode.Error](err); err != nil && !again && d.unsaved() && (!refused || d.data != nil) {
			d.failed = err // a second try could apply it twice, or half of it
		}
		return nil
	})
	return again, err
}

// joinRival lets a new file that someone else has made first be that one, as it
// would be if they had both opened it on a local disk.
func (fs *fileSystem) joinRival(tree *znode.Tree, ino *inode, who credentials) error {
	c := ino.draft.creation
	n, err := tree.Find(c.ref(), nil, 0)
	switch {
	case tree.Reserved(c.dir, c.name):
		return znode.ErrNodeExists
	case err != nil:
		return nil // gone again
	case n.Kind() != znode.File:
		return znode.ErrNodeExists
	case !who.may(mayWrite, fs.localOwner(n.Ownership())), ino.draft.changesOwnership() && !who.owns(fs.localOwner(n.Ownership())):
		return syscall.EACCES
	}
	fs.adopt(ino, n.ID())
	ino.version.superseded = true
	if c.reads && who.may(mayRead, fs.localOwner(n.Ownership())) {
		ino.bind(n)
	} else if c.reads {
		return syscall.EACCES
	}
	return nil
}

func (d *draft) changesOwnership() bool {
	return d.acl != "" || d.attrs.Set&(znode.AttrUID|znode.AttrGID|znode.AttrMode) != 0
}

// adopt makes a new file's inode that of a node.
func (fs *fileSystem) adopt(ino *inode, id znode.ID) {
	key := fileKey{id, fileFace}
	if f := fs.files[key]; f != nil {
		fs.moveTo(f, ino)
	} else {
		ino.file.fileKey, fs.files[key] = key, ino.file // and keeps its st_ino
	}
	ino.draft.creation = nil
}

func (fs *fileSystem) saved(tree *znode.Tree, ino *inode, outcome znode.Outcome) {
	d := ino.draft
	if d.creation != nil {
		fs.adopt(ino, outcome.ID)
	}
	if n := ino.file.node(tree); n != nil && (d.data == nil || n.Stat().Mzxid == outcome.Stat.Mzxid) {
		ino.bind(n)
	} else if d.data != nil {
		size := len(d.data)
		ino.version = &version{data: d.data, stat: outcome.Stat, size: size, first: size, number: ino.version.number, superseded: true}
	}
	fs.discard(d)
	fs.unlist(ino)
}
