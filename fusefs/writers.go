package fusefs

import (
	"errors"
	"slices"
	"syscall"

	"znodefs/fusefs/procfs"
)

// writers is what a draft knows of the processes that have it open. The
// draft's busy guards it.
type writers struct {
	// opener and wrote are processes: a thread may be gone before its file closes.
	opener procfs.PID
	wrote  []procfs.PID // the latest
	// lastPID is procfs.LastPID at the open.
	lastPID procfs.PID
	// holder is the descriptor that the last search found.
	holder procfs.Descriptor
	// abandoned is true if a process was killed that might have written next.
	abandoned bool
}

func openedBy(thread procfs.PID) writers {
	return writers{opener: thread.Leader(), lastPID: procfs.LastPID()}
}

func (w *writers) noteWrite(thread procfs.PID) {
	w.abandoned = false
	if process := thread.Leader(); !slices.Contains(w.wrote, process) {
		w.wrote = append(w.wrote[max(len(w.wrote)-63, 0):], process)
	}
}

// killedBy is 0 for SIGPIPE too, by which pipelines end in the ordinary way.
func killedBy(thread procfs.PID) syscall.Signal {
	if thread.HasFiles() {
		return 0
	}
	if _, signal := thread.Exiting(); signal != syscall.SIGPIPE {
		return signal
	}
	return 0
}

// noteExit refuses the draft of a writer that a signal has killed.
func (w *writers) noteExit(thread procfs.PID, written bool) error {
	signal := killedBy(thread)
	if signal == 0 {
		return nil
	}
	if process := thread.Leader(); process == w.opener || slices.Contains(w.wrote, process) {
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
	process, others := closer.Leader(), []procfs.PID{w.opener}
	if w.holder.Thread != 0 {
		others = slices.Compact(append(others, w.holder.Thread.Leader()))
	}
	others = slices.DeleteFunc(others, func(other procfs.PID) bool { return other == 0 || other == process })
	if w.holder, held, err = e.closerHolds(closer, file); held || err != nil {
		if held && process != w.opener && w.holder.MayGoAtExec() {
			w.holder = procfs.Descriptor{} // inherited by accident: it must not keep the opener from saving
		}
		return held, err
	}
	// Unlike the closer they are not waiting for us, so look twice. One that moves
	// its descriptor during the first look is held up in its own FLUSH for the second.
	for _, other := range slices.Repeat(others, 2) {
		if w.holder, held, err = other.Holds(file, false); held || err != nil {
			return held, err
		}
	}
	if lastPID := procfs.LastPID(); lastPID == 0 || lastPID != w.lastPID {
		for _, ancestor := range append([]procfs.PID{closer}, others...) {
			children := ancestor.Children()
			if w.holder, held, err = procfs.DescendantHolds(children, file); held || err != nil {
				return held, err
			}
			// A child that is younger than the open has inherited it.
			others = append(others, slices.DeleteFunc(children, func(child procfs.PID) bool { return !child.Between(w.lastPID, lastPID) })...)
		}
	}
	if slices.ContainsFunc(append(others, w.wrote...), func(other procfs.PID) bool { return other != process && dying(other) }) {
		return false, errFlushToCome
	}
	return false, nil
}

// errFlushToCome leaves the decision to a killed process's own FLUSH.
var errFlushToCome = errors.New("a process that had the file open is being killed")

// dying is true of a killed process whose descriptors are gone from /proc, but
// may not all have been closed yet.
func dying(process procfs.PID) bool { return killedBy(process) != 0 && !process.Ended() }
