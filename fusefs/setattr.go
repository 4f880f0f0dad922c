package fusefs

import (
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

func (fs *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	ino, d := fs.inodeOf(&in.InHeader)
	err := fs.writable(&in.InHeader)
	if ino.view != nil {
		err = syscall.EPERM
	}
	if size, ok := in.GetSize(); ok && err == nil {
		if size > znode.MaxData {
			err = znode.ErrDataTooLarge
		} else if d != nil {
			err = fs.truncateDraft(ino, d, int(size))
			// By name, a holder reaches its new file's draft. No close follows that call.
			if _, byHandle := in.GetFh(); err == nil && !byHandle {
				err = fs.saveNow(&in.InHeader, ino, d)
			}
		} else {
			err = fs.truncateNode(&in.InHeader, ino, int(size))
		}
		in.Valid &^= fuse.FATTR_MTIME // a change of data sets it anyway
	}
	if change := attrChange(in); change.Set != 0 && err == nil {
		err = fs.changeAttrs(&in.InHeader, ino, d, change)
	}
	if err == nil {
		_ = fs.locked(func(tree *znode.Tree) error {
			out.Attr = fs.attrOf(tree, ino)
			return nil
		})
	}
	return fs.answer(&in.InHeader, "", err)
}

func (fs *fileSystem) inodeOf(h *fuse.InHeader) (*inode, *draft) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	ino := fs.inodes[h.NodeId]
	return ino, ino.draft
}

func attrChange(in *fuse.SetAttrIn) (change znode.AttrChange) {
	if uid, ok := in.GetUID(); ok {
		change.Set, change.UID = change.Set|znode.AttrUID, uid
	}
	if gid, ok := in.GetGID(); ok {
		change.Set, change.GID = change.Set|znode.AttrGID, gid
	}
	if mode, ok := in.GetMode(); ok {
		change.Set, change.Mode = change.Set|znode.AttrMode, znode.Mode(mode)
	}
	if accessed, ok := in.GetATime(); ok {
		change.Set, change.Accessed = change.Set|znode.AttrAccessed, nanoseconds(accessed)
	}
	if modified, ok := in.GetMTime(); ok {
		change.Set, change.Modified = change.Set|znode.AttrModified, nanoseconds(modified)
	}
	return change
}

// nanoseconds clamps to the years 1678 to 2262, as disks clamp to their range.
func nanoseconds(t time.Time) int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return max(min(t.Unix(), limit), -limit)*int64(time.Second) + int64(t.Nanosecond())
}

// changeAttrs leaves a change to an unsaved file for its save, so that cp -p
// is one transaction.
func (fs *fileSystem) changeAttrs(h *fuse.InHeader, ino *inode, d *draft, change znode.AttrChange) error {
	defer fs.exclusive(d)()
	var op znode.Op
	var tag znode.Tag
	err := fs.locked(func(tree *znode.Tree) error {
		switch n := ino.file.node(tree); {
		case ino.file.face == dataFace:
			return checkDataMode(n, change)
		case d.unsaved():
			d.changeAttrs(change)
		case n == nil && ino.file.removedHere:
			applyAttrs(&ino.attr, change)
		default:
			op, tag = &znode.SetAttr{Ref: znode.ByID(ino.file.id), AttrChange: change}, ino.tag()
			if change.Set&znode.AttrModified != 0 { // for a superseded version
				applyAttrs(&ino.attr, znode.AttrChange{Set: znode.AttrModified, Modified: change.Modified})
			}
		}
		return nil
	})
	if op != nil {
		_, err = fs.write(h, tag, op)
	}
	return err
}

// checkDataMode accepts what copying tools set on .zdata, which has no attributes
// of its own, unless the mode would promise more secrecy than there is.
func checkDataMode(dir *znode.Node, change znode.AttrChange) error {
	if dir != nil && change.Set&znode.AttrMode != 0 && dir.DataOwnership().Mode&0o044&^change.Mode != 0 {
		return errDataMode
	}
	return nil
}

// truncateNode is truncate(2), by path: a version of its own.
func (fs *fileSystem) truncateNode(h *fuse.InHeader, ino *inode, size int) error {
	for {
		var op *znode.SetData
		err := fs.locked(func(tree *znode.Tree) error {
			n := ino.file.node(tree)
			if n == nil {
				return znode.ErrNoNode
			}
			op = ino.file.setData(resized(n.Data(), size))
			op.If = znode.IfVersion(n.Stat().Version)
			return ino.readOnly
		})
		if err == nil {
			_, err = fs.write(h, untold, op)
		}
		if !errors.Is(err, znode.ErrBadVersion) {
			return err
		}
	}
}

func (f *file) setData(data []byte) *znode.SetData {
	op := &znode.SetData{Ref: znode.ByID(f.id), Data: data}
	if data == nil {
		op.Data = []byte{} // empty, not ZooKeeper's null
	}
	if f.face == fileFace {
		op.Only = znode.File // not a symlink that was renamed over it
	}
	return op
}

// resized returns a copy of data, cut or filled with zeros.
func resized(data []byte, size int) []byte {
	resized := make([]byte, size)
	copy(resized, data)
	return resized
}
