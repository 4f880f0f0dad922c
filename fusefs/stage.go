package fusefs

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

// A stage answers the helper's requests from the scene, and passes the rest on.
// The helper's calls all succeed, change nothing, and wait for nothing.
type stage struct{ *fileSystem }

var _ fuse.RawFileSystem = stage{}

func (st stage) isHelper(h *fuse.InHeader) bool {
	return h.Pid != 0 && h.Pid == st.replays.thread.Load()
}

// act runs one of the helper's requests.
func (st stage) act(do func(*znode.Tree, *scene) error) fuse.Status {
	return fuse.ToStatus(st.locked(func(tree *znode.Tree) error { return do(tree, &st.replays.scene) }))
}

func (st stage) Lookup(cancel <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if !st.isHelper(h) {
		return st.fileSystem.Lookup(cancel, h, name, out)
	}
	return st.act(func(tree *znode.Tree, s *scene) error {
		parent := st.inodes[h.NodeId].file
		at := place{parent.id, name}
		switch {
		case s.verb == helper.Probe:
			return syscall.ENOENT
		case name == backstage:
			st.present(tree, st.backstageInode(), out)
		case at == s.at && s.present:
			st.present(tree, st.actor(s, parent), out)
		case s.directories[at] != 0:
			dir := st.track(fileKey{s.directories[at], directoryFace})
			if dir.current == nil {
				dir.parent, dir.name = parent, name
				dir.makeCurrent(st.newInode(dir))
			} else if dir.parent != nil && (place{dir.parent.id, dir.name}) != at {
				// It has just been renamed, and finding it here would move it back.
				// Unlike other errors, this one leaves the kernel's entry alone.
				return syscall.EINTR
			}
			st.present(tree, dir.current, out)
		default:
			return syscall.ENOENT
		}
		return nil
	})
}

func (st stage) backstageInode() *inode {
	if st.backstage == nil || st.inodes[st.backstage.id] == nil {
		st.backstage = st.newInode(st.untracked(directoryFace))
	}
	return st.backstage
}

// actor returns the scene's inode, or an extra if the kernel has none.
func (st stage) actor(s *scene, parent *file) *inode {
	if f := st.files[fileKey{s.replay.id, directoryFace}]; f != nil && s.face == directoryFace {
		s.actor = f.current // it may have been entered since the change
	}
	if s.actor == nil || st.inodes[s.actor.id] == nil {
		s.actor = st.newInode(st.untracked(s.face))
	}
	if f := s.actor.file; f.face == directoryFace {
		f.parent, f.name = parent, s.at.name
	}
	return s.actor
}

func (st stage) present(tree *znode.Tree, ino *inode, out *fuse.EntryOut) {
	ino.lookups++
	*out = fuse.EntryOut{NodeId: ino.id, Generation: uint64(st.generation), Attr: st.stageAttr(tree, ino)}
	out.SetAttrTimeout(st.attrTime(tree, ino))
}

// attrTime lets the kernel keep what the helper is shown, if that is the truth or
// an extra's. Otherwise each replay would cost other callers their cached attributes.
func (st stage) attrTime(tree *znode.Tree, ino *inode) time.Duration {
	if ino.file.id == 0 {
		return maxAttrTime
	}
	if _, arriving := st.replays.arrivals[ino.file.id]; arriving || st.user.Uid != 0 || ino.file.node(tree) == nil {
		return 0
	}
	return ino.cacheFor(attrTimeWithin(st.peer.Cluster().SpareLease()))
}

// stageAttr shows a deleted node as linked. Unless the helper is root, it shows
// everything as its own: they are never cached, so nobody else goes by that.
func (st stage) stageAttr(tree *znode.Tree, ino *inode) fuse.Attr {
	attr := st.attrOf(tree, ino)
	attr.Nlink = max(attr.Nlink, 1)
	if attr.Mode == 0 || st.user.Uid != 0 {
		attr.Ino = max(attr.Ino, ino.file.number)
		attr.Uid, attr.Mode = st.user.Uid, attr.Mode|fileTypes[ino.file.face]|0o600
		if ino.file.face == directoryFace {
			attr.Mode |= 0o100
		}
	}
	return attr
}

func (st stage) attr(id uint64, out *fuse.AttrOut) fuse.Status {
	return st.act(func(tree *znode.Tree, _ *scene) error {
		ino := st.inodes[id]
		out.Attr, ino.settled = st.stageAttr(tree, ino), true
		out.SetTimeout(st.attrTime(tree, ino))
		return nil
	})
}

func (st stage) make(h *fuse.InHeader, out *fuse.EntryOut) fuse.Status {
	return st.act(func(tree *znode.Tree, s *scene) error {
		s.present = true
		st.present(tree, st.actor(s, st.inodes[h.NodeId].file), out)
		return nil
	})
}

func (st stage) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		st.replays.awaitArrival(cancel, in.NodeId)
		return st.fileSystem.GetAttr(cancel, in, out)
	}
	return st.attr(in.NodeId, out)
}

func (st stage) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.SetAttr(cancel, in, out)
	}
	return st.attr(in.NodeId, out)
}

func (st stage) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.Mkdir(cancel, in, name, out)
	}
	return st.make(&in.InHeader, out)
}

func (st stage) Symlink(cancel <-chan struct{}, h *fuse.InHeader, to, name string, out *fuse.EntryOut) fuse.Status {
	if !st.isHelper(h) {
		return st.fileSystem.Symlink(cancel, h, to, name, out)
	}
	return st.make(h, out)
}

func (st stage) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.Create(cancel, in, name, out)
	}
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH
	return st.make(&in.InHeader, &out.EntryOut)
}

func (st stage) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.Open(cancel, in, out)
	}
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH
	return fuse.OK
}

func (st stage) Rename(cancel <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.Rename(cancel, in, oldName, newName)
	}
	return st.act(func(_ *znode.Tree, s *scene) error {
		if s.actor != nil && s.face == directoryFace {
			s.actor.file.parent, s.actor.file.name = st.inodes[in.Newdir].file, newName
		}
		return nil
	})
}

func (st stage) Unlink(cancel <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	if !st.isHelper(h) {
		return st.fileSystem.Unlink(cancel, h, name)
	}
	return fuse.OK
}

func (st stage) Rmdir(cancel <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	if !st.isHelper(h) {
		return st.fileSystem.Rmdir(cancel, h, name)
	}
	return fuse.OK
}

func (st stage) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.Fallocate(cancel, in)
	}
	return fuse.OK
}

func (st stage) SetXAttr(cancel <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	if !st.isHelper(&in.InHeader) {
		return st.fileSystem.SetXAttr(cancel, in, name, value)
	}
	return fuse.OK
}
