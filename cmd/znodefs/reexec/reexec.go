// Package reexec runs the program's own command line again, in a child that
// plays another role and has a socket to its parent.
package reexec

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Role is the environment variable that tells a child where its socket is.
type Role string

// Start starts the child once prepare has set its command up.
func (r Role) Start(prepare func(*exec.Cmd)) (child *exec.Cmd, socket *os.File, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	// The child's end is inherited at its own number: as descriptor 3 it could
	// replace one that the user has passed.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(ends[1])
	socket = adopt(ends[0])
	child = &exec.Cmd{Path: program, Args: os.Args, Env: append(os.Environ(), fmt.Sprintf("%s=%d", r, ends[1]))}
	prepare(child)
	if err := child.Start(); err != nil {
		socket.Close()
		return nil, nil, err
	}
	return child, socket, nil
}

// Assume returns the socket in a child that has the role, and otherwise nil.
// The child's own children inherit neither.
func (r Role) Assume() *os.File {
	fd, err := strconv.Atoi(os.Getenv(string(r)))
	if err != nil {
		return nil
	}
	os.Unsetenv(string(r))
	return adopt(fd)
}

func adopt(fd int) *os.File {
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "socket")
}
