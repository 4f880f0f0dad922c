package fusefs

import (
	"bytes"
	"slices"

	"znodefs/znode"
)

// Changed brings the kernel's inodes in line with the tree.
func (fs *fileSystem) Changed(tree *znode.Tree, events []znode.Event) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.zxid = tree.Zxid()
	for i := range events {
		event := &events[i]
		switch event.Type {
		case znode.LockChanged:
			for _, r := range tree.LockQueue(event.Lock) {
				if !r.Held {
					break
				}
				fs.wakeLockWaiter(r.Locker)
			}
		case znode.SessionEnded:
			fs.sessionEnded(event.Session)
		case znode.SessionPlaced:
		default:
			fs.replays.note(tree, event)
			fs.nodeChanged(tree, event)
		}
	}
}

func (fs *fileSystem) sessionEnded(id znode.SessionID) {
	if !fs.owners.Expects(id) {
		return
	}
	fs.peer.Log().Warn("a session expired while this peer was cut off: its ephemeral nodes and locks are gone", "session", id)
	fs.wakeLockWaiters(func(locker znode.Locker) bool { return locker.Session == id })
	fs.announce(expired)
	if fs.peer.Connected() {
		fs.announce(connected)
	}
}

// ConnectionChanged tells the readers of @events and @watch.
func (fs *fileSystem) ConnectionChanged(hasQuorum bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.announce(stateOf(hasQuorum))
}

func (fs *fileSystem) announce(state state) {
	for s := range fs.streams {
		s.stateChanged(state, fs.zxid)
	}
}

func (fs *fileSystem) nodeChanged(tree *znode.Tree, event *znode.Event) {
	if event.Type == znode.NodeMoved {
		fs.moved(event)
		return
	}
	// A directory's link count includes a child that may just have become one.
	if parent := event.Node.Parent(); parent != nil && event.Type != znode.NodeCreated && event.Type != znode.NodeDeleted {
		if kind := event.Node.Kind(); kind.IsDir() && fs.files[fileKey{event.Node.ID(), fileFace}] != nil ||
			!kind.IsDir() && event.Node.Stat().Version == 1 {
			fs.invalidate(fs.files[fileKey{parent.ID(), directoryFace}])
		}
	}
	for face := range face(len(fileTypes)) {
		f := fs.files[fileKey{event.Node.ID(), face}]
		if f == nil {
			continue
		}
		fs.invalidate(f)
		n := f.node(tree)
		if n == nil && event.Type == znode.NodeDeleted {
			f.removedHere = fs.tagOf(event) == told
		}
		fromSnapshot := event.Origin == 0 && event.Type.Watchable()
		if fromSnapshot && n != nil && event.Type == znode.NodeDataChanged { // which may have been a rename
			fs.checkTenants(f, n)
		}
		if n == nil || event.Type == znode.NodeDataChanged || fromSnapshot {
			for _, ino := range f.inodes {
				if v := ino.version; v != nil && !v.superseded {
					ino.follow(n, event.Cause == znode.ByAppend || fromSnapshot && n != nil && bytes.HasPrefix(n.Data(), v.data))
				}
			}
		}
	}
}

// follow decides what becomes of an inode's version when its node's data changes.
func (ino *inode) follow(n *znode.Node, appended bool) {
	switch v := ino.version; {
	case ino.opens == 0 && ino.public:
		ino.version = nil
	case appended && n != nil && !ino.shutOut:
		v.data, v.stat = n.Data(), n.Stat()
		ino.retire()
	default:
		v.superseded = true
		ino.retire()
		ino.noteOutdated()
	}
}

func (ino *inode) noteOutdated() {
	if f := ino.file; ino.opens > 0 && ino.draft == nil && ino.version.number == f.number && !slices.Contains(f.outdated, ino) {
		f.outdated = append(f.outdated, ino)
	}
}

// moved lets the inodes of a file that was renamed over another become that one's.
func (fs *fileSystem) moved(event *znode.Event) {
	source := fs.files[keyOf(event.From)]
	toldHere := fs.tagOf(event) == told
	if event.From.ID() == event.Node.ID() {
		if source != nil && toldHere && source.face == directoryFace {
			source.parent, source.name = fs.files[keyOf(event.Node.Parent())], event.Node.Name()
		}
		return
	}
	target := fs.files[keyOf(event.Node)]
	if target != nil {
		fs.invalidate(target)
		fs.checkTenants(target, event.Node)
		for _, ino := range target.inodes {
			ino.replaced = true
			if v := ino.version; v != nil && !v.superseded {
				ino.follow(event.Node, false)
			}
		}
		if toldHere { // the kernel takes that inode for deleted
			target.current = nil
		}
	}
	if source == nil {
		return
	}
	target = fs.track(keyOf(event.Node))
	if target.current == nil && len(target.outdated) == 0 {
		target.number = source.number // as after a local rename
	}
	for _, ino := range slices.Clone(source.inodes) {
		fs.moveTo(target, ino)
	}
	fs.wakeLockWaiters(func(znode.Locker) bool { return true })
}

func (fs *fileSystem) invalidate(f *file) {
	if f == nil {
		return
	}
	for _, ino := range f.inodes {
		if ino.changed = true; ino.cached {
			ino.cached, fs.staleAttrs = false, append(fs.staleAttrs, ino.id)
		}
	}
}

// Settle has the kernel drop attributes. That takes none of its locks, unlike
// dropping an entry, whose directory a local mkdir holds while it awaits us.
func (fs *fileSystem) Settle() {
	fs.mu.Lock()
	stale := fs.staleAttrs
	fs.staleAttrs = nil
	fs.mu.Unlock()
	for _, id := range stale {
		fs.kernel.DropAttrs(id)
	}
	fs.replays.wake()
}
