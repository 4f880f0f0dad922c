package fusefs

import (
	"slices"
	"syscall"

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

// writers is what a draft knows of the processes that have it open. The
// draft's busy guards it.
type writers struct {
	opener procfs.PID
	// lastPID is procfs.LastPID at the open.
	lastPID procfs.PID
	// holder is the descriptor that the last search found.
	holder procfs.Descriptor
	// wrote has the latest threads that wrote.
	wrote []procfs.PID
	// abandoned is true if a process was killed that might have written next.
	abandoned bool
}

func (w *writers) noteWrite(thread procfs.PID) {
	if w.abandoned = false; !slices.Contains(w.wrote, thread) {
		w.wrote = append(w.wrote[max(len(w.wrote)-63, 0):], thread)
	}
}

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

func (fs *fileSystem) flush(h *fuse.InHeader, ino *inode, d *draft) error {
	defer d.exclusive()()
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
	case err != nil && (!written || thread.Leader() != d.opener.Leader()):
		// A guess here would publish the empty file that a shell has just opened.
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

// noteExit refuses the draft of a writer that a signal has killed, unless that
// was SIGPIPE, by which pipelines end in the ordinary way.
func (w *writers) noteExit(thread procfs.PID, written bool) error {
	if thread.HasFiles() {
		return nil
	}
	_, signal := thread.Exiting()
	if signal == 0 || signal == syscall.SIGPIPE {
		return nil
	}
	leader := thread.Leader()
	if slices.ContainsFunc(append(w.wrote, w.opener), func(other procfs.PID) bool { return other == leader || other.Leader() == leader }) {
		return errWriterKilled
	}
	// A command that has not written may still be the writer: dash opens the file
	// for it. Ctrl-C ends all of { a; b; } > f. A later write clears the doubt.
	w.abandoned = w.abandoned || !written || signal == syscall.SIGINT || signal == syscall.SIGQUIT
	return nil
}

// stillHeld looks for another descriptor of the file, where one is likely: in
// the closing process, the opener, the last holder and their descendants.
func (w *writers) stillHeld(e *escort, closer procfs.PID, file procfs.Inode) (held bool, err error) {
	if w.holder.Thread != 0 && w.holder.Is(file) {
		return true, nil
	}
	others := []procfs.PID{w.opener, w.holder.Thread}
	if w.holder, held, err = e.closerHolds(closer, file); held || err != nil {
		return held, err
	}
	suspects := []procfs.PID{closer}
	for _, other := range others {
		if other != closer && other != 0 {
			if leader := other.Leader(); leader != 0 && leader != closer.Leader() {
				suspects = append(suspects, leader)
			}
		}
	}
	// These are running. One that moves its descriptor behind the first look then
	// waits for its own FLUSH, so the second finds it.
	for _, suspect := range slices.Repeat(suspects[1:], 2) {
		if w.holder, held, err = suspect.Holds(file, false); held || err != nil {
			return held, err
		}
	}
	if w.lastPID == 0 || w.lastPID != procfs.LastPID() {
		for _, suspect := range suspects {
			if w.holder, held = suspect.DescendantHolds(file); held {
				break
			}
		}
	}
	return held, nil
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
		done := d.exclusive()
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
