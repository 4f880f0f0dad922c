// Package device carries requests and replies between /dev/fuse and go-fuse's
// protocol layer.
//
// go-fuse's own server blocks several threads in read, and each request wakes
// the one that has slept longest. Waking costs more than most requests do. Here
// one goroutine reads and answers, and another takes over only when it must wait.
package device

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// lingerFor is how long the reader looks for the next request before it sleeps.
	// One system call makes several, and waking costs twice what answering does.
	lingerFor = 50 * time.Microsecond
	// stallLimit is how long a request may keep the others waiting without a Yield.
	stallLimit = 2 * time.Millisecond
	// headroom holds the headers of any message, and a whole reply of fixed size.
	headroom = 8 << 10
)

// A Device is one mount's connection to the kernel.
type Device struct {
	fd       int
	bell     bell
	protocol *fuse.ProtocolServer
	input    []byte // the reader's
	convoy   convoy
	done     chan struct{}

	// turn is odd while the reader is answering a request.
	turn     atomic.Uint64
	guarding atomic.Bool
}

// New takes over the descriptor of a mount.
func New(fd int, raw fuse.RawFileSystem, escort Escort, opts *fuse.MountOptions) (*Device, error) {
	bell, err := newBell(fd)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	return &Device{
		fd: fd, bell: bell, protocol: fuse.NewProtocolServer(raw, opts),
		input: make([]byte, opts.MaxWrite+headroom), convoy: convoy{escort: escort}, done: make(chan struct{}),
	}, nil
}

// Serve answers requests until the file system has been unmounted.
func (d *Device) Serve() {
	go d.read()
	<-d.done
}

// Yield has another goroutine go on reading. A request calls it before it waits.
func (d *Device) Yield() {
	if turn := d.turn.Load(); turn%2 == 1 && d.turn.CompareAndSwap(turn, turn+1) {
		go d.read()
	}
}

func (d *Device) read() {
	for {
		request, err := d.next()
		if err != nil {
			close(d.done)
			return
		}
		turn := d.turn.Add(1)
		if !d.guarding.Load() && !d.guarding.Swap(true) {
			go d.guard()
		}
		d.answer(request)
		if !d.turn.CompareAndSwap(turn, turn+1) {
			return
		}
	}
}

// guard yields for a request that is slow or waits unawares, as on a lock in /proc.
func (d *Device) guard() {
	for {
		turn := d.turn.Load()
		if time.Sleep(stallLimit); d.turn.Load() != turn {
			continue
		}
		d.Yield()
		d.guarding.Store(false)
		if d.turn.Load()%2 == 0 || d.guarding.Swap(true) {
			return
		}
	}
}

func (d *Device) next() ([]byte, error) {
	for {
		if request := d.convoy.next(); request != nil {
			return request, nil
		}
		patience := lingerFor
		if d.convoy.gathering() {
			patience = gatherLull
		}
		switch request, err := d.receive(patience); {
		case err == nil && headerOf(request).Opcode == opFlush:
			d.convoy.join(request)
		case err == nil && headerOf(request).Opcode == opInterrupt && d.convoy.gathering():
			// If it is for one of those, the kernel would repeat it until that is under way.
			d.convoy.requests = append(d.convoy.requests, request)
		case err == nil:
			return request, nil
		case d.convoy.gathering():
			d.convoy.start()
		case !errors.Is(err, unix.EAGAIN):
			return nil, err
		default:
			if err := d.bell.await(); err != nil {
				return nil, err
			}
		}
	}
}

// receive returns a copy, so that a request that waits keeps no large buffer.
func (d *Device) receive(patience time.Duration) ([]byte, error) {
	for began := time.Now(); ; {
		// Raw, because it cannot block: there is no need to wake the runtime's monitor.
		n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(d.fd), uintptr(unsafe.Pointer(&d.input[0])), uintptr(len(d.input)))
		switch {
		case errno == 0:
			return bytes.Clone(d.input[:n]), nil
		case errno == unix.ENOENT: // a request taken back
		case errno != unix.EAGAIN || time.Since(began) >= patience:
			return nil, errno
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}
