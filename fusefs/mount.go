// Package fusefs shows a peer's tree as a file system. It turns the kernel's
// requests into calls of package session, and is the only user of go-fuse.
package fusefs

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"znodefs/fusefs/device"
	"znodefs/fusefs/helper"
	"znodefs/fusefs/owner"
	"znodefs/session"
	"znodefs/znode"
)

// Options are the choices of a mount.
type Options struct {
	// AllowOther lets in other users than the one who mounts.
	AllowOther bool
	ReadOnly   bool
	// StaleReads answers reads from this peer's tree, however far behind it is.
	StaleReads bool
}

// A Mount is a mounted tree.
type Mount struct {
	point         mountPoint
	fs            *fileSystem
	stopObserving func()
	done          chan struct{}
	close         func() error
}

// RunHelperIfAsked must be the first call of main: a mount runs its program a
// second time, to make inotify events.
func RunHelperIfAsked() { helper.RunIfAsked() }

// KeepOwners stands in for a mount on a peer that has none. It keeps the
// sessions of an earlier run's mount for as long as their processes live.
func KeepOwners(peer *session.Peer) (stop func()) { return owner.NewRegistry(peer, false).Close }

// New mounts the tree at dir. It does not wait for a quorum.
func New(dir string, peer *session.Peer, opts Options) (*Mount, error) {
	point, err := prepare(dir)
	if err != nil {
		return nil, err
	}
	m := &Mount{point: point, fs: newFileSystem(peer, opts), done: make(chan struct{})}
	m.stopObserving, m.close = peer.Observe(m.fs), sync.OnceValue(m.shutDown)
	fd, err := device.Attach(point.dir, opts.AllowOther)
	if err == nil {
		if m.fs.kernel, err = device.New(fd, stage{m.fs}, &m.fs.escort, protocolOptions(peer.Log())); err != nil {
			err = errors.Join(err, device.Detach(point.dir))
		}
	}
	if err != nil {
		close(m.done)
		return nil, errors.Join(fmt.Errorf("cannot mount %s: %w", dir, err), m.Close())
	}
	go func() {
		m.fs.kernel.Serve()
		close(m.done)
	}()
	place := helper.Mount{Dir: point.dir, ReadOnly: opts.ReadOnly && device.Direct()}
	if place.ReadOnly {
		err = device.MakeReadOnly(point.dir)
	}
	if err == nil {
		place.Device, err = helper.DeviceOf(unix.AT_FDCWD, point.dir)
	}
	if err == nil {
		err = m.fs.replays.start(place)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up the mount at %s: %w", dir, err), m.Close())
	}
	return m, nil
}

func protocolOptions(log *slog.Logger) *fuse.MountOptions {
	return &fuse.MountOptions{
		Logger: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		// One write is one append, so it must arrive whole.
		MaxWrite: znode.MaxData,
		// RELEASE is a background request, and a held-back one keeps a lock.
		MaxBackground:            4096,
		EnableLocks:              true,
		ExplicitDataCacheControl: true,
		// Read-ahead in the background would hold pages that resize waits for.
		SyncRead: true,
		// Entries are never cached, so READDIRPLUS would only waste inodes.
		DisableReadDirPlus: true,
		ExtraCapabilities:  fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_DIRECT_IO_ALLOW_MMAP,
		PanicHandler: func(cause any) fuse.Status {
			panic(cause) // its locks may be held: better a restart than a hang
		},
	}
}

// Done is closed once the file system has been unmounted, by anyone.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Close unmounts, also while files are open: their further calls fail.
func (m *Mount) Close() error { return m.close() }

func (m *Mount) shutDown() (err error) {
	m.fs.replays.stop()
	select {
	case <-m.done:
	default:
		err = device.Detach(m.point.dir)
	}
	m.fs.late.await(m.fs.ctx)
	m.fs.stop(session.ErrClosed)
	m.fs.owners.Close()
	m.stopObserving()
	if m.point.made && err == nil {
		_ = os.Remove(m.point.dir) // unless someone has put something there
	}
	return err
}
