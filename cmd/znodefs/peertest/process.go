package peertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A Process runs in a process group of its own, which is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr *os.File
	done           chan struct{}
}

// A Result is how a process ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the number of a fatal signal.
	Code int
}

// Command is exec.Command with znodefs first on PATH, and without the
// caller's ZNODEFS_ options.
func Command(t testing.TB, argv ...string) *exec.Cmd {
	t.Helper()
	program := argv[0]
	if program == "znodefs" {
		program = Binary(t)
	}
	cmd := exec.Command(program, argv[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ZNODEFS_") })
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(Binary(t))+":"+os.Getenv("PATH"), "LC_ALL=C.UTF-8", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Run runs a Command to its end.
func Run(t testing.TB, argv ...string) Result {
	t.Helper()
	return Spawn(t, Command(t, argv...)).Wait()
}

// Spawn starts cmd, and records the output that cmd does not send elsewhere.
// A data race or a panic reported there fails the test.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, stdout: recorder(t), stderr: recorder(t), done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	go p.run(started)
	must(t, <-started)
	t.Cleanup(p.cleanUp)
	return p
}

// recorder is a file, since a pipe would make Wait wait for all descendants.
func recorder(t testing.TB) *os.File {
	t.Helper()
	file, err := os.OpenFile(tempRoot, unix.O_TMPFILE|os.O_RDWR|os.O_APPEND, 0o666)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func (p *Process) run(started chan<- error) {
	runtime.LockOSThread() // Pdeathsig comes when the parent thread ends
	defer close(p.done)
	err := p.cmd.Start()
	if started <- err; err == nil {
		_ = p.cmd.Wait() // ProcessState tells
	}
}

func (p *Process) cleanUp() {
	// A group's number is not reused while it has members, but a process may have taken it since.
	if p.Running() || syscall.Kill(p.PID(), 0) != nil {
		p.SignalGroup(syscall.SIGKILL)
	}
	select {
	case <-p.done:
	case <-time.After(time.Second): // it waits on a mount, which is cut off later
	}
	if stderr := p.Stderr(); strings.Contains(stderr, "WARNING: DATA RACE") || strings.Contains(stderr, " [running]:\n") {
		p.t.Errorf("%v reported a race or a panic:\n%s", p.cmd, stderr)
	}
}

// PID is the number of the process and of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process alone.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// SignalGroup signals the process and its group.
func (p *Process) SignalGroup(signal syscall.Signal) { _ = syscall.Kill(-p.PID(), signal) }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Stdout is the output so far.
func (p *Process) Stdout() string { return contents(p.stdout) }

// Stderr is the error output so far.
func (p *Process) Stderr() string { return contents(p.stderr) }

func contents(file *os.File) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	return string(text)
}

// AwaitOutput waits until either output contains text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		running := p.Running()
		output := p.Stdout() + p.Stderr()
		if strings.Contains(output, text) {
			return nil
		}
		if !running {
			p.t.Fatalf("%v ended without saying %q:\n%s", p.cmd, text, output)
		}
		return fmt.Errorf("%v has not said %q:\n%s", p.cmd, text, output)
	})
}

// Wait fails the test unless the process ends within Patience.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitFor(Patience)
}

// WaitFor is Wait with another limit.
func (p *Process) WaitFor(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.SignalGroup(syscall.SIGKILL)
		p.t.Fatalf("%v still ran after %v:\n%s%s", p.cmd, limit, p.Stdout(), p.Stderr())
	}
	result := Result{p.Stdout(), p.Stderr(), p.cmd.ProcessState.ExitCode()}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Code = 128 + int(status.Signal())
	}
	return result
}

// Output waits, fails the test unless the process succeeded, and returns its
// output without the last newline.
func (p *Process) Output() string {
	p.t.Helper()
	result := p.Wait()
	if result.Code != 0 {
		p.t.Fatalf("%v: exit status %d\n%s%s", p.cmd, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}
