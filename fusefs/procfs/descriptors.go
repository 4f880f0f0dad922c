package procfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrHidden is returned for a process whose descriptors the peer may not see:
// another user's, or one that is not dumpable, when the peer is not root.
var ErrHidden = errors.New("the caller's descriptors are hidden")

// ErrInExec asks for another look shortly. An exec clears the close-on-exec flags
// first and then closes one descriptor at a time, so meanwhile all seem to be kept.
var ErrInExec = errors.New("a process that has the file open is in the middle of an exec")

// An Inode identifies one inode of a FUSE mount, through any mount namespace.
type Inode struct {
	NodeID     uint64
	Generation uint32
}

// A Descriptor is an entry in a thread's table of open files.
type Descriptor struct {
	Thread PID
	Number string
}

// Is reports whether the descriptor is open, on that inode.
func (d Descriptor) Is(inode Inode) bool {
	behind, _ := inodeBehind(unix.AT_FDCWD, d.Thread.path("fd/"+d.Number))
	return behind == inode
}

// inodeBehind asks for a file handle rather than a stat: that has the node id, and
// makes no request to this or any other file system. It is zero if it cannot be FUSE's.
func inodeBehind(dir int, link string) (Inode, error) {
	handle, _, err := unix.NameToHandleAt(dir, link, unix.AT_SYMLINK_FOLLOW)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return Inode{}, ErrHidden
	}
	if err != nil || handle.Size() != 12 {
		return Inode{}, nil
	}
	word := func(i int) uint32 { return binary.NativeEndian.Uint32(handle.Bytes()[4*i:]) }
	return Inode{uint64(word(0))<<32 | uint64(word(1)), word(2)}, nil
}

// Holds returns a thread's descriptor for inode, if it has one. With
// keptOnExec, those that the next exec closes do not count.
func (pid PID) Holds(inode Inode, keptOnExec bool) (holder Descriptor, holds bool, err error) {
	err = pid.eachInode(func(number string, behind Inode) bool {
		if d := (Descriptor{pid, number}); behind == inode && (!keptOnExec || !d.closesOnExec()) {
			holder, holds = d, true
		}
		return !holds
	})
	if holds && keptOnExec && pid.inExec() {
		return Descriptor{}, false, ErrInExec
	}
	if holds && keptOnExec && !holder.Is(inode) { // it went before its flags were read, as in an exec
		return pid.Holds(inode, keptOnExec)
	}
	return holder, holds, err
}

// eachInode visits a thread's descriptors for as long as visit returns true.
func (pid PID) eachInode(visit func(number string, behind Inode) bool) error {
	if pid == 0 {
		return ErrHidden
	}
	dir, err := unix.Open(pid.path("fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	if err != nil {
		if exiting, _ := pid.Exiting(); exiting {
			return nil
		}
		return ErrHidden
	}
	defer unix.Close(dir)
	var buf [4096]byte
	for n, _ := unix.ReadDirent(dir, buf[:]); n > 0; n, _ = unix.ReadDirent(dir, buf[:]) {
		_, _, numbers := unix.ParseDirent(buf[:n], -1, nil)
		for _, number := range numbers {
			if behind, err := inodeBehind(dir, number); err != nil || !visit(number, behind) {
				return err
			}
		}
	}
	return nil
}

// MayGoAtExec is true unless the descriptor is sure to outlast an exec.
func (d Descriptor) MayGoAtExec() bool { return d.closesOnExec() || d.Thread.inExec() }

// inExec goes by the new program's arguments, which are not in place yet.
func (pid PID) inExec() bool {
	args, err := pid.read("cmdline")
	return err == nil && len(args) == 0
}

func (d Descriptor) closesOnExec() bool {
	info, _ := d.Thread.read("fdinfo/" + d.Number)
	return status(info).number("flags", 8)&unix.O_CLOEXEC != 0
}

// DescendantHolds is Holds for some children and all below them. Their close-on-exec
// descriptors do not count: those were inherited by accident, or for a moment.
func DescendantHolds(children []PID, inode Inode) (_ Descriptor, holds bool, err error) {
	for _, child := range children {
		if d, holds, err := child.Holds(inode, true); holds || errors.Is(err, ErrInExec) {
			return d, holds, err
		}
		if d, holds, err := DescendantHolds(child.Children(), inode); holds || err != nil {
			return d, holds, err
		}
	}
	return Descriptor{}, false, nil
}

// UsesDeadMount reports whether the process has, or may have, a descriptor on a
// FUSE mount whose server has gone. Unlike stat, statfs is never cached.
func (pid PID) UsesDeadMount() bool {
	descriptors, err := os.ReadDir(pid.path("fd"))
	for _, d := range descriptors {
		var info unix.Statfs_t
		if err := unix.Statfs(pid.path("fd/"+d.Name()), &info); errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.EACCES) {
			return true
		}
	}
	return err != nil
}

var loadAverage = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/loadavg") })

// Between reports whether the id was given out after one LastPID and by another.
// Ids wrap around.
func (pid PID) Between(earlier, later PID) bool { return uint32(pid-earlier-1) < uint32(later-earlier) }

// LastPID is the id given out last, or 0 if unknown. While it stays the same,
// nothing has forked.
func LastPID() PID {
	file, err := loadAverage()
	if err != nil {
		return 0
	}
	var buf [128]byte
	n, _ := unix.Pread(int(file.Fd()), buf[:], 0)
	line := bytes.TrimSpace(buf[:max(n, 0)])
	last, _ := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	return PID(last)
}
