package fusefs

import (
	"cmp"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

// saveUnder saves what was written under a lock, for the next holder to see.
func (fs *fileSystem) saveUnder(h *fuse.InHeader, l *fileLock, send sender) (err error) {
	drafts := map[*inode]*draft{}
	fs.mu.Lock()
	for _, handle := range l.handles {
		if d := handle.ino.draft; d != nil {
			drafts[handle.ino] = d
		}
	}
	fs.mu.Unlock()
	for ino, d := range drafts {
		done := fs.exclusive(d)
		err = cmp.Or(err, fs.save(h, ino, d, send))
		done()
	}
	return err
}

func (fs *fileSystem) unlock(h *fuse.InHeader, l *fileLock, send sender) error {
	err := fs.saveUnder(h, l, send)
	fs.mu.Lock()
	op := &znode.Unlock{Key: l.key(), Locker: l.Locker}
	fs.mu.Unlock()
	_, unlockErr := fs.send(h, send, untold, []znode.Op{op})
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if unlockErr != nil {
		fs.submit(op) // whenever there is a quorum again
	}
	if l.held = false; l.asking == 0 {
		l.forget()
	}
	return cmp.Or(err, unlockErr)
}

// unlockOnClose is POSIX's rule that any close ends a process's fcntl lock.
func (fs *fileSystem) unlockOnClose(h *fuse.InHeader, ino *inode, owner uint64) error {
	fs.mu.Lock()
	l := lockOf(ino, znode.Fcntl, owner)
	fs.mu.Unlock()
	if l != nil {
		return fs.unlock(h, l, fs.peer.Insist)
	}
	return nil
}

// releaseLocks ends the locks that no other handle has asked for.
func (fs *fileSystem) releaseLocks(h *handle) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, l := range slices.Clone(h.ino.locks) {
		switch {
		case !slices.Contains(l.handles, h):
		case len(l.handles) == 1:
			fs.submit(&znode.Unlock{Key: l.key(), Locker: l.Locker})
			fs.lockReleases.Add(1)
			l.forget()
		default:
			l.handles, h.ino.locks = without(l.handles, h), without(h.ino.locks, l)
			for _, other := range slices.Clone(l.handles) { // which may share the inode
				l.attach(other)
			}
		}
	}
}

func (l *fileLock) forget() {
	for _, h := range l.handles {
		h.ino.locks = without(h.ino.locks, l)
	}
	l.claim.Release()
}
