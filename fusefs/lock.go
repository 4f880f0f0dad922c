package fusefs

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/owner"
	"znodefs/fusefs/procfs"
	"znodefs/session"
	"znodefs/znode"
)

// A fileLock is a flock or fcntl lock that a local process holds or awaits.
type fileLock struct {
	family znode.LockFamily
	// The locker's token is the kernel's lock owner: an open file, or a process.
	znode.Locker
	ino    *inode
	fh     uint64
	claim  *owner.Claim
	shared bool
	held   bool
	// mzxid is the file's at the grant.
	mzxid znode.Zxid
}

func (l *fileLock) key() znode.LockKey { return znode.LockKey{File: l.ino.file.id, Family: l.family} }

func familyOf(in *fuse.LkIn) znode.LockFamily {
	if in.LkFlags&fuse.LK_FLOCK != 0 {
		return znode.Flock
	}
	return znode.Fcntl
}

// lockOf finds an owner's lock, which fcntl may have taken through another handle.
func (fs *fileSystem) lockOf(ino *inode, family znode.LockFamily, owner uint64) *fileLock {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, other := range ino.file.inodes {
		for _, l := range other.locks {
			if l.family == family && l.Token == owner {
				return l
			}
		}
	}
	return nil
}

func (fs *fileSystem) SetLk(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.answer(&in.InHeader, "", fs.setLock(cancel, in, false))
}

func (fs *fileSystem) SetLkw(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return fs.answer(&in.InHeader, "", fs.setLock(cancel, in, true))
}

func (fs *fileSystem) setLock(cancel <-chan struct{}, in *fuse.LkIn, wait bool) error {
	h := &in.InHeader
	ino, d := fs.inodeOf(h)
	if ino.view != nil || in.Lk.Start != 0 || in.Lk.End != math.MaxInt64 {
		return errRangeLock
	}
	l, shared := fs.lockOf(ino, familyOf(in), in.Owner), in.Lk.Typ == syscall.F_RDLCK
	// As flock(2) says, a change of mode that may wait gives up the lock first.
	if l != nil && (in.Lk.Typ == syscall.F_UNLCK || l.family == znode.Flock && wait && l.shared && !shared) {
		if err := fs.unlock(h, l, fs.peer.Do); err != nil {
			return err
		}
		l = nil
	}
	if in.Lk.Typ == syscall.F_UNLCK {
		return nil
	}
	if _, err := fs.fresh(h); err != nil {
		return err
	}
	if err := fs.makeLockable(h, ino, d); err != nil {
		return err
	}
	if fs.neverNamed(ino) {
		return nil // nobody else can open it
	}
	if l == nil {
		l = fs.newLock(in, ino)
	}
	err := fs.acquire(cancel, h, l, shared, wait)
	if err != nil {
		fs.withdraw(l, err)
		return err
	}
	fs.granted(l, ino, d, shared)
	return nil
}

// makeLockable makes the node of a new file, empty. What it holds stays unsaved.
func (fs *fileSystem) makeLockable(h *fuse.InHeader, ino *inode, d *draft) error {
	defer d.exclusive()()
	fs.mu.Lock()
	if ino.file.id != 0 || d.creation == nil {
		fs.mu.Unlock()
		return nil
	}
	later := d.edits
	d.edits = edits{}
	fs.mu.Unlock()
	err := fs.save(h, ino, d, fs.peer.Do)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	d.edits = later
	return err
}

// neverNamed is true of a new file that was deleted before its first save.
func (fs *fileSystem) neverNamed(ino *inode) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return ino.file.id == 0
}

// newLock picks the session. After a restart of the peer no close is reported,
// so the lock then depends on the processes that have a descriptor now.
func (fs *fileSystem) newLock(in *fuse.LkIn, ino *inode) *fileLock {
	lineage, _ := procfs.LineageOf(procfs.PID(in.Pid)) // else it is the mount's
	for len(lineage) > 1 {
		if _, holds, err := lineage.Top().PID.Holds(fs.identify(ino), false); holds || err != nil {
			break
		}
		lineage = lineage[:len(lineage)-1]
	}
	l := &fileLock{family: familyOf(in), ino: ino, fh: in.Fh, claim: fs.owners.Claim(owner.Locks, lineage)}
	l.Locker = znode.Locker{Session: l.claim.Open.ID, Token: in.Owner}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	ino.locks = append(ino.locks, l)
	return l
}

func (fs *fileSystem) acquire(cancel <-chan struct{}, h *fuse.InHeader, l *fileLock, shared, wait bool) error {
	woken := make(chan struct{}, 1)
	fs.mu.Lock()
	fs.lockWaits[l.Locker] = append(fs.lockWaits[l.Locker], woken)
	ops := []znode.Op{l.claim.Open, &znode.Lock{Key: l.key(), Locker: l.Locker, Shared: shared, Wait: wait}}
	if l.held { // asking again must not hide that it was lost in between
		ops[0] = l.guard()
	}
	fs.mu.Unlock()
	defer func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if fs.lockWaits[l.Locker] = without(fs.lockWaits[l.Locker], woken); len(fs.lockWaits[l.Locker]) == 0 {
			delete(fs.lockWaits, l.Locker)
		}
	}()
	if _, err := fs.write(h, untold, ops...); err != nil {
		return err
	}
	for {
		var holds, waits bool
		_ = fs.locked(func(tree *znode.Tree) error {
			holds, waits = tree.LockState(l.key(), l.Locker)
			return nil
		})
		switch hosted := fs.peer.Hosted(l.Session); {
		case hosted == nil || !holds && !waits:
			return znode.ErrLockLost
		case hosted.SafeFor() == 0: // the others may have given it to the next by now
			return session.ErrNoQuorum
		case !waits:
			return nil
		}
		select {
		case <-woken:
		case <-time.After(time.Second):
		case <-cancel:
			return syscall.EINTR // the kernel restarts the call if the signal allows
		case <-fs.ctx.Done():
			return session.ErrClosed
		}
	}
}

// withdraw takes back a request that has failed.
func (fs *fileSystem) withdraw(l *fileLock, cause error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if !errors.Is(cause, znode.ErrLockBusy) {
		fs.submit(&znode.Unlock{Key: l.key(), Locker: l.Locker, OnlyWait: l.held})
	}
	if !l.held {
		l.forget()
	}
}

// granted moves the handle to the present version: what it would have read
// before is from before the last holder's writes.
func (fs *fileSystem) granted(l *fileLock, ino *inode, d *draft, shared bool) {
	defer d.exclusive()()
	var rebound resize
	_ = fs.locked(func(tree *znode.Tree) error {
		l.held, l.shared = true, shared
		if n := ino.file.node(tree); n != nil {
			if l.mzxid = n.Stat().Mzxid; !d.hasContent() {
				rebound = ino.rebind(n)
			}
		}
		return nil
	})
	fs.resize(rebound)
}

// unlock saves first, so that the next holder sees what this one wrote.
func (fs *fileSystem) unlock(h *fuse.InHeader, l *fileLock, send sender) (err error) {
	fs.mu.Lock()
	d := l.ino.draft
	fs.mu.Unlock()
	if d != nil {
		defer d.exclusive()()
		err = fs.save(h, l.ino, d, send)
	}
	fs.mu.Lock()
	op := &znode.Unlock{Key: l.key(), Locker: l.Locker}
	fs.mu.Unlock()
	_, unlockErr := fs.send(h, send, untold, []znode.Op{op})
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if unlockErr != nil {
		fs.submit(op) // whenever there is a quorum again
	}
	l.forget()
	return cmp.Or(err, unlockErr)
}

// unlockOnClose is POSIX's rule that any close ends a process's fcntl lock.
func (fs *fileSystem) unlockOnClose(h *fuse.InHeader, ino *inode, owner uint64) error {
	if l := fs.lockOf(ino, znode.Fcntl, owner); l != nil {
		return fs.unlock(h, l, fs.peer.Insist)
	}
	return nil
}

func (fs *fileSystem) releaseLocks(ino *inode, fh uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, l := range slices.Clone(ino.locks) {
		if l.fh == fh {
			fs.submit(&znode.Unlock{Key: l.key(), Locker: l.Locker})
			l.forget()
		}
	}
}

func (l *fileLock) forget() {
	if slices.Contains(l.ino.locks, l) {
		l.ino.locks = without(l.ino.locks, l)
		l.claim.Release()
	}
}

func (fs *fileSystem) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	out.Lk = fuse.FileLock{Typ: syscall.F_UNLCK}
	_, err := fs.fresh(&in.InHeader)
	if err != nil {
		return fs.answer(&in.InHeader, "", err)
	}
	_ = fs.locked(func(tree *znode.Tree) error {
		for _, r := range tree.LockQueue(znode.LockKey{File: fs.inodes[in.NodeId].file.id, Family: znode.Fcntl}) {
			s, _ := tree.Session(r.Session)
			local := s.Host == fs.peer.Origin()
			if r.Held && (!local || r.Token != in.Owner) && (!r.Shared || in.Lk.Typ == syscall.F_WRLCK) {
				if out.Lk = (fuse.FileLock{Typ: syscall.F_WRLCK, End: math.MaxInt64}); r.Shared {
					out.Lk.Typ = syscall.F_RDLCK
				}
				if local {
					out.Lk.Pid = uint32(s.Holder.PID)
				}
			}
		}
		return nil
	})
	return fuse.OK
}
