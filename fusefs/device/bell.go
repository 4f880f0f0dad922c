package device

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A bell wakes a reader that sleeps, and is silent otherwise. If Go's poller had
// the device itself, each request would wake an idle thread for nothing.
type bell struct {
	device, epoll int
	poller        syscall.RawConn
}

func newBell(device int) (bell, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return bell{}, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(unix.SetNonblock(epoll, true), unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, device, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	poller, _ := os.NewFile(uintptr(epoll), "epoll").SyscallConn() // fails only for a nil file
	return bell{device, epoll, poller}, err
}

// await returns once the device has had a request, or has been unmounted.
func (b bell) await() error {
	if err := unix.EpollCtl(b.epoll, unix.EPOLL_CTL_MOD, b.device, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}); err != nil {
		return err
	}
	return b.poller.Read(func(uintptr) (rang bool) {
		n, _ := unix.EpollWait(b.epoll, make([]unix.EpollEvent, 1), 0) // which silences it again
		return n > 0
	})
}
