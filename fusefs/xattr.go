package fusefs

import (
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/xattr"
	"znodefs/znode"
)

var xattrNames = xattr.Names()

func (fs *fileSystem) ListXAttr(_ <-chan struct{}, h *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	fs.mu.Lock()
	key := fs.inodes[h.NodeId].file.fileKey
	fs.mu.Unlock()
	// Linux allows no user attributes on symlinks. Those of .zdata are its
	// directory's, and copying tools should not set them twice.
	if key.id == 0 || key.face == symlinkFace || key.face == dataFace {
		return 0, fuse.OK
	}
	return fill(dest, xattrNames)
}

func fill(dest, value []byte) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

func (fs *fileSystem) GetXAttr(_ <-chan struct{}, h *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	if !strings.HasPrefix(name, "user.") {
		return 0, fuse.ENOTSUP // so ls -l stops asking for labels and POSIX ACLs
	}
	var value []byte
	_, err := fs.fresh(h)
	if err == nil {
		err = fs.locked(func(tree *znode.Tree) (err error) {
			value, err = fs.xattrOf(tree, fs.inodes[h.NodeId], name, credentials{uid: h.Uid})
			return err
		})
	}
	if err != nil {
		return 0, fs.answer(h, "", err)
	}
	return fill(dest, value)
}

func (fs *fileSystem) xattrOf(tree *znode.Tree, ino *inode, name string, who credentials) ([]byte, error) {
	var stat znode.Stat
	switch n := ino.file.node(tree); {
	case n != nil && name == xattr.ACL:
		return xattr.FormatACL(n.ACL(), who.owns(fs.localOwner(n.Ownership()))), nil
	case ino.version != nil && ino.version.superseded:
		stat = ino.version.stat // that of the bytes that the open file reads
	case n != nil:
		stat = n.Stat()
	case ino.file.id != 0:
		return nil, znode.ErrNoNode
	default:
		return nil, syscall.ENODATA
	}
	value, err := xattr.Stat(stat, name)
	if err != nil {
		return nil, syscall.ENODATA
	}
	return value, nil
}

func (fs *fileSystem) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	if name != xattr.ACL {
		return fuse.ENOTSUP
	}
	return fs.answer(&in.InHeader, "", fs.setACL(&in.InHeader, value))
}

func (fs *fileSystem) setACL(h *fuse.InHeader, text []byte) error {
	if err := fs.writable(h); err != nil {
		return err
	}
	ino, d := fs.inodeOf(h)
	defer fs.exclusive(d)()
	var op znode.Op
	var tag znode.Tag
	err := fs.locked(func(tree *znode.Tree) error {
		if ino.view != nil || ino.file.face == dataFace {
			return syscall.ENOTSUP
		}
		if owner := fs.attrOf(tree, ino).Uid; h.Uid != 0 && h.Uid != owner {
			return syscall.EPERM
		}
		acl, err := xattr.ParseACL(text)
		switch n := ino.file.node(tree); {
		case err != nil:
		case d.unsaved():
			d.acl, d.aclLast = acl, true
		case n == nil:
			err = znode.ErrNoNode
		default:
			op, tag = &znode.SetACL{Ref: znode.ByID(n.ID()), ACL: acl}, ino.tag()
		}
		return err
	})
	if op != nil {
		_, err = fs.write(h, tag, op)
	}
	return err
}

func (fs *fileSystem) RemoveXAttr(<-chan struct{}, *fuse.InHeader, string) fuse.Status {
	return fuse.ENOTSUP
}
