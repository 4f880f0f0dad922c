// Package lock runs a command under a fair lock, using nothing but a mount.
//
// It takes three processes. The one that the user started passes signals on
// and looks after the terminal. Its child, the watchdog, owns the node in the
// lock's queue, and so keeps the lock even if the first is killed. The command
// is the watchdog's child, and leads a process group.
package lock

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"znodefs/cmd/znodefs/reexec"
)

// The exit statuses that are not the command's own.
const (
	StatusNoQuorum  = 69
	StatusBusy      = 75
	StatusLost      = 76
	StatusFailed    = 125
	StatusCannotRun = 126
	StatusNotFound  = 127
)

// Forever is the Timeout of a job that waits without limit.
const Forever time.Duration = math.MaxInt64

const watchdogRole reexec.Role = "ZNODEFS_WATCHDOG_FD"

// A Job is a command, and the lock to run it under.
type Job struct {
	Path    string
	Command []string
	Shared  bool
	Timeout time.Duration
}

// An Exit is how the program should end.
type Exit struct {
	Status int
	// Reason is empty if Status is the command's own.
	Reason string
	// Signal is the one that ended the command, if any.
	Signal syscall.Signal
}

func (e Exit) Error() string { return e.Reason }

func exitf(status int, format string, args ...any) Exit {
	return Exit{Status: status, Reason: fmt.Sprintf(format, args...)}
}

func endedBy(signal syscall.Signal) Exit { return Exit{Status: 128 + int(signal), Signal: signal} }

// A report is one piece of news from the watchdog.
type report struct {
	Group   int
	Stopped syscall.Signal
	Exit    *Exit
}

// Run runs a job. Its error is an Exit, unless the job could not even begin.
// The watchdog gets here too, by the same command line.
func Run(job Job) error {
	signals := catchSignals()
	if socket := watchdogRole.Assume(); socket != nil {
		runWatchdog(job, socket, signals)
		return nil
	}
	watchdog, socket, err := watchdogRole.Start(func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that killing the caller's group spares it
	})
	if err != nil {
		return err
	}
	return follow(watchdog, readReports(socket), signals)
}

// catchSignals leaves ignored signals alone, for the command to inherit.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

func readReports(socket *os.File) <-chan report {
	reports := make(chan report)
	go func() {
		defer close(reports)
		for decoder := json.NewDecoder(socket); ; {
			var r report
			if decoder.Decode(&r) != nil {
				return
			}
			reports <- r
		}
	}()
	return reports
}

// follow does not wait for the watchdog's process, which a frozen mount can hold up.
func follow(watchdog *exec.Cmd, reports <-chan report, signals <-chan os.Signal) Exit {
	tty := openTerminal()
	for {
		select {
		case s := <-signals:
			tty.interrupted = tty.interrupted || s == syscall.SIGINT
			_ = watchdog.Process.Signal(s) // if it has ended, the reports say so
		case r, open := <-reports:
			switch {
			case !open:
				return tty.finish(withoutWatchdog(watchdog, tty.command))
			case r.Exit != nil:
				return tty.finish(*r.Exit)
			case r.Stopped != 0:
				tty.stopped(r.Stopped)
			default:
				tty.started(group(r.Group))
			}
		}
	}
}

// withoutWatchdog ends a command whose lock has died with the watchdog.
func withoutWatchdog(watchdog *exec.Cmd, command group) Exit {
	command.signal(syscall.SIGKILL)
	_ = watchdog.Wait() // ProcessState tells
	if status := watchdog.ProcessState.Sys().(syscall.WaitStatus); command == 0 && status.Signaled() {
		return endedBy(status.Signal())
	}
	return exitf(StatusLost, "the lock was lost: its watchdog ended (%v)", watchdog.ProcessState)
}
