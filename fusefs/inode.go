package fusefs

import (
	"slices"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

// A face is what a node is to the kernel, where an inode never changes its type.
type face uint8

const (
	directoryFace face = iota
	fileFace
	symlinkFace
	dataFace // a directory's .zdata
)

const dataName = ".zdata"

func faceOf(n *znode.Node) face { return faceOfKind(n.Kind()) }

func faceOfKind(kind znode.Kind) face {
	switch kind {
	case znode.File:
		return fileFace
	case znode.Symlink:
		return symlinkFace
	default:
		return directoryFace
	}
}

type fileKey struct {
	id   znode.ID // 0 for a file that is not a node, or not yet
	face face
}

func keyOf(n *znode.Node) fileKey { return fileKey{n.ID(), faceOf(n)} }

// A file is a node that the kernel knows, by one inode or several.
//
// The kernel keeps one size and one page cache for each inode. So for an open
// file to stay one whole version, each open gets an inode to itself.
type file struct {
	fileKey
	inodes []*inode
	// current is the inode that lookups hand out, or nil.
	current *inode
	// number is st_ino, and outdated the open older versions that still show it.
	number   uint64
	outdated []*inode
	// removedHere is true once a caller of this mount has deleted it.
	removedHere bool
	// A directory's place, as the kernel last heard it.
	parent *file
	name   string
}

// node returns the file's node, or nil if that is gone or has another face.
func (f *file) node(tree *znode.Tree) *znode.Node {
	n := tree.Node(f.id)
	if n == nil || faceOf(n) != f.face && (f.face != dataFace || !n.Kind().IsDir()) {
		return nil
	}
	return n
}

// An inode is one node id of the kernel's.
type inode struct {
	id      uint64
	file    *file
	lookups uint64
	// attr is what the kernel last heard, and all that is left of a deleted node.
	attr fuse.Attr
	// public is true once it has been current, for any caller's lookup to find.
	public bool
	// foundBy is the thread whose lookup has not led to an open yet, or 0.
	foundBy uint32
	// exposed is false while each lookup has led straight to an open. Until then no
	// stat or inotify watch can have reached it.
	exposed bool
	// settled is true once the kernel surely has it, and can be told to drop attrs.
	settled bool
	// cached is true while the kernel may be using attr without asking.
	cached bool
	// changed is true once its node has changed.
	changed bool

	// version is a regular file's content. Without one the inode follows its
	// node, for stat and inotify, but cannot be opened.
	version *version
	opens   int
	// reservedFor is the only thread that has been given it, or 0.
	reservedFor uint32
	// readOnly is why it cannot be opened for writing, if its name forbids that.
	readOnly error
	draft    *draft
	locks    []*fileLock
	view     *view
	tenant
}

// A version is a node's data at one time, with what has been appended since.
type version struct {
	data []byte
	stat znode.Stat
	// size is how much of data the kernel has been told of, and first the least.
	size, first int
	number      uint64
	opened      time.Time
	// superseded is true once the node has been rewritten or deleted.
	superseded bool
}

// Ranges of st_ino, above those of nodes.
const (
	dataNumbers  = 1 << 41
	spareNumbers = 2 << 41
	viewNumbers  = 3 << 41
)

func (k fileKey) inodeNumber() uint64 {
	if k.face == dataFace {
		return dataNumbers + uint64(k.id)
	}
	return uint64(k.id)
}

func (fs *fileSystem) track(key fileKey) *file {
	f := fs.files[key]
	if f == nil {
		f = &file{fileKey: key, number: key.inodeNumber()}
		fs.files[key] = f
	}
	return f
}

// untracked returns a file that stands for no node.
func (fs *fileSystem) untracked(face face) *file {
	return &file{fileKey: fileKey{face: face}, number: spareNumbers + fs.newID()}
}

func (fs *fileSystem) newInode(f *file) *inode {
	ino := &inode{id: fs.newID(), file: f}
	fs.inodes[ino.id] = ino
	f.inodes = append(f.inodes, ino)
	return ino
}

// bind gives ino the node's present version.
func (ino *inode) bind(n *znode.Node) {
	size := len(n.Data())
	ino.replaced = false
	ino.file.outdated = without(ino.file.outdated, ino)
	ino.version = &version{data: n.Data(), stat: n.Stat(), size: size, first: size, number: ino.file.number}
}

func (f *file) makeCurrent(ino *inode) { f.current, ino.public = ino, true }

// noteLookup takes it as exposed if the last lookup led to no open, or if it cannot tell.
func (ino *inode) noteLookup(thread uint32) {
	ino.exposed, ino.foundBy = ino.exposed || ino.foundBy != 0 || thread == 0, thread
}

// idle is true of an inode that no watch or reader can have.
func (ino *inode) idle() bool { return ino.version == nil && !ino.watchable() }

func (ino *inode) watchable() bool { return ino.exposed || ino.public && ino.foundBy != 0 }

// retire keeps further lookups away from ino.
func (ino *inode) retire() {
	if ino.file.current == ino {
		ino.file.current = nil
	}
}

// moveTo makes ino an inode of another file.
func (fs *fileSystem) moveTo(f *file, ino *inode) {
	if ino.file != f {
		fs.disown(ino)
		ino.file, f.inodes = f, append(f.inodes, ino)
	}
}

func (fs *fileSystem) disown(ino *inode) {
	f := ino.file
	ino.retire()
	f.inodes, f.outdated = without(f.inodes, ino), without(f.outdated, ino)
	if len(f.inodes) == 0 && fs.files[f.fileKey] == f {
		delete(fs.files, f.fileKey)
	}
}

// Forget may overtake the RELEASE of the same inode, so either can be the last.
func (fs *fileSystem) Forget(id, lookups uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if ino := fs.inodes[id]; ino != nil && id != fuse.FUSE_ROOT_ID {
		ino.lookups -= lookups
		fs.dropIfUnused(ino)
	}
}

func (fs *fileSystem) dropIfUnused(ino *inode) {
	if ino.lookups == 0 && ino.opens == 0 {
		delete(fs.inodes, ino.id)
		fs.disown(ino)
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
