package lock

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/session"
)

const (
	// checkEvery bounds how late the watchdog notices the end of a suspend.
	checkEvery = 100 * time.Millisecond
	// leaveWait bounds the removal of the node, which goes with the process anyway.
	leaveWait = 2 * time.Second
	// answerWait is how long a mount that runs may take to refuse.
	answerWait = session.QuorumWait + time.Second
)

// A watchdog leaves everything that touches the mount to other goroutines,
// since any of it may block for ever.
type watchdog struct {
	Job
	claim   claim
	signals <-chan os.Signal
	socket  *os.File
}

func runWatchdog(job Job, socket *os.File, signals <-chan os.Signal) {
	runtime.LockOSThread() // the command's Pdeathsig comes when this thread ends
	w := &watchdog{Job: job, signals: signals, socket: socket}
	exit, err := w.run()
	// Without this, a job that follows at once could find the lock still busy.
	if errors.Is(w.leave(), unix.ENOENT) && err == nil {
		err = errRemoved
	}
	if err != nil {
		exit = w.explain(err)
	}
	dropStreams()
	w.send(report{Exit: &exit})
}

func (w *watchdog) send(r report) {
	_ = json.NewEncoder(w.socket).Encode(r) // the reader may have been killed
}

func (w *watchdog) run() (Exit, error) {
	cmd, err := prepare(w.Command)
	if err != nil {
		return Exit{}, err
	}
	l, err := w.await()
	if err != nil {
		return Exit{}, err
	}
	command, err := start(cmd, l)
	if err != nil {
		return Exit{}, err
	}
	w.send(report{Group: int(command)})
	return w.guard(command, l)
}

// await acquires the lock, unless a signal, the timeout or the caller's death comes first.
func (w *watchdog) await() (lease, error) {
	var l lease
	acquired, abandoned := make(chan error, 1), make(chan struct{})
	go func() {
		var err error
		l, err = w.claim.acquire(w.Job)
		acquired <- err
	}()
	go func() {
		_, _ = io.Copy(io.Discard, w.socket) // nothing comes but the end
		close(abandoned)
	}()
	started := time.Now()
	for timeout := time.After(w.Timeout); ; timeout = time.After(retryEvery) {
		select {
		case err := <-acquired:
			return l, err
		case s := <-w.signals:
			return lease{}, endedBy(s.(syscall.Signal))
		case <-abandoned:
			return lease{}, endedBy(syscall.SIGHUP)
		case <-timeout:
			if w.claim.blocked.Load() {
				return lease{}, errBusy
			}
			if time.Since(started)-answerWait > w.Timeout {
				return lease{}, session.ErrNoQuorum
			}
		}
	}
}

func start(cmd *exec.Cmd, l lease) (group, error) {
	// The group's orphans come here to be reaped, or it might never seem gone.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	if l.left() <= l.grace {
		return 0, errCutOff
	}
	cmd.Env = append(os.Environ(), "ZNODEFS_TOKEN="+l.token)
	if err := cmd.Start(); err != nil {
		return 0, cannotRun(err)
	}
	dropStreams()
	return group(cmd.Process.Pid), nil
}

// guard returns once the command's group is gone, which it is by the end of the lease.
func (w *watchdog) guard(command group, l lease) (_ Exit, lost error) {
	leader, reaped := make(chan unix.WaitStatus), make(chan struct{})
	leases, removed := make(chan lease), make(chan struct{})
	name := *w.claim.name.Load()
	go command.reap(leader, reaped)
	go w.claim.renew(name, leases, removed)
	go w.claim.watch(name, removed)

	lose := func(cause error) {
		if lost == nil {
			lost, leases, l.end = cause, nil, min(l.end, sinceBoot()+l.grace)
			command.signal(syscall.SIGTERM)
			command.signal(syscall.SIGCONT)
		}
	}
	var exit *Exit
	for {
		if l.left() <= l.grace {
			lose(errCutOff)
		}
		if exit != nil && command.gone() {
			return *exit, lost
		}
		pause := l.left() - l.grace
		if lost != nil {
			if pause = l.left(); pause <= 0 {
				command.signal(syscall.SIGKILL)
				pause = checkEvery
			}
		}
		select {
		case <-time.After(min(pause, checkEvery)):
		case <-reaped:
		case renewed := <-leases:
			l = l.extended(renewed)
		case <-removed:
			lose(errRemoved)
		case s := <-w.signals:
			command.signal(s.(syscall.Signal))
		case status := <-leader:
			if status.Stopped() {
				go w.send(report{Stopped: status.StopSignal()}) // a stopped reader must not hold this loop up
			} else {
				exit = new(exitOf(status))
			}
		}
	}
}

func (w *watchdog) leave() error {
	left := make(chan error, 1)
	go func() { left <- w.claim.leave() }()
	select {
	case err := <-left:
		return err
	case <-time.After(leaveWait):
		return session.ErrNoQuorum
	}
}

func (w *watchdog) explain(err error) (exit Exit) {
	switch {
	case errors.As(err, &exit):
		return exit
	case errors.Is(err, errBusy):
		return exitf(StatusBusy, "%s: %v", w.Path, err)
	case errors.Is(err, errRemoved), errors.Is(err, errCutOff):
		return exitf(StatusLost, "%s: %v", w.Path, err)
	case errors.Is(err, session.ErrNoQuorum), errors.Is(err, unix.EHOSTDOWN), errors.Is(err, unix.ETIMEDOUT):
		return exitf(StatusNoQuorum, "%s: %v", w.Path, session.ErrNoQuorum)
	case peerAbsent(err):
		return exitf(StatusNoQuorum, "%s: the mount's peer is not running", w.Path)
	}
	return exitf(StatusFailed, "%s: %v", w.Path, err)
}
