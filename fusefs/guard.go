package fusefs

import "znodefs/znode"

// What a file lock means for the writes of its handle.

func (l *fileLock) guard() znode.Op { return &znode.CheckLock{Key: l.key(), Locker: l.Locker} }

// lockGuards makes a save fail if the handle's lock has been lost.
func lockGuards(ino *inode) (guards []znode.Op) {
	for _, l := range ino.locks {
		if l.held {
			guards = append(guards, l.guard())
		}
	}
	return guards
}

// checkLocks finds the same at the write, as far as this peer knows.
func checkLocks(tree *znode.Tree, ino *inode) error {
	for _, l := range ino.locks {
		if holds, _ := tree.LockState(l.key(), l.Locker); l.held && !holds {
			return znode.ErrLockLost
		}
	}
	return nil
}

// onlyTruncatedToLock recognises the script that opens 9>file to lock it, and
// then writes the file by name. Its truncation came first, so it must not win.
func onlyTruncatedToLock(ino *inode, n *znode.Node) bool {
	for _, l := range ino.locks {
		if l.held && l.mzxid != n.Stat().Mzxid {
			return len(ino.draft.data) == 0 && len(ino.draft.written) == 0
		}
	}
	return false
}

func (fs *fileSystem) wakeLockWaiters(wakes func(znode.Locker) bool) {
	for locker := range fs.lockWaits {
		if wakes(locker) {
			fs.wakeLockWaiter(locker)
		}
	}
}

func (fs *fileSystem) wakeLockWaiter(locker znode.Locker) {
	for _, woken := range fs.lockWaits[locker] {
		signal(woken)
	}
}

// signal wakes whoever waits on a channel of one slot, now or next.
func signal(woken chan<- struct{}) {
	select {
	case woken <- struct{}{}:
	default:
	}
}
