package fusefs

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/fusefs/suffix"
	"znodefs/znode"
)

// Lookup never lets the kernel cache an entry. It retries only once after a
// stale one, and Open needs that retry.
func (fs *fileSystem) Lookup(_ <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	attrTime, err := fs.fresh(h)
	if err != nil {
		return fs.answer(h, name, err)
	}
	var t target
	var unsaved []*inode
	err = fs.locked(func(tree *znode.Tree) (err error) {
		if t, _, err = fs.resolve(tree, h.NodeId, name); err != nil || !t.suffix.Plain() {
			return err
		}
		if unsaved = fs.unsavedAt(t, h.Pid); unsaved != nil {
			return nil
		}
		return fs.enter(tree, h, t, attrTime, out)
	})
	switch {
	case err != nil:
	case unsaved != nil:
		err = fs.lookUpUnsaved(h, t, unsaved, out)
	case !t.suffix.Plain():
		err = fs.lookUpSuffixed(h, t, name, out)
	}
	if err != nil { // no open is going to follow
		fs.mu.Lock()
		delete(fs.retries, h.Pid)
		fs.mu.Unlock()
	}
	return fs.answer(h, name, err)
}

// enter answers with the inode for a target.
func (fs *fileSystem) enter(tree *znode.Tree, h *fuse.InHeader, t target, attrTime time.Duration, out *fuse.EntryOut) error {
	n := (&file{fileKey: t.key}).node(tree)
	if n == nil {
		return znode.ErrNoNode
	}
	if err := t.suffix.Version.Check(n.Stat().Version); err != nil {
		return err
	}
	f := fs.track(t.key)
	fs.renumber(f)
	regular := fileTypes[f.face] == syscall.S_IFREG
	_, retrying := fs.retries[h.Pid]
	// A suffixed name needs an inode of its own, or it would rename a working
	// directory. Threads outside our PID namespace all have the id 0.
	private := !t.suffix.Plain() || regular && (retrying || h.Pid == 0)
	ino := f.current
	if private || ino == nil {
		if ino = fs.newInode(f); regular {
			ino.bind(n)
		}
		if private {
			ino.reservedFor, ino.readOnly = h.Pid, writeRefusal(t.suffix)
		} else {
			f.makeCurrent(ino)
		}
	}
	ino.noteLookup(h.Pid)
	if f.face == directoryFace && !private {
		f.parent, f.name = fs.inodes[h.NodeId].file, t.name
	}
	fs.entry(tree, ino, attrTime, out)
	return nil
}

func writeRefusal(name suffix.Name) error {
	switch {
	case name.Version != 0:
		return errWriteToVersion
	case name.Ephemeral != suffix.Nobody || name.TTL != 0:
		return znode.ErrNodeExists // these names only ever create
	}
	return nil
}

func (fs *fileSystem) entry(tree *znode.Tree, ino *inode, attrTime time.Duration, out *fuse.EntryOut) {
	if _, arriving := fs.replays.arrivals[ino.file.id]; arriving {
		attrTime = 0 // see awaitArrival
	}
	ino.lookups++
	*out = fuse.EntryOut{NodeId: ino.id, Generation: uint64(fs.generation), Attr: fs.attrOf(tree, ino)}
	out.SetAttrTimeout(ino.cacheFor(attrTime))
}

func (fs *fileSystem) lookUpSuffixed(h *fuse.InHeader, t target, name string, out *fuse.EntryOut) error {
	if t.suffix.Sequential {
		t.key = fs.justMade(h, t.dir, name)
	} else if err := fs.checkOwner(h, t); err != nil {
		return err
	}
	if t.suffix.View != "" {
		return fs.lookUpView(h, t, name, out)
	}
	return fs.locked(func(tree *znode.Tree) error { return fs.enter(tree, h, t, 0, out) })
}

// lastMkdir is the directory that each mkdir -m NAME@sequential has just made.
// That opens the name again to set the mode, and fails if it finds nothing.
type lastMkdir map[procfs.Process]madeDirectory

type madeDirectory struct {
	place
	id znode.ID
}

func (fs *fileSystem) rememberMkdir(caller procfs.Step, made madeDirectory) {
	setsMode := func(arg string) bool {
		return strings.HasPrefix(arg, "--m") || strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "m")
	}
	if caller.Args[0] != "mkdir" || !slices.ContainsFunc(caller.Args, setsMode) {
		return
	}
	remembered := lastMkdir{caller.Process: made}
	for process, earlier := range fs.lastMkdir {
		if process != caller.Process && !process.Reaped() {
			remembered[process] = earlier
		}
	}
	fs.lastMkdir = remembered
}

func (fs *fileSystem) justMade(h *fuse.InHeader, dir znode.ID, name string) fileKey {
	fs.mu.Lock()
	remembered := fs.lastMkdir
	fs.mu.Unlock()
	for process, made := range remembered {
		if process.PID == procfs.PID(h.Pid) && made.place == (place{dir, name}) && process.Alive() {
			return fileKey{made.id, directoryFace}
		}
	}
	return fileKey{}
}

// unsavedAt returns the new files by a target's name that await their first save.
func (fs *fileSystem) unsavedAt(t target, thread uint32) (unsaved []*inode) {
	if _, retrying := fs.retries[thread]; retrying {
		return nil
	}
	for _, ino := range fs.unsaved[t.place] {
		if ino.file.id == t.key.id || !t.exists() && (ino.file.id == 0 || t.data) {
			unsaved = append(unsaved, ino)
		}
	}
	return unsaved
}

// lookUpUnsaved shows a new file to the processes that have it open, so that
// they can chmod, rename or delete it by name. Others do not see it yet.
func (fs *fileSystem) lookUpUnsaved(h *fuse.InHeader, t target, unsaved []*inode, out *fuse.EntryOut) error {
	held := fs.heldBy(h, unsaved)
	return fs.locked(func(tree *znode.Tree) error {
		if len(held) > 0 && held[0].opens > 0 {
			held[0].reservedFor = h.Pid // so that a second open shares the draft
			held[0].noteLookup(h.Pid)
			fs.entry(tree, held[0], 0, out)
			return nil
		}
		return fs.enter(tree, h, t, 0, out)
	})
}

// heldBy returns those of inodes that the caller has open.
func (fs *fileSystem) heldBy(h *fuse.InHeader, inodes []*inode) (held []*inode) {
	thread := procfs.PID(h.Pid)
	for _, ino := range inodes {
		_, holds, err := thread.Holds(fs.identify(ino), false)
		if errors.Is(err, procfs.ErrHidden) && thread != 0 {
			leader := thread.Leader()
			fs.mu.Lock()
			holds = ino.draft != nil && ino.draft.opener == leader
			fs.mu.Unlock()
		}
		if holds {
			held = append(held, ino)
		}
	}
	return held
}

func (fs *fileSystem) identify(ino *inode) procfs.Inode {
	return procfs.Inode{NodeID: ino.id, Generation: fs.generation}
}

func (fs *fileSystem) Readlink(_ <-chan struct{}, h *fuse.InHeader) (link []byte, _ fuse.Status) {
	err := fs.locked(func(tree *znode.Tree) error {
		ino := fs.inodes[h.NodeId]
		if ino.view != nil {
			link = []byte(ino.view.link)
		} else if n := ino.file.node(tree); n != nil {
			link = n.Data()
		} else {
			return syscall.ESTALE // the kernel looks the name up again
		}
		if len(link) >= syscall.PathMax { // set on the wire
			return znode.ErrNameTooLong
		}
		return nil
	})
	return link, fs.answer(h, "", err)
}
