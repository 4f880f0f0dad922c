package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

// dirEntryCost is the memory of one fuse.DirEntry; its name is the node's.
const dirEntryCost = 40

func (fs *fileSystem) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	fs.mu.Lock()
	_, err := fs.newHandle(fs.inodes[in.NodeId], 0, out)
	fs.mu.Unlock()
	return fs.answer(&in.InHeader, "", err)
}

// ReadDir serves a listing of one instant, taken whenever it starts at the top.
func (fs *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	h := fs.handle(in.Fh) // the kernel sends one READDIR of a handle at a time
	if in.Offset == 0 || h.listing == nil {
		_, err := fs.fresh(&in.InHeader)
		if err == nil {
			err = fs.locked(func(tree *znode.Tree) error { return fs.list(tree, h) })
		}
		if err != nil {
			return fs.answer(&in.InHeader, "", err)
		}
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, entry := range h.listing[min(in.Offset, uint64(len(h.listing))):] {
		if !out.AddDirEntry(entry) {
			break
		}
	}
	return fuse.OK
}

func (fs *fileSystem) list(tree *znode.Tree, h *handle) error {
	dir := h.ino.file.node(tree)
	if dir == nil {
		return znode.ErrNoNode
	}
	if err := fs.budget.set(&h.charge, handleCost+dirEntryCost*dir.NumChildren()); err != nil {
		return err
	}
	parent := dir
	if dir.Parent() != nil {
		parent = dir.Parent()
	}
	h.listing = append(make([]fuse.DirEntry, 0, dir.NumChildren()+3),
		fuse.DirEntry{Name: ".", Mode: syscall.S_IFDIR, Ino: uint64(dir.ID())},
		fuse.DirEntry{Name: "..", Mode: syscall.S_IFDIR, Ino: uint64(parent.ID())})
	add := func(name string, key fileKey) {
		entry := fuse.DirEntry{Name: name, Mode: fileTypes[key.face], Ino: key.inodeNumber()}
		if f := fs.files[key]; f != nil {
			entry.Ino = f.number
		}
		h.listing = append(h.listing, entry)
	}
	if len(dir.Data()) > 0 && dir.Child(dataName) == nil {
		add(dataName, fileKey{dir.ID(), dataFace})
	}
	for n := range dir.Children() {
		if n.ID() != znode.ZooKeeperID {
			add(n.Name(), keyOf(n))
		}
	}
	return nil
}

func (fs *fileSystem) ReleaseDir(in *fuse.ReleaseIn) { fs.closeHandle(in.Fh) }
