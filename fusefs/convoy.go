package fusefs

import (
	"sync/atomic"

	"znodefs/fusefs/procfs"
	"znodefs/session"
)

// An escort lets the closes of a convoy share log entries and, if they are of
// one process, one look at its descriptors. They all came before that look.
type escort struct {
	peer *session.Peer
	// census is nil between convoys. Each has a slot of its own, so that a slow
	// close cannot leave an old census to a later one.
	census atomic.Pointer[atomic.Pointer[procfs.Census]]
}

func (e *escort) ConvoyStarts() {
	e.peer.Cork()
	e.census.Store(new(atomic.Pointer[procfs.Census]))
}

func (e *escort) ConvoyEnds() {
	e.census.Store(nil)
	e.peer.Uncork()
}

// closerHolds is Holds for the thread that has sent a FLUSH.
func (e *escort) closerHolds(closer procfs.PID, file procfs.Inode) (_ procfs.Descriptor, holds bool, err error) {
	latest := e.census.Load()
	if latest == nil {
		return closer.Holds(file, false)
	}
	census := latest.Load()
	if census == nil || !census.Covers(closer) {
		if census, err = procfs.TakeCensus(closer); err != nil {
			return procfs.Descriptor{}, false, err
		}
		latest.Store(census)
	}
	holder, holds := census.Holds(closer, file)
	return holder, holds, nil
}
