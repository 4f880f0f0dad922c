package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/suffix"
	"znodefs/znode"
)

func (fs *fileSystem) Unlink(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return fs.answer(h, name, fs.remove(h, name, znode.File))
}

func (fs *fileSystem) Rmdir(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return fs.answer(h, name, fs.remove(h, name, znode.Directory))
}

func (fs *fileSystem) remove(h *fuse.InHeader, name string, only znode.Kind) error {
	t, err := fs.existing(h, name)
	switch {
	case err != nil:
		return err
	case t.suffix.Version != 0:
		// mv from another file system would unlink, and then fail to write.
		return errUnlinkVersion
	case t.data:
		if err = fs.checkDataWritable(h, t.dir); err == nil {
			_, err = fs.write(h, told, &znode.SetData{Ref: znode.ByID(t.dir), Data: []byte{}})
		}
		return err
	case !t.exists():
		return fs.abandonUnsaved(h, t)
	}
	op, tag := &znode.Delete{Ref: t.ref(), Only: only}, told
	if !t.suffix.Plain() {
		// By id: if it has gone meanwhile, the name may be someone else's.
		op.Ref, tag = znode.ByID(t.key.id), untold
	}
	_, err = fs.write(h, tag, op)
	return err
}

// existing resolves the name of something to remove or rename.
func (fs *fileSystem) existing(h *fuse.InHeader, name string) (target, error) {
	if err := fs.writable(h); err != nil {
		return target{}, err
	}
	t, err := fs.find(h.NodeId, name)
	if err != nil {
		return t, err
	}
	if t.suffix.View != "" || t.suffix.Sequential {
		return t, syscall.EPERM
	}
	if t.suffix.Ephemeral != suffix.Nobody && !t.exists() {
		return t, znode.ErrNoNode
	}
	return t, fs.checkOwner(h, t)
}

// abandonUnsaved deletes a new file that the caller has open and has not saved.
func (fs *fileSystem) abandonUnsaved(h *fuse.InHeader, t target) error {
	held := fs.heldDrafts(h, t)
	for ino, d := range held {
		done := fs.exclusive(d)
		fs.mu.Lock()
		if ino.draft == d {
			ino.file.removedHere, ino.attr.Nlink, d.creation = true, 0, nil
			fs.unlist(ino)
		}
		fs.mu.Unlock()
		done()
	}
	if len(held) == 0 {
		return znode.ErrNoNode
	}
	return nil
}

// heldDrafts returns the unsaved drafts of a target that the caller has open.
func (fs *fileSystem) heldDrafts(h *fuse.InHeader, t target) map[*inode]*draft {
	fs.mu.Lock()
	candidates := fs.unsaved[t.place]
	if f := fs.files[t.key]; f != nil {
		candidates = f.inodes
	}
	var unsaved []*inode
	drafts := map[*inode]*draft{}
	for _, ino := range candidates {
		if ino.draft.unsaved() {
			unsaved, drafts[ino] = append(unsaved, ino), ino.draft
		}
	}
	fs.mu.Unlock()
	held := map[*inode]*draft{}
	for _, ino := range fs.heldBy(h, unsaved) {
		held[ino] = drafts[ino]
	}
	return held
}
