package fusefs

import (
	"slices"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

const (
	blockSize = 4096
	// renumberAfter is how long an older version is open before st_ino changes.
	renumberAfter = 200 * time.Millisecond
)

var fileTypes = [...]uint32{
	directoryFace: syscall.S_IFDIR, fileFace: syscall.S_IFREG, symlinkFace: syscall.S_IFLNK, dataFace: syscall.S_IFREG,
}

func (fs *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	fs.mu.Lock()
	ino := fs.inodes[in.NodeId]
	live := ino.followsNode()
	fs.mu.Unlock()
	var attrTime time.Duration
	if live {
		var err error
		if attrTime, err = fs.fresh(&in.InHeader); err != nil {
			return fs.answer(&in.InHeader, "", err)
		}
	}
	var grown resize
	_ = fs.locked(func(tree *znode.Tree) error {
		grown, ino.settled = ino.grow(), true
		out.Attr = fs.attrOf(tree, ino)
		out.SetTimeout(ino.cacheFor(attrTime))
		return nil
	})
	fs.resize(grown)
	return fuse.OK
}

// followsNode reports whether what ino shows can change with the tree.
func (ino *inode) followsNode() bool {
	return ino.file.id != 0 && (ino.version == nil || !ino.version.superseded) && !ino.draft.hasContent()
}

// cacheFor says how long the kernel may keep ino's attributes.
func (ino *inode) cacheFor(attrTime time.Duration) time.Duration {
	// A directory's first LOOKUP may land after its invalidation. A file's may
	// too, but each use of a file starts with another LOOKUP.
	racy := !ino.settled && ino.file.face == directoryFace
	// An invalidation voids a GETATTR under way, so a growing file would seem to end.
	growing := ino.version != nil && len(ino.version.data) > ino.version.first
	if racy || growing || ino.draft != nil {
		return 0
	}
	ino.cached = ino.cached || attrTime > 0
	return attrTime
}

// attrOf brings ino.attr up to date, and returns it.
func (fs *fileSystem) attrOf(tree *znode.Tree, ino *inode) fuse.Attr {
	f, v, attr := ino.file, ino.version, ino.attr
	if n := f.node(tree); n != nil {
		attr = fs.nodeAttr(n, f.face)
		attr.Ino = f.number
		if v != nil && v.superseded && ino.attr.Mode != 0 {
			attr.Mtime, attr.Mtimensec = ino.attr.Mtime, ino.attr.Mtimensec
		}
	} else if f.id != 0 {
		attr.Nlink = 0
	}
	if v != nil {
		attr.Ino, attr.Size = v.number, uint64(v.size)
	}
	ino.attr = attr
	if ino.draft != nil {
		ino.draft.overlay(&attr)
	}
	attr.Blocks = (attr.Size + 511) / 512
	return attr
}

func (fs *fileSystem) nodeAttr(n *znode.Node, face face) fuse.Attr {
	owner, times := n.Ownership(), n.Times()
	attr := fuse.Attr{Nlink: 1, Size: uint64(len(n.Data())), Blksize: blockSize}
	switch face {
	case directoryFace:
		attr.Size, attr.Nlink = 0, uint32(2+n.NumDirectories())
		if n.ID() == znode.RootID {
			attr.Nlink-- // /zookeeper is hidden
		}
	case dataFace:
		owner, times.Modified = n.DataOwnership(), n.Stat().Mtime*1e6
	}
	attr.Mode = fileTypes[face]
	setAttrs(&attr, fs.localOwner(owner), times)
	return attr
}

func (fs *fileSystem) localOwner(owner znode.Ownership) znode.Ownership {
	if owner.UID == znode.MountingUser {
		owner.UID = fs.user.Uid
	}
	if owner.GID == znode.MountingUser {
		owner.GID = fs.user.Gid
	}
	return owner
}

func setAttrs(attr *fuse.Attr, owner znode.Ownership, times znode.Times) {
	attr.Uid, attr.Gid, attr.Mode = owner.UID, owner.GID, attr.Mode&syscall.S_IFMT|uint32(owner.Mode)
	accessed, modified, changed := time.Unix(0, times.Accessed), time.Unix(0, times.Modified), time.Unix(0, times.Changed)
	attr.SetTimes(&accessed, &modified, &changed)
}

func ownershipOf(attr *fuse.Attr) znode.Ownership {
	return znode.Ownership{UID: attr.Uid, GID: attr.Gid, Mode: znode.Mode(attr.Mode & 0o7777)}
}

func applyAttrs(attr *fuse.Attr, change znode.AttrChange) {
	owner := ownershipOf(attr)
	times := znode.Times{Accessed: attr.AccessTime().UnixNano(), Modified: attr.ModTime().UnixNano(), Changed: attr.ChangeTime().UnixNano()}
	change.ApplyTo(&owner, &times)
	setAttrs(attr, owner, times)
}

// renumber changes st_ino once an older version has been open for a while. If it
// never changed, tail -F would stay on the old version; if it changed with each,
// cp would report a file that is being rewritten as replaced.
func (fs *fileSystem) renumber(f *file) {
	if slices.ContainsFunc(f.outdated, func(ino *inode) bool { return time.Since(ino.version.opened) > renumberAfter }) {
		f.number, f.outdated = spareNumbers+fs.newID(), nil
		if f.current != nil && f.current.version != nil {
			f.current.retire()
		}
	}
}
