package fusefs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const device = "/dev/fuse"

type mountPoint struct {
	dir  string // absolute, without symlinks
	made bool
}

func isRoot() bool { return os.Geteuid() == 0 }

// prepare makes dir an empty directory with nothing mounted on it.
func prepare(dir string) (p mountPoint, err error) {
	if err := unix.Access(device, unix.R_OK|unix.W_OK); err != nil {
		return p, fmt.Errorf("cannot use %s (is FUSE installed, and open to this user or container?): %w", device, err)
	}
	if p.dir, err = filepath.Abs(dir); err != nil {
		return p, err
	}
	var mounted unix.Statfs_t
	for errors.Is(unix.Statfs(p.dir, &mounted), unix.ENOTCONN) {
		if err := p.detach(); err != nil {
			return p, fmt.Errorf("cannot clear the dead mount at %s: %w", dir, err)
		}
	}
	if mounted.Type == unix.FUSE_SUPER_MAGIC && isMountRoot(p.dir) {
		return p, fmt.Errorf("%s is already mounted", dir)
	}
	switch err = checkEmpty(p.dir); {
	case errors.Is(err, fs.ErrNotExist):
		p.made, err = true, os.MkdirAll(p.dir, 0o755)
	case errors.Is(err, unix.ENOTDIR):
		err = fmt.Errorf("the mount point %s is not a directory", dir)
	}
	if err == nil {
		p.dir, err = filepath.EvalSymlinks(p.dir)
	}
	return p, err
}

func isMountRoot(dir string) bool {
	var st unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func checkEmpty(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	switch names, err := d.Readdirnames(1); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	default:
		return fmt.Errorf("the mount point %s is not empty: it holds %q", dir, names[0])
	}
}

// attach mounts through fusermount3, or directly for root. go-fuse's own direct
// mount lets children inherit the device, and they keep a dead mount hanging.
func (p mountPoint) attach(raw fuse.RawFileSystem, opts Options, mount *fuse.MountOptions) (*fuse.Server, error) {
	if !isRoot() {
		return fuse.NewServer(raw, p.dir, mount)
	}
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", device, err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=%d,default_permissions", fd, os.Getegid())
	if opts.AllowOther {
		options += ",allow_other"
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount(mount.FsName, p.dir, "fuse."+mount.Name, flags, options); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	server, err := fuse.NewServer(raw, fmt.Sprintf("/dev/fd/%d", fd), mount)
	if err == nil && opts.ReadOnly {
		// Only the mount, not the file system: the helper needs to write.
		err = unix.Mount("", p.dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|flags, "")
	}
	if err != nil {
		return nil, errors.Join(err, p.detach())
	}
	return server, nil
}

// detach unmounts lazily, so that open files cannot hold it up.
func (p mountPoint) detach() error {
	if isRoot() {
		return unix.Unmount(p.dir, unix.MNT_DETACH)
	}
	if output, err := exec.Command("fusermount3", "-u", "-z", p.dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
