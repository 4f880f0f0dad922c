package fusefs

import (
	"cmp"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"znodefs/fusefs/procfs"
	"znodefs/znode"
)

// maxExtents is how many separate writes are kept apart. Past it, a save
// replaces the whole content.
const maxExtents = 4096

// A draft is what has been done to an open file since it was last saved.
type draft struct {
	// busy is held, before any other lock, by whatever changes or saves it.
	busy sync.Mutex
	edits
	// creation is how to make the node, until it has been made.
	creation *creation
	// firstName is where it is listed in fileSystem.unsaved, if it is.
	firstName place
	// failed is why it will not be saved: part of it is missing.
	failed error
	// handles counts its opens for writing: /dev/stdout makes a second.
	handles int
	charge  charge
	// confirmed is when a write last found the quorum. busy guards it.
	confirmed time.Time
	writers
}

type edits struct {
	// data is the whole content, or nil while that is the inode's version.
	data []byte
	// A save changes only the extents written and, after a truncation, all
	// that lies past kept.
	written   []extent
	truncated bool
	kept      int
	modified  time.Time
	attrs     znode.AttrChange
	acl       znode.ACL
	// aclLast is true if the ACL was set after the mode, which it overrides.
	aclLast bool
}

type extent struct{ start, end int }

// The methods of draft are safe on nil, which is an inode that nobody writes.

func (d *draft) hasContent() bool { return d != nil && d.data != nil }

func (d *draft) unsaved() bool { return d != nil && (d.data != nil || d.creation != nil) }

func (d *draft) overlay(attr *fuse.Attr) {
	if d.data != nil {
		attr.Size = uint64(len(d.data))
		attr.SetTimes(nil, &d.modified, &d.modified)
	}
	applyAttrs(attr, d.attrs)
}

func (d *draft) changeAttrs(change znode.AttrChange) {
	times := znode.Times{Accessed: d.attrs.Accessed, Modified: d.attrs.Modified}
	change.ApplyTo(&d.attrs.Ownership, &times)
	d.attrs.Set, d.attrs.Accessed, d.attrs.Modified = d.attrs.Set|change.Set, times.Accessed, times.Modified
	d.aclLast = d.aclLast && change.Set&znode.AttrMode == 0
}

// exclusive takes the busy of a draft, if there is one.
func (fs *fileSystem) exclusive(d *draft) (done func()) {
	if d == nil {
		return func() {}
	}
	if !d.busy.TryLock() { // its holder may be waiting for the log
		fs.kernel.Yield()
		d.busy.Lock()
	}
	return d.busy.Unlock
}

// edit makes the draft's own copy of the content, size bytes long.
func (fs *fileSystem) edit(tree *znode.Tree, ino *inode, size int) error {
	d := ino.draft
	if err := fs.checkWritable(tree, ino, size); err != nil {
		return err
	}
	if err := fs.budget.set(&d.charge, size); err != nil {
		return err
	}
	if d.data == nil {
		d.data = resized(ino.version.data, size)
	}
	d.data = append(d.data[:min(size, len(d.data))], make([]byte, max(size-len(d.data), 0))...)
	d.modified, d.attrs.Set = time.Now(), d.attrs.Set&^znode.AttrModified
	return nil
}

// checkWritable finds at the write what would fail the save, as shells ignore
// the errors of close.
func (fs *fileSystem) checkWritable(tree *znode.Tree, ino *inode, size int) error {
	n := ino.file.node(tree)
	if n != nil {
		size -= len(n.Data())
	}
	switch {
	case ino.draft.failed != nil:
		return ino.draft.failed
	case n == nil && ino.draft.creation == nil && !ino.file.removedHere:
		return errDeletedElsewhere
	case ino.draft.creation != nil && ino.draft.creation.doomed(tree):
		return errNameLost
	case size > 0 && tree.Size()+int64(size) > znode.MaxSize:
		return znode.ErrTreeFull
	}
	return cmp.Or(ino.checkNotReplaced(), checkLocks(tree, ino))
}

func (fs *fileSystem) truncateDraft(ino *inode, d *draft, size int) error {
	defer fs.exclusive(d)()
	return fs.locked(func(tree *znode.Tree) error {
		if ino.draft != d {
			return syscall.EBADF
		}
		if err := fs.edit(tree, ino, size); err != nil {
			return err
		}
		if !d.truncated || size < d.kept {
			d.truncated, d.kept = true, size
		}
		return nil
	})
}

func (fs *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	ino, d := fs.inodeOf(&in.InHeader)
	defer fs.exclusive(d)()
	d.noteWrite(procfs.PID(in.Pid))
	err := fs.stillWritable(&in.InHeader, d)
	appends := in.Flags&syscall.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0
	var atOnce bool
	_ = fs.locked(func(tree *znode.Tree) error {
		// A file that only appears once whole cannot be appended to bit by bit.
		atOnce = appends && d.data == nil && !ino.file.removedHere && (d.creation == nil || d.creation.suffix.Plain())
		offset := in.Offset
		if appends {
			offset = uint64(len(ino.content()))
		}
		if err == nil && atOnce {
			err = fs.checkWritable(tree, ino, 0)
		} else if err == nil {
			err = fs.writeDraft(tree, ino, offset, data)
		}
		if err != nil && err != syscall.EINTR && !atOnce { //nolint:errorlint // never wrapped
			d.failed = err
		}
		return nil
	})
	if err == nil && atOnce {
		err = fs.append(&in.InHeader, ino, data)
	}
	return uint32(len(data)), fs.answer(&in.InHeader, "", err)
}

func (fs *fileSystem) writeDraft(tree *znode.Tree, ino *inode, offset uint64, data []byte) error {
	if offset > znode.MaxData || int(offset)+len(data) > znode.MaxData {
		return znode.ErrDataTooLarge
	}
	d, e := ino.draft, extent{int(offset), int(offset) + len(data)}
	if err := fs.edit(tree, ino, max(len(ino.content()), e.end)); err != nil {
		return err
	}
	copy(d.data[e.start:], data)
	switch last := len(d.written) - 1; {
	case last >= 0 && d.written[last].end == e.start:
		d.written[last].end = e.end
	case last < maxExtents:
		d.written = append(d.written, e)
	default:
		d.truncated, d.kept = true, 0
	}
	return ino.checkNotReplaced()
}

func (fs *fileSystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	ino, d := fs.inodeOf(&in.InHeader)
	defer fs.exclusive(d)()
	return fs.answer(&in.InHeader, "", fs.locked(func(tree *znode.Tree) error {
		switch end := in.Offset + in.Length; {
		case in.Mode&^unix.FALLOC_FL_KEEP_SIZE != 0:
			return syscall.ENOTSUP
		case end > znode.MaxData:
			return znode.ErrDataTooLarge
		case in.Mode == 0 && int(end) > len(ino.content()):
			return fs.writeDraft(tree, ino, end-1, []byte{0})
		}
		return nil
	}))
}

// discard forgets what has not been saved.
func (fs *fileSystem) discard(d *draft) {
	d.edits = edits{}
	fs.budget.free(&d.charge)
}

func (fs *fileSystem) dropDraft(ino *inode) {
	if c := ino.draft.creation; c != nil && c.reservation != nil {
		fs.submit(c.reservation)
	}
	fs.discard(ino.draft)
	fs.unlist(ino)
	ino.draft = nil
}

// unlist ends the time in which a new file's holders see its draft by name.
func (fs *fileSystem) unlist(ino *inode) {
	name := ino.draft.firstName
	if fs.unsaved[name] = without(fs.unsaved[name], ino); len(fs.unsaved[name]) == 0 {
		delete(fs.unsaved, name)
	}
}
