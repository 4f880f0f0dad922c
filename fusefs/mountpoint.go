package fusefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"znodefs/fusefs/device"
)

type mountPoint struct {
	dir  string // absolute, without symlinks
	made bool
}

// prepare makes dir an empty directory with nothing mounted on it.
func prepare(dir string) (p mountPoint, err error) {
	if err := unix.Access(device.Path, unix.R_OK|unix.W_OK); err != nil {
		return p, fmt.Errorf("cannot use %s (is FUSE installed, and open to this user or container?): %w", device.Path, err)
	}
	if p.dir, err = filepath.Abs(dir); err != nil {
		return p, err
	}
	var mounted unix.Statfs_t
	for errors.Is(unix.Statfs(p.dir, &mounted), unix.ENOTCONN) {
		if err := device.Detach(p.dir); err != nil {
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
