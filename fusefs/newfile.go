package fusefs

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/owner"
	"znodefs/fusefs/suffix"
	"znodefs/znode"
)

// Create opens a new file. Its node is made by its first save, with its content.
func (fs *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	h := &in.InHeader
	c, err := fs.plan(h, in.NodeId, name, znode.File, in.Mode)
	if err == nil && c.suffix.Version != 0 {
		err = errWriteToVersion
	}
	if err == nil && c.data {
		err = fs.checkDataWritable(h, c.dir)
	}
	if err != nil {
		return fs.answer(h, name, err)
	}
	c.reads = in.Flags&syscall.O_ACCMODE != syscall.O_WRONLY
	var ino *inode
	if err := fs.locked(func(tree *znode.Tree) (err error) {
		ino, err = fs.openNew(tree, in, c, out)
		return err
	}); err != nil {
		return fs.answer(h, name, err)
	}
	if err = fs.secureName(in, ino, c); err == nil && in.Flags&syscall.O_TRUNC != 0 && in.Flags&syscall.O_EXCL == 0 {
		err = fs.truncateDraft(ino, ino.draft, 0)
	}
	if err != nil {
		fs.abandonOpen(out.Fh)
		return fs.answer(h, name, err)
	}
	_ = fs.locked(func(tree *znode.Tree) error {
		if c.suffix.Plain() {
			ino.draft.firstName, fs.unsaved[c.place] = c.place, append(fs.unsaved[c.place], ino)
		}
		fs.entry(tree, ino, 0, &out.EntryOut)
		return nil
	})
	return fuse.OK
}

func (fs *fileSystem) openNew(tree *znode.Tree, in *fuse.CreateIn, c *creation, out *fuse.CreateOut) (*inode, error) {
	delete(fs.retries, in.Pid)
	if c.data && c.exists() && in.Flags&syscall.O_EXCL != 0 {
		return nil, znode.ErrNodeExists
	}
	if !c.data && tree.Size()+znode.NodeOverhead > znode.MaxSize {
		return nil, znode.ErrTreeFull
	}
	f := fs.untracked(fileFace)
	if c.data {
		f = fs.track(fileKey{c.dir, dataFace})
	}
	ino := fs.newInode(f)
	ino.attr, ino.version = fs.newAttr(c, 0), &version{number: f.number}
	if err := fs.open(ino, &in.InHeader, in.Flags, true, &out.OpenOut); err != nil {
		fs.dropIfUnused(ino)
		return nil, err
	}
	if !c.data {
		ino.draft.creation = c
	}
	return ino, nil
}

// secureName does what cannot wait for the save, because the caller must learn
// at the open whether it has won the name.
func (fs *fileSystem) secureName(in *fuse.CreateIn, ino *inode, c *creation) error {
	h := &in.InHeader
	switch {
	case c.suffix.Sequential || c.data:
		return nil
	case c.suffix.Ephemeral != suffix.Nobody:
		claim := fs.owners.Claim(owner.Nodes, c.lineage)
		defer claim.Release()
		reserve := znode.Reserve{Dir: c.dir, Name: c.name, Session: claim.Open.ID}
		_, err := fs.write(h, untold, claim.Open, &reserve)
		if _, refused := errors.AsType[znode.Error](err); !refused {
			c.reservation = (*znode.Unreserve)(&reserve)
		}
		return err
	case in.Flags&syscall.O_EXCL != 0:
		made, err := fs.makeNode(h, c, fs.peer.Do, told, []znode.Op{c.create(nil)})
		if err != nil {
			return err
		}
		return fs.locked(func(tree *znode.Tree) error {
			ino.file.number, ino.version.number = uint64(made.ID), uint64(made.ID)
			fs.saved(tree, ino, made)
			return nil
		})
	case in.Flags&syscall.O_ACCMODE == syscall.O_RDONLY:
		return fs.saveNow(h, ino, ino.draft) // it is never going to have content
	}
	return nil
}
