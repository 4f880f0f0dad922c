package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"znodefs/znode"
)

func (fs *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	return fs.answer(&in.InHeader, oldName, fs.rename(in, oldName, newName))
}

func (fs *fileSystem) rename(in *fuse.RenameIn, oldName, newName string) error {
	h := &in.InHeader
	if in.Flags&^unix.RENAME_NOREPLACE != 0 {
		return syscall.EINVAL
	}
	from, err := fs.existing(h, oldName)
	if err != nil {
		return err
	}
	if from.data {
		return syscall.EXDEV // tools copy it instead
	}
	if err := fs.checkMovable(h, from); err != nil {
		return err
	}
	// Who writes a file, renames it and only then closes it must not publish it empty.
	for ino, d := range fs.heldDrafts(h, from) {
		if err := fs.saveNow(h, ino, d); err != nil {
			return err
		}
	}
	to, err := fs.plan(h, in.Newdir, newName, znode.File, 0)
	if err != nil {
		return err
	}
	noReplace := in.Flags&unix.RENAME_NOREPLACE != 0
	if to.data {
		return fs.renameToData(h, from, to.target, noReplace)
	}
	op := &znode.Rename{
		From: from.ref(), IfFrom: from.suffix.Version, To: to.ref(), IfTo: to.suffix.Version,
		NoReplace: noReplace, Sequential: to.suffix.Sequential, Lifetime: to.suffix.TTL,
	}
	tag := told
	if !from.suffix.Plain() {
		tag = untold
	}
	_, err = fs.makeNode(h, to, fs.peer.Do, tag, []znode.Op{op})
	return err
}

// renameToData is how rsync and sed -i write a directory's data.
func (fs *fileSystem) renameToData(h *fuse.InHeader, from, to target, noReplace bool) error {
	if err := fs.checkDataWritable(h, to.dir); err != nil {
		return err
	}
	var ops []znode.Op
	err := fs.locked(func(tree *znode.Tree) error {
		n, err := tree.Find(from.ref(), nil, 0)
		switch {
		case err != nil:
			return err
		case n.Kind() != znode.File:
			return syscall.EXDEV
		case noReplace && to.exists():
			return znode.ErrNodeExists
		}
		version := n.Stat().Version
		ops = []znode.Op{
			&znode.Delete{Ref: znode.ByID(n.ID()), If: znode.IfVersion(version)},
			&znode.SetData{Ref: znode.ByID(to.dir), Data: n.Data(), If: to.suffix.Version},
		}
		return from.suffix.Version.Check(version)
	})
	if err == nil {
		_, err = fs.write(h, told, ops...)
	}
	return err
}
