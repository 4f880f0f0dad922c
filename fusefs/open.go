package fusefs

import (
	"maps"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/znode"
)

// A handle is an open file or directory.
type handle struct {
	ino     *inode
	writes  bool
	charge  charge
	listing []fuse.DirEntry // of a directory
	stream  *stream         // of a view
}

// A retry is an open that was answered with ESTALE, so that the kernel looks
// the name up again and the thread can be given an inode of its own.
type retry struct {
	refused uint64
	at      time.Time
}

// openedForExec is the kernel's __FMODE_EXEC.
const openedForExec = 0x20

func (fs *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	ino, _ := fs.inodeOf(&in.InHeader)
	if ino.view != nil {
		return fs.answer(&in.InHeader, "", fs.openView(in, ino, out))
	}
	writes := in.Flags&syscall.O_ACCMODE != syscall.O_RDONLY || in.Flags&syscall.O_TRUNC != 0
	if writes {
		if err := fs.writable(&in.InHeader); err != nil {
			return fs.answer(&in.InHeader, "", err)
		}
	}
	var rebound resize
	var changed bool
	var d *draft
	err := fs.locked(func(tree *znode.Tree) (err error) {
		if writes && ino.readOnly != nil {
			return ino.readOnly
		}
		ino.noteOpen(tree, in)
		if rebound, err = fs.claimInode(tree, ino, in.Pid, writes || in.Flags&openedForExec != 0); err != nil {
			return err
		}
		err = fs.open(ino, &in.InHeader, in.Flags, writes, out)
		if n := ino.file.node(tree); n != nil && ino.replaced { // since its lookup
			fs.checkTenants(ino.file, n)
		}
		d, changed = ino.draft, ino.changed && !writes
		return err
	})
	fs.resize(rebound)
	if changed { // perhaps before the kernel had the inode, and could be told
		fs.kernel.DropAttrs(ino.id)
	}
	if err == nil && in.Flags&syscall.O_TRUNC != 0 {
		if err = fs.truncateDraft(ino, d, 0); err != nil {
			fs.abandonOpen(out.Fh)
		}
	}
	return fs.answer(&in.InHeader, "", err)
}

// noteOpen makes an inode private if its one user is this writer, which saves
// the retry. Its size in the kernel may be old, so that writer must not read.
func (ino *inode) noteOpen(tree *znode.Tree, in *fuse.OpenIn) {
	ino.exposed, ino.foundBy = ino.exposed || ino.foundBy != in.Pid, 0
	alone := ino.public && !ino.exposed && ino.opens == 0
	if n := ino.file.node(tree); n != nil && alone && in.Flags&syscall.O_ACCMODE == syscall.O_WRONLY {
		ino.bind(n)
		ino.public, ino.reservedFor = false, in.Pid
	}
}

// claimInode lets an open have ino if it is sure to have it alone. A writer
// needs a private one, that no other thread's stat can have reached. So does
// exec, which the helper's open for writing would fail with ETXTBSY.
func (fs *fileSystem) claimInode(tree *znode.Tree, ino *inode, thread uint32, private bool) (rebound resize, _ error) {
	earlier, retrying := fs.retries[thread]
	delete(fs.retries, thread)
	unused := ino.version != nil && ino.opens == 0
	switch {
	case (unused || ino.draft != nil) && (!ino.public && ino.reservedFor == thread || !private):
	case retrying && earlier.refused == ino.id:
		// No name led here but /proc/PID/fd or a bind mount, so there is no other.
		if ino.version == nil {
			n := ino.file.node(tree)
			if n == nil {
				return rebound, znode.ErrNoNode
			}
			rebound = ino.rebind(n)
		}
	default:
		if len(fs.retries) > 1024 { // of threads that never came back
			maps.DeleteFunc(fs.retries, func(_ uint32, r retry) bool { return time.Since(r.at) > time.Minute })
		}
		fs.retries[thread] = retry{ino.id, time.Now()}
		if ino.opens > 0 {
			ino.retire()
		}
		return rebound, syscall.ESTALE
	}
	if private {
		ino.retire()
	}
	return rebound, nil
}

func (fs *fileSystem) open(ino *inode, h *fuse.InHeader, flags uint32, writes bool, out *fuse.OpenOut) error {
	ino.admit(h, flags)
	handle, err := fs.newHandle(ino, len(ino.version.data), out)
	if err != nil {
		return err
	}
	if handle.writes, ino.version.opened = writes, time.Now(); ino.version.superseded {
		ino.noteOutdated()
	}
	if writes {
		if ino.draft == nil {
			ino.draft = &draft{writers: openedBy(procfs.PID(h.Pid))}
		}
		ino.draft.handles++
	}
	if out.OpenFlags = fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH; ino.draft != nil {
		out.OpenFlags = fuse.FOPEN_DIRECT_IO
	}
	return nil
}

func (fs *fileSystem) newHandle(ino *inode, bytes int, out *fuse.OpenOut) (*handle, error) {
	h := &handle{ino: ino}
	if err := fs.budget.set(&h.charge, handleCost+bytes); err != nil {
		return nil, err
	}
	ino.opens++
	out.Fh = fs.newID()
	fs.handles[out.Fh] = h
	return h, nil
}

func (fs *fileSystem) handle(fh uint64) *handle {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.handles[fh]
}

// abandonOpen ends a writer's handle that the kernel is not going to hear of.
func (fs *fileSystem) abandonOpen(fh uint64) {
	fs.mu.Lock()
	fs.handles[fh].ino.draft.handles--
	fs.mu.Unlock()
	fs.closeHandle(fh)
}

func (fs *fileSystem) closeHandle(fh uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	h := fs.handles[fh]
	delete(fs.handles, fh)
	fs.budget.free(&h.charge)
	ino, f := h.ino, h.ino.file
	if ino.opens--; ino.opens > 0 {
		return
	}
	if v := ino.version; v != nil {
		if ino.draft != nil || v.superseded || len(v.data) != v.first || v.number != f.number {
			ino.version, f.outdated = nil, without(f.outdated, ino)
		}
		if ino.draft != nil {
			fs.dropDraft(ino)
		}
		// Its name most likely still leads to it, which saves the next lookup a round.
		if f.current == nil && ino.readOnly == nil && f.id != 0 {
			f.makeCurrent(ino)
		}
	}
	fs.dropIfUnused(ino)
}
