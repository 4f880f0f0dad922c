package faults

import (
	"context"
	"os"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/cmd/znodefs/peertest"
)

// mountDisk caches nothing beyond an open file, so the disk may change between
// runs of its peer. The cluster's directory takes the mount with it.
func mountDisk(t *testing.T, dir string) *disk {
	peertest.Need(t, "/dev/fuse", "fusermount3")
	d := new(disk)
	d.root = d.newInode("", syscall.S_IFDIR|0o700)
	must(t, os.Mkdir(dir, 0o700))
	_, err := fs.Mount(dir, &diskNode{disk: d, inode: d.root}, &fs.Options{MountOptions: fuse.MountOptions{DisableXAttrs: true, DisableReadDirPlus: true}})
	must(t, err)
	return d
}

type diskNode struct {
	fs.Inode
	*disk
	*inode
}

var _ interface {
	fs.NodeLookuper
	fs.NodeReaddirer
	fs.NodeGetattrer
	fs.NodeSetattrer
	fs.NodeMknoder
	fs.NodeMkdirer
	fs.NodeCreater
	fs.NodeUnlinker
	fs.NodeRmdirer
	fs.NodeRenamer
	fs.NodeOpener
	fs.NodeReader
	fs.NodeWriter
	fs.NodeFsyncer
} = (*diskNode)(nil)

func (n *diskNode) lock() (unlock func()) {
	n.mu.Lock()
	return n.mu.Unlock
}

func (n *inode) describe(out *fuse.Attr) { out.Mode, out.Size, out.Nlink = n.mode, uint64(n.size), 1 }

func (n *diskNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.lock()()
	child := n.names[name]
	if child == nil {
		return nil, syscall.ENOENT
	}
	child.describe(&out.Attr)
	return n.NewInode(ctx, &diskNode{disk: n.disk, inode: child}, fs.StableAttr{Mode: child.mode, Ino: child.number}), 0
}

func (n *diskNode) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	defer n.lock()()
	var entries []fuse.DirEntry
	for name, child := range n.names {
		entries = append(entries, fuse.DirEntry{Name: name, Mode: child.mode, Ino: child.number})
	}
	return fs.NewListDirStream(entries), 0
}

func (n *diskNode) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	n.describe(&out.Attr)
	return 0
}

func (n *diskNode) Setattr(_ context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	if size, set := in.GetSize(); set {
		n.truncate(int64(size))
	}
	n.describe(&out.Attr)
	return 0
}

func (n *diskNode) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	unlock := n.lock()
	n.names[name] = n.newInode(name, mode)
	unlock()
	return n.Lookup(ctx, name, out)
}

func (n *diskNode) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.Mknod(ctx, name, mode|syscall.S_IFDIR, 0, out)
}

func (n *diskNode) Create(ctx context.Context, name string, _, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	child, errno := n.Mknod(ctx, name, mode|syscall.S_IFREG, 0, out)
	return child, nil, 0, errno
}

func (n *diskNode) Unlink(_ context.Context, name string) syscall.Errno {
	defer n.lock()()
	if child := n.names[name]; child != nil && len(child.names) > 0 {
		return syscall.ENOTEMPTY
	}
	delete(n.names, name)
	return 0
}

func (n *diskNode) Rmdir(ctx context.Context, name string) syscall.Errno { return n.Unlink(ctx, name) }

func (n *diskNode) Rename(_ context.Context, name string, dir fs.InodeEmbedder, newName string, _ uint32) syscall.Errno {
	defer n.lock()()
	child := n.names[name]
	delete(n.names, name)
	dir.(*diskNode).names[newName], child.name = child, newName
	return 0
}

func (n *diskNode) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, 0, 0
}

func (n *diskNode) Read(_ context.Context, _ fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	defer n.lock()()
	return fuse.ReadResultData(n.read(into, offset)), 0
}

func (n *diskNode) Write(_ context.Context, _ fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	defer n.lock()()
	if n.full {
		return 0, syscall.ENOSPC
	}
	if errno := n.pass("write", n.inode); errno != 0 {
		n.full = errno == syscall.ENOSPC
		return 0, errno
	}
	n.write(data, offset)
	return uint32(len(data)), 0
}

func (n *diskNode) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	defer n.lock()()
	errno := n.pass("sync", n.inode)
	if errno == 0 {
		n.sync()
	}
	return errno
}
