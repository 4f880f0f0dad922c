package helper

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// RunIfAsked never returns in a process that Start has started. It serves until
// the peer's end of the socket closes.
func RunIfAsked() {
	if os.Args[0] != programName || len(os.Args) != 4 {
		return
	}
	m := Mount{Dir: os.Args[1]}
	m.Device, _ = strconv.ParseUint(os.Args[2], 10, 64)
	m.ReadOnly, _ = strconv.ParseBool(os.Args[3])
	_ = os.WriteFile("/proc/self/comm", []byte("znodefs-inotify"), 0)
	runtime.LockOSThread()
	message := make([]byte, maxMessage)
	for answer := uint32(unix.Gettid()); ; {
		_, _ = os.Stdin.Write(binary.NativeEndian.AppendUint32(nil, answer))
		n, err := os.Stdin.Read(message)
		if err != nil {
			os.Exit(0)
		}
		errno, _ := errors.AsType[unix.Errno](m.perform(decode(message[:n])))
		answer = uint32(errno)
	}
}

// perform holds nothing open between calls, which would keep the mount busy.
func (m Mount) perform(call Call) error {
	root, err := m.openRoot()
	if err != nil {
		return err
	}
	defer unix.Close(root)
	dir, err := openBelow(root, call.Dir)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	switch call.Verb {
	case Create:
		return write(dir, call.Name, unix.O_CREAT|unix.O_EXCL)
	case Mkdir:
		return unix.Mkdirat(dir, call.Name, 0o700)
	case Symlink:
		return unix.Symlinkat(".", dir, call.Name)
	case Rewrite:
		// A running program cannot be opened for writing.
		if err := write(dir, call.Name, 0); !errors.Is(err, unix.ETXTBSY) {
			return err
		}
		fallthrough
	case Touch:
		onlyModified := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}}
		return unix.UtimesNanoAt(dir, call.Name, onlyModified, unix.AT_SYMLINK_NOFOLLOW)
	case Chattr:
		return chattr(dir, call.Name)
	case Unlink:
		return unix.Unlinkat(dir, call.Name, 0)
	case Rmdir:
		return unix.Unlinkat(dir, call.Name, unix.AT_REMOVEDIR)
	case Rename:
		to, err := openBelow(root, call.To.Dir)
		if err != nil {
			return err
		}
		defer unix.Close(to)
		return unix.Renameat(dir, call.Name, to, call.To.Name)
	default:
		return unix.Faccessat(dir, call.Name, unix.F_OK, 0)
	}
}

func (m Mount) openRoot() (root int, err error) {
	if m.ReadOnly {
		root, err = unix.OpenTree(unix.AT_FDCWD, m.Dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	} else {
		root, err = unix.Open(m.Dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return 0, err
	}
	device, err := DeviceOf(root, "")
	if err == nil && device != m.Device {
		err = unix.EXDEV
	}
	if err == nil && m.ReadOnly {
		err = unix.MountSetattr(root, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(root))
	}
	return root, nil
}

// DeviceOf returns a file's device without a request to its file system.
func DeviceOf(dir int, path string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(dir, path, unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor), err
}

// open cannot leave the mount, whatever is mounted or linked in it.
func open(dir int, path string, flags uint64) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	return unix.Openat2(dir, path, &how)
}

func openBelow(root int, dir string) (int, error) { return open(root, "./"+dir, unix.O_PATH) }

// write reports a change by fallocate, and chattr by setxattr, as neither lets
// the answer set the size: a late one would cut a file that a reader follows.
func write(dir int, name string, flags uint64) error {
	fd, err := open(dir, name, flags|unix.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, 1), unix.Close(fd))
}

func chattr(dir int, name string) error {
	fd, err := open(dir, name, unix.O_PATH)
	if err != nil {
		return err
	}
	return errors.Join(unix.Setxattr("/proc/self/fd/"+strconv.Itoa(fd), "user.changed", nil, 0), unix.Close(fd))
}
