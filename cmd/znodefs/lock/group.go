package lock

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A group is a process group, or 0 for none.
type group int

func (g group) signal(s syscall.Signal) {
	if g != 0 {
		_ = unix.Kill(-int(g), s) // it may be gone
	}
}

// gone needs the group's dead members to have been reaped.
func (g group) gone() bool { return errors.Is(unix.Kill(-int(g), 0), unix.ESRCH) }

// prepare finds the command's program, so that a typing mistake shows before any wait.
func prepare(argv []string) (*exec.Cmd, error) {
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, cannotRun(err)
	}
	return &exec.Cmd{
		Path: program, Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}, nil
}

func cannotRun(err error) Exit {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitf(StatusNotFound, "%v", err)
	}
	return exitf(StatusCannotRun, "%v", err)
}

// reap collects all children, adopted ones included, and passes on what
// becomes of the group's leader.
func (g group) reap(leader chan<- unix.WaitStatus, reaped chan<- struct{}) {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid == int(g):
			leader <- status
		default:
			reaped <- struct{}{}
		}
	}
}

func exitOf(status unix.WaitStatus) Exit {
	if status.Signaled() {
		return endedBy(status.Signal())
	}
	return Exit{Status: status.ExitStatus()}
}

// dropStreams leaves the standard streams to the command, so that whoever
// reads its output does not also wait for the watchdog.
func dropStreams() {
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		defer null.Close()
		for _, fd := range []int{unix.Stdin, unix.Stdout, unix.Stderr} {
			_ = unix.Dup3(int(null.Fd()), fd, 0) // both are valid
		}
	}
}
