package lock

import (
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// signalDelay is ample for a signal that a process sends itself to take effect.
const signalDelay = 100 * time.Millisecond

// A terminal makes up for the command having a process group of its own, which
// would otherwise count as a background job.
type terminal struct {
	// fd is -1 without a controlling terminal, when there is no foreground.
	fd      int
	command group
	// wanted says that the command should have the terminal whenever its job does.
	wanted      bool
	interrupted bool
}

func openTerminal() *terminal {
	fd, _ := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return &terminal{fd: fd}
}

func inForeground(fd int, g group) bool {
	foreground, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return err == nil && g != 0 && group(foreground) == g
}

func ownGroup() group { return group(unix.Getpgrp()) }

// started hands the terminal over, unless a redirection suggests that the rest
// of a pipeline or of a script still needs it. Then it is the command's once it
// tries to use it.
func (t *terminal) started(command group) {
	t.command = command
	if t.wanted = inForeground(unix.Stdin, ownGroup()) && inForeground(unix.Stdout, ownGroup()); t.wanted {
		t.resume()
	}
}

// stopped passes a stop by job control on to the job that the shell knows.
func (t *terminal) stopped(by syscall.Signal) {
	needsTerminal := by == syscall.SIGTTIN || by == syscall.SIGTTOU
	suspended := by == syscall.SIGTSTP && inForeground(t.fd, t.command)
	if t.fd < 0 || !needsTerminal && !suspended {
		return
	}
	t.wanted = true
	if suspended || !inForeground(t.fd, ownGroup()) && !inForeground(t.fd, t.command) {
		ownGroup().signal(by)
		time.Sleep(signalDelay) // lasts until fg or bg
	}
	t.resume()
}

func (t *terminal) resume() {
	if t.wanted && inForeground(t.fd, ownGroup()) {
		t.giveTo(t.command)
	}
	t.command.signal(syscall.SIGCONT)
}

func (t *terminal) giveTo(g group) {
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, int(g)) // the terminal or the group may be gone
}

// finish takes the terminal back. After Ctrl-C it also dies of SIGINT, with
// its own group if that has missed the signal, or a calling script would go on.
func (t *terminal) finish(exit Exit) Exit {
	lent := inForeground(t.fd, t.command)
	if lent {
		signal.Ignore(syscall.SIGTTOU)
		t.giveTo(ownGroup())
	}
	if exit.Signal == syscall.SIGINT && inForeground(t.fd, ownGroup()) {
		signal.Reset(syscall.SIGINT)
		if t.interrupted {
			_ = unix.Kill(unix.Getpid(), syscall.SIGINT) // cannot fail
		} else if lent {
			ownGroup().signal(syscall.SIGINT)
		}
		time.Sleep(signalDelay)
	}
	return exit
}
