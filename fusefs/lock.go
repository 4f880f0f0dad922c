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
	znode.Locker
	// owner is from ownerOf. The locker has a token of its own, since a rename can
	// bring two locks of one owner to one file.
	owner uint64
	// asking counts the threads that are in setLock for it.
	asking int
	// handles are those that it was asked for through. Only fcntl has several.
	handles []*handle
	claim   *owner.Claim
	shared  bool
	held    bool
	// mayWait is true if a request that failed here may still be in the queue.
	mayWait bool
	// mzxid is the file's at the grant.
	mzxid znode.Zxid
}

func (l *fileLock) key() znode.LockKey {
	return znode.LockKey{File: l.handles[0].ino.file.id, Family: l.family}
}

func familyOf(in *fuse.LkIn) znode.LockFamily {
	if in.LkFlags&fuse.LK_FLOCK != 0 {
		return znode.Flock
	}
	return znode.Fcntl
}

// ownerOf says whose a lock is. The kernel's lock owner is an address, which the
// next open can get before the RELEASE of the last has arrived. That RELEASE
// would end the newcomer's lock. So a flock goes by its handle, and an fcntl
// lock, which may be a process's, lasts for all the handles that have asked.
func ownerOf(in *fuse.LkIn) uint64 {
	if familyOf(in) == znode.Flock {
		return in.Fh
	}
	return in.Owner
}

// lockOf finds a lock, which fcntl may have taken through another handle.
func lockOf(ino *inode, family znode.LockFamily, owner uint64) *fileLock {
	for _, other := range append([]*inode{ino}, ino.file.inodes...) {
		for _, l := range other.locks {
			if l.family == family && l.owner == owner {
				return l
			}
		}
	}
	return nil
}

// joinLock returns the caller's lock, or else spare, which may be nil. From now on
// it is also this handle's, until leaveLock finds that nobody holds or wants it.
func (fs *fileSystem) joinLock(in *fuse.LkIn, spare *fileLock) *fileLock {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	h := fs.handles[in.Fh]
	l := cmp.Or(lockOf(h.ino, familyOf(in), ownerOf(in)), spare)
	if l != nil {
		l.attach(h)
		l.asking++
	}
	return l
}

// leaveLock lets the last thread to leave take back a wait that has failed.
func (fs *fileSystem) leaveLock(l *fileLock) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if l.asking--; l.asking > 0 {
		return
	}
	if l.mayWait {
		fs.submit(&znode.Unlock{Key: l.key(), Locker: l.Locker, OnlyWait: l.held})
	}
	if l.mayWait = false; !l.held {
		l.forget()
	}
}

func (l *fileLock) attach(h *handle) {
	l.handles, h.ino.locks = append(without(l.handles, h), h), append(without(h.ino.locks, l), l)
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
	l, shared := fs.joinLock(in, nil), in.Lk.Typ == syscall.F_RDLCK
	if l != nil {
		defer fs.leaveLock(l)
		if err := fs.yieldLock(in, l, wait); err != nil {
			return err
		}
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
		spare := fs.newLock(in, ino)
		if l = fs.joinLock(in, spare); l != spare {
			spare.claim.Release()
		}
		defer fs.leaveLock(l)
	}
	// The threads of a process share one place in the queue, which may be for less.
	for enough := false; !enough; enough = shared || !fs.holdsShared(l) {
		if err := fs.acquire(cancel, h, l, shared, wait); err != nil {
			return err
		}
	}
	if !fs.granted(l, ino, d, shared) {
		return cmp.Or(fs.unlock(h, l, fs.peer.Do), errReplaced)
	}
	return nil
}

// yieldLock gives up what a request takes from a lock that is already held.
func (fs *fileSystem) yieldLock(in *fuse.LkIn, l *fileLock, wait bool) error {
	fs.mu.Lock()
	upgrades := l.held && l.shared && in.Lk.Typ == syscall.F_WRLCK
	downgrades := l.held && !l.shared && in.Lk.Typ == syscall.F_RDLCK
	fs.mu.Unlock()
	switch {
	case in.Lk.Typ == syscall.F_UNLCK, upgrades && wait && l.family == znode.Flock: // as flock(2) says
		return fs.unlock(&in.InHeader, l, fs.peer.Do)
	case downgrades: // readers come in at once
		return fs.saveUnder(&in.InHeader, l, fs.peer.Do)
	}
	return nil
}

// makeLockable makes the node of a new file, empty. What it holds stays unsaved.
func (fs *fileSystem) makeLockable(h *fuse.InHeader, ino *inode, d *draft) error {
	defer fs.exclusive(d)()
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
	l := &fileLock{family: familyOf(in), owner: ownerOf(in), claim: fs.owners.Claim(owner.Locks, lineage)}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	l.Locker = znode.Locker{Session: l.claim.Open.ID, Token: fs.newID()}
	return l
}

func (fs *fileSystem) acquire(cancel <-chan struct{}, h *fuse.InHeader, l *fileLock, shared, wait bool) (err error) {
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
		l.mayWait = l.mayWait || err != nil && !errors.Is(err, znode.ErrLockBusy)
		if fs.lockWaits[l.Locker] = without(fs.lockWaits[l.Locker], woken); len(fs.lockWaits[l.Locker]) == 0 {
			delete(fs.lockWaits, l.Locker)
		}
	}()
	if err := fs.request(h, ops); err != nil {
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

func (fs *fileSystem) holdsShared(l *fileLock) (shared bool) {
	_ = fs.locked(func(tree *znode.Tree) error {
		shared = slices.ContainsFunc(tree.LockQueue(l.key()), func(r znode.LockRequest) bool { return r.Locker == l.Locker && r.Shared })
		return nil
	})
	return shared
}

// request asks again if a local lock was released meanwhile. RELEASE comes after
// close has returned, so a caller could be refused for a lock that it has closed.
func (fs *fileSystem) request(h *fuse.InHeader, ops []znode.Op) error {
	released := fs.lockReleases.Load()
	_, err := fs.write(h, untold, ops...)
	if errors.Is(err, znode.ErrLockBusy) && fs.lockReleases.Load() != released {
		_, err = fs.write(h, untold, ops...)
	}
	return err
}

// granted moves the handle to the present version: what it would have read
// before is from before the last holder's writes. It fails for one that may not see that.
func (fs *fileSystem) granted(l *fileLock, ino *inode, d *draft, shared bool) (usable bool) {
	defer fs.exclusive(d)()
	var rebound resize
	_ = fs.locked(func(tree *znode.Tree) error {
		l.held, l.shared = true, shared
		usable = !ino.shutOut
		if n := ino.file.node(tree); n != nil && usable {
			if l.mzxid = n.Stat().Mzxid; !d.hasContent() {
				rebound = ino.rebind(n)
			}
		}
		return nil
	})
	fs.resize(rebound)
	return usable
}

func (fs *fileSystem) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	out.Lk = fuse.FileLock{Typ: syscall.F_UNLCK}
	_, err := fs.fresh(&in.InHeader)
	if err != nil {
		return fs.answer(&in.InHeader, "", err)
	}
	_ = fs.locked(func(tree *znode.Tree) error {
		ino := fs.inodes[in.NodeId]
		own := lockOf(ino, znode.Fcntl, in.Owner)
		for _, r := range tree.LockQueue(znode.LockKey{File: ino.file.id, Family: znode.Fcntl}) {
			s, _ := tree.Session(r.Session)
			if r.Held && (own == nil || r.Locker != own.Locker) && (!r.Shared || in.Lk.Typ == syscall.F_WRLCK) {
				if out.Lk = (fuse.FileLock{Typ: syscall.F_WRLCK, End: math.MaxInt64}); r.Shared {
					out.Lk.Typ = syscall.F_RDLCK
				}
				if s.Host == fs.peer.Origin() {
					out.Lk.Pid = uint32(s.Holder.PID)
				}
			}
		}
		return nil
	})
	return fuse.OK
}
