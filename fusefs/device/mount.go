package device

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

const (
	// Path is the kernel's device.
	Path = "/dev/fuse"

	name  = "znodefs"
	flags = unix.MS_NOSUID | unix.MS_NODEV
)

// Direct reports whether this process mounts by itself, and not through fusermount3.
func Direct() bool { return os.Geteuid() == 0 }

// Attach mounts at dir, and returns the descriptor for New. No child inherits
// that: it would keep a dead mount hanging.
func Attach(dir string, allowOther bool) (fd int, err error) {
	options := "default_permissions"
	if allowOther {
		options += ",allow_other"
	}
	if !Direct() {
		return attachThroughFusermount(dir, options)
	}
	if fd, err = unix.Open(Path, unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return 0, fmt.Errorf("%s: %w", Path, err)
	}
	options += fmt.Sprintf(",fd=%d,rootmode=40000,user_id=0,group_id=%d", fd, os.Getegid())
	if err := unix.Mount(name, dir, "fuse."+name, flags, options); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func attachThroughFusermount(dir, options string) (fd int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	cmd := exec.Command("fusermount3", "-o", options+",fsname="+name+",subtype="+name, "--", dir)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	if err := errors.Join(run(cmd), theirs.Close()); err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC); err != nil {
		return 0, err
	}
	header, rights, _, _ := unix.ParseOneSocketControlMessage(control)
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: rights})
	if err != nil {
		return 0, fmt.Errorf("fusermount3 sent no descriptor: %w", err)
	}
	return fds[0], nil
}

// MakeReadOnly changes only the mount, so that a copy of it can still write. It needs Direct.
func MakeReadOnly(dir string) error {
	return unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|flags, "")
}

// Detach unmounts lazily, so that open files cannot hold it up.
func Detach(dir string) error {
	if Direct() {
		return unix.Unmount(dir, unix.MNT_DETACH)
	}
	return run(exec.Command("fusermount3", "-u", "-z", dir))
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
