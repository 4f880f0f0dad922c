// Package rig runs clusters of znodefs and of ZooKeeper on loopback, and
// removes every trace of them afterwards.
package rig

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	patience     = time.Minute
	commandLimit = 15 * time.Minute
)

// A Lab owns a directory, and the processes, mounts and ports that were taken through it.
type Lab struct {
	Dir string
	// Znodefs and Ensemble are the paths of the binary and of the zk-ensemble script.
	Znodefs, Ensemble string
	// Prefix is a command that execs each server.
	Prefix []string

	mu       sync.Mutex
	closed   bool
	cleanups []func()
}

// New makes a lab in $TMPDIR.
func New() (*Lab, error) {
	lab := new(Lab)
	return lab, lab.makeDir("")
}

func (l *Lab) makeDir(parent string) (err error) {
	l.Dir, err = os.MkdirTemp(parent, "zb")
	l.cleanups = append(l.cleanups, func() {
		// A process that was just killed may still add a file.
		_ = await(5*time.Second, func() error { return os.RemoveAll(l.Dir) })
	})
	return err
}

// Sub makes a lab that ends no later than this one.
func (l *Lab) Sub() (*Lab, error) {
	sub := &Lab{Znodefs: l.Znodefs, Ensemble: l.Ensemble, Prefix: l.Prefix}
	return sub, l.acquire(func() error { return sub.makeDir(l.Dir) }, sub.Close)
}

// Close gives everything back. It may be called at any time, from any goroutine.
func (l *Lab) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cleanUp := range slices.Backward(l.cleanups) {
		cleanUp()
	}
	l.closed, l.cleanups = true, nil
}

// Defer has Close call cleanUp.
func (l *Lab) Defer(cleanUp func()) error { return l.acquire(func() error { return nil }, cleanUp) }

func (l *Lab) acquire(take func() error, release func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errors.New("interrupted")
	}
	err := take()
	if err == nil {
		l.cleanups = append(l.cleanups, release)
	}
	return err
}

// Command is exec.Command without the variables that would change a server's defaults.
func Command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = slices.DeleteFunc(append(os.Environ(), "LC_ALL=C"), func(variable string) bool {
		return strings.HasPrefix(variable, "ZNODEFS_") || strings.HasPrefix(variable, "JVMFLAGS=")
	})
	return cmd
}

func (l *Lab) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return l.acquire(cmd.Start, func() {
		killGroup(cmd.Process)
		_, _ = cmd.Process.Wait()
	})
}

// killGroup spares the group of a process that has been waited for, whose
// number may be someone else's by now.
func killGroup(leader *os.Process) {
	if leader.Signal(syscall.Signal(0)) == nil {
		_ = syscall.Kill(-leader.Pid, syscall.SIGKILL)
	}
}

// Time runs a command to its end, and returns how long that took.
func (l *Lab) Time(cmd *exec.Cmd) (time.Duration, error) {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	start := time.Now()
	if err := l.start(cmd); err != nil {
		return 0, err
	}
	defer time.AfterFunc(commandLimit, func() { killGroup(cmd.Process) }).Stop()
	if err := cmd.Wait(); err != nil {
		return 0, fmt.Errorf("%s: %w: %s", cmd.Args[0], err, tail(stderr.Bytes()))
	}
	return time.Since(start), nil
}

func tail(output []byte) []byte { return bytes.TrimSpace(output[max(0, len(output)-1000):]) }

// claimPorts returns the first of a block of free ports, below those that the
// kernel hands out. It holds the last one, to keep other runs away.
func (l *Lab) claimPorts() (base int, err error) {
	const first, blocks, size = 24000, 200, 32
	var claim net.Listener
	err = l.acquire(func() error {
		return await(patience, func() (err error) {
			base = first + size*rand.IntN(blocks)
			for port := base; port < base+size; port++ {
				if claim, err = net.Listen("tcp", loopback(port)); err != nil {
					return err
				}
				if port < base+size-1 {
					claim.Close()
				}
			}
			return nil
		})
	}, func() { claim.Close() })
	return base, err
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func await(limit time.Duration, check func() error) error {
	for start := time.Now(); ; time.Sleep(3 * time.Millisecond) {
		if err := check(); err == nil || time.Since(start) > limit {
			return err
		}
	}
}
