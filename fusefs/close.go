package fusefs

import (
	"errors"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/session"
)

// Which close saves.
//
// Every close of every copy of a descriptor is a FLUSH: a shell sends one before
// it has written anything, and one for each command. RELEASE is the real end,
// but comes after close has returned. So a FLUSH saves if no other descriptor
// for the file can be found, and RELEASE saves whatever is left.

func (fs *fileSystem) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	h := fs.handle(in.Fh)
	if h == nil || h.stream != nil {
		return fuse.OK
	}
	var err error
	if _, d := fs.inodeOf(&in.InHeader); h.writes {
		err = fs.flush(&in.InHeader, h.ino, d)
	}
	if unlockErr := fs.unlockOnClose(&in.InHeader, h.ino, in.LockOwner); err == nil {
		err = unlockErr
	}
	return fs.answer(&in.InHeader, "", err)
}

// flush lets go of the draft between tries, as the exec may need it for a FLUSH of its own.
func (fs *fileSystem) flush(h *fuse.InHeader, ino *inode, d *draft) error {
	for began := time.Now(); time.Since(began) < session.QuorumWait; time.Sleep(200 * time.Microsecond) {
		if err := fs.saveIfLast(h, ino, d); !errors.Is(err, procfs.ErrInExec) {
			return err
		}
		fs.kernel.Yield()
	}
	return nil // that process still holds it
}

func (fs *fileSystem) saveIfLast(h *fuse.InHeader, ino *inode, d *draft) error {
	defer fs.exclusive(d)()
	fs.mu.Lock()
	unsaved, written, failed := d.unsaved(), len(d.written) > 0, d.failed
	fs.mu.Unlock()
	if !unsaved || failed != nil {
		return failed
	}
	thread := procfs.PID(h.Pid)
	if err := d.noteExit(thread, written); err != nil {
		return fs.fail(d, err)
	}
	switch held, err := d.stillHeld(&fs.escort, thread, fs.identify(ino)); {
	case held:
		return nil
	case errors.Is(err, procfs.ErrInExec):
		return err
	case errors.Is(err, errFlushToCome), err != nil && (!written || thread.Leader() != d.opener):
		// A guess here would publish half a file, or the empty one that a shell has just opened.
		fs.late.expect(ino, releaseDelay)
		return nil
	case d.abandoned:
		return fs.fail(d, errWriterKilled)
	}
	return fs.save(h, ino, d, fs.peer.Insist)
}

func (fs *fileSystem) fail(d *draft, err error) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	d.failed = err
	return err
}

func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	fs.mu.Lock()
	h := fs.handles[in.Fh]
	if h == nil { // the helper's
		fs.mu.Unlock()
		return
	}
	ino, d := h.ino, h.ino.draft
	if h.writes {
		d.handles--
	}
	saves := h.writes && d.handles == 0 && d.unsaved() && d.failed == nil
	fs.mu.Unlock()
	if h.stream != nil {
		fs.closeStream(h.stream)
	}
	if saves {
		fs.late.expect(ino, session.QuorumWait)
		done := fs.exclusive(d)
		if !d.abandoned {
			if err := fs.save(&in.InHeader, ino, d, fs.peer.Insist); err != nil {
				fs.explain(&in.InHeader, "", err)
			}
		}
		done()
	}
	fs.late.settle(ino)
	fs.releaseLocks(h)
	fs.closeHandle(in.Fh)
}
