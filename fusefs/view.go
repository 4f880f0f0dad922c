package fusefs

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/fusefs/suffix"
	"znodefs/session"
	"znodefs/xattr"
	"znodefs/znode"
)

// A view is the inode of NAME@stat, @watch, @events or @gone, or of DIR/@last.
type view struct {
	target
	link string // of @last
}

// subject returns the node that the view is of, or nil, and its path.
func (v *view) subject(tree *znode.Tree) (*znode.Node, string, error) {
	dir := tree.Node(v.dir)
	switch {
	case dir == nil:
		return nil, "", znode.ErrNoNode
	case v.name == "" || v.data:
		return dir, dir.Path(), nil
	}
	n := child(dir, v.name)
	if n != nil && v.suffix.Ephemeral != suffix.Nobody && n.ID() != v.key.id {
		n = nil // not the one whose owner was checked
	}
	return n, znode.JoinPath(dir.Path(), v.name), nil
}

func (fs *fileSystem) lookUpView(h *fuse.InHeader, t target, name string, out *fuse.EntryOut) error {
	v := &view{target: t}
	if t.suffix.View == suffix.Last {
		lineage, err := procfs.ReaderLineageOf(procfs.PID(h.Pid))
		if v.link = fs.last.Name(lineage, t.dir); err != nil || v.link == "" {
			return cmp.Or[error](err, znode.ErrNoNode)
		}
	} else if t.name != "" {
		if err := znode.CheckName(t.name); err != nil {
			return err
		}
	}
	return fs.locked(func(tree *znode.Tree) error {
		n, _, err := v.subject(tree)
		if err != nil || n == nil && t.suffix.View == suffix.Stat {
			return znode.ErrNoNode
		}
		face, owner := fileFace, znode.Ownership{UID: fs.user.Uid, GID: fs.user.Gid, Mode: 0o444}
		if v.link != "" {
			face, owner.Mode = symlinkFace, 0o777
		} else if n != nil && t.suffix.View != suffix.Gone {
			owner = fs.localOwner(n.Ownership())
			owner.Mode &= 0o444
		}
		ino, now := fs.newInode(fs.untracked(face)), time.Now().UnixNano()
		ino.view = v
		ino.attr = fuse.Attr{
			Ino:  viewNumbers + uint64(crc32.Update(uint32(t.dir), crc32.IEEETable, []byte(name))),
			Mode: fileTypes[face], Nlink: 1, Size: uint64(len(v.link)), Blksize: blockSize,
		}
		setAttrs(&ino.attr, owner, znode.Times{Accessed: now, Modified: now, Changed: now})
		fs.entry(tree, ino, 0, out)
		return nil
	})
}

func (fs *fileSystem) openView(in *fuse.OpenIn, ino *inode, out *fuse.OpenOut) error {
	if in.Flags&syscall.O_ACCMODE != syscall.O_RDONLY || in.Flags&syscall.O_TRUNC != 0 {
		return syscall.EACCES
	}
	if _, err := fs.fresh(&in.InHeader); err != nil {
		return err
	}
	v := ino.view
	s := &stream{fs: fs, kind: v.suffix.View, who: fs.credentialsOf(&in.InHeader), woken: make(chan struct{}, 1)}
	return fs.locked(func(tree *znode.Tree) error {
		delete(fs.retries, in.Pid)
		n, path, err := v.subject(tree)
		if err != nil {
			return err
		}
		if err := fs.checkSubject(v, n, s.who); err != nil {
			return err
		}
		h, err := fs.newHandle(ino, 0, out)
		if err != nil {
			return err
		}
		h.stream, s.path, s.zxid = s, path, tree.Zxid()
		if out.OpenFlags = fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH; s.kind != suffix.Stat {
			out.OpenFlags |= fuse.FOPEN_NONSEEKABLE
		}
		fs.arm(tree, s, v, n)
		return nil
	})
}

// checkSubject is for the open, when it may be another node than at the lookup.
func (fs *fileSystem) checkSubject(v *view, n *znode.Node, who credentials) error {
	switch kind := v.suffix.View; {
	case n == nil && kind == suffix.Stat:
		return znode.ErrNoNode
	case n == nil && kind != suffix.Gone && v.suffix.Version != 0:
		return znode.ErrBadVersion // or the watcher would miss the delete
	case n == nil:
		return nil
	case kind == suffix.Stat && !who.may(mayRead, fs.localOwner(n.Ownership())):
		return syscall.EACCES
	}
	return v.suffix.Version.Check(n.Stat().Version)
}

func (fs *fileSystem) arm(tree *znode.Tree, s *stream, v *view, n *znode.Node) {
	switch s.kind {
	case suffix.Stat:
		s.queued, s.end = fs.statText(tree, n), io.EOF
	case suffix.Watch:
		fs.streams[s] = struct{}{}
		fs.peer.Watches.Add(s, s.path, session.WatchPersistent) // an event that it may not see must not use it up
	case suffix.Events:
		fs.streams[s] = struct{}{}
		s.stateChanged(stateOf(fs.peer.Connected() || !fs.opts.StaleReads), s.zxid)
		fs.peer.Watches.Add(s, s.path, session.WatchRecursive)
	case suffix.Gone:
		owned := v.suffix.Ephemeral != suffix.Nobody
		if n == nil && (owned || !tree.Reserved(v.dir, v.name)) {
			s.end = io.EOF
			return
		}
		if owned {
			s.over = func() bool {
				hosted := fs.peer.Hosted(v.session.ID)
				return hosted == nil || hosted.SafeFor() <= pollEvery
			}
		} else if n == nil {
			s.over = func() bool { return fs.vacant(v.place) }
		}
		fs.peer.Watches.Add(s, s.path, session.WatchPersistent)
	}
}

// vacant reports whether a name is neither a node nor reserved for one.
func (fs *fileSystem) vacant(p place) (vacant bool) {
	fs.peer.Read(func(tree *znode.Tree) {
		_, err := tree.Find(p.ref(), nil, 0)
		vacant = err != nil && !tree.Reserved(p.dir, p.name)
	})
	return vacant
}

func (fs *fileSystem) statText(tree *znode.Tree, n *znode.Node) []byte {
	text := xattr.StatLines(n.Stat())
	s, held := tree.Session(n.Lifetime().Owner())
	for _, family := range []znode.LockFamily{znode.Flock, znode.Fcntl} {
		if queue := tree.LockQueue(znode.LockKey{File: n.ID(), Family: family}); !held && len(queue) > 0 {
			s, held = tree.Session(queue[0].Session)
		}
	}
	if !held {
		return text
	}
	text = fmt.Appendf(text, "host=%s\n", s.Holder.Host)
	if s.Holder.PID != 0 {
		text = fmt.Appendf(text, "pid=%d\ncommand=%s\n", s.Holder.PID, s.Holder.Command)
	}
	if hosted := fs.peer.Hosted(s.ID); hosted != nil {
		text = fmt.Appendf(text, "safeMillis=%d\n", hosted.SafeFor().Milliseconds())
	}
	return text
}
