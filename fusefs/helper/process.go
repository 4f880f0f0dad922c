package helper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// programName is the helper's argv[0]: what ps shows, and how it knows its job.
const programName = "znodefs-inotify-helper"

// ErrGone is returned once the helper has exited.
var ErrGone = errors.New("the inotify helper has exited")

// A Mount is where the helper works.
type Mount struct {
	Dir string
	// Device keeps it from working on whatever else may come to be at Dir.
	Device uint64
	// ReadOnly says that it needs a writable copy of the mount.
	ReadOnly bool
}

// A Process is a running helper.
type Process struct {
	// Thread is the id that its requests to the mount carry.
	Thread uint32
	cmd    *exec.Cmd
	socket *os.File
	exited chan struct{}
}

// Start runs the present program again, which must call RunIfAsked.
func Start(m Mount) (*Process, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fds[0], true)
	ours, theirs := os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "mount")
	p := &Process{socket: ours, exited: make(chan struct{}), cmd: &exec.Cmd{
		Path:  "/proc/self/exe",
		Args:  []string{programName, m.Dir, strconv.FormatUint(m.Device, 10), strconv.FormatBool(m.ReadOnly)},
		Env:   []string{"GOMAXPROCS=1"},
		Dir:   "/",
		Stdin: theirs,
		// A terminal's Ctrl-C is for the peer, which then stops its helper.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}}
	err = startCalm(p.cmd)
	_ = theirs.Close()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	if p.Thread, err = p.receive(); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// startCalm lets the kernel put off the helper's timers. It has none but those of
// Go's monitor thread, which would otherwise interrupt each call several times.
func startCalm(cmd *exec.Cmd) error {
	runtime.LockOSThread() // whose slack the child inherits
	defer runtime.UnlockOSThread()
	setSlack := func(ns int) { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(ns), 0, 0, 0) }
	own, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	defer setSlack(own)
	setSlack(int(100 * time.Millisecond))
	return cmd.Start()
}

// Do makes one call, and returns its errno or ErrGone.
func (p *Process) Do(call Call) error {
	if _, err := p.socket.Write(call.encode()); err != nil {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	errno, err := p.receive()
	if err == nil && errno != 0 {
		return syscall.Errno(errno)
	}
	return err
}

func (p *Process) receive() (uint32, error) {
	var number [4]byte
	if _, err := p.socket.Read(number[:]); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrGone, err)
	}
	return binary.NativeEndian.Uint32(number[:]), nil
}

// Exited is closed once the helper has gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop ends the helper, and any Do that is under way. It may be called at any time.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	<-p.exited
	_ = p.socket.Close()
}
