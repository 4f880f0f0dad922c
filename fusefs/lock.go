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
	// handles are those that it was asked for through. Only fcntl has several.
	handles []*handle
	claim   *owner.Claim
	shared  bool
	held    bool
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

// tokenOf says whose a lock is. The kernel's lock owner is an address, which the
// next open can get before the RELEASE of the last has arrived. That RELEASE
// would end the newcomer's lock. So a flock goes by its handle, and an fcntl
// lock, which may be a process's, lasts for all the handles that have asked.
func tokenOf(in *fuse.LkIn) uint64 {
	if familyOf(in) == znode.Flock {
		return in.Fh
	}
	return in.Owner
}

// lockOf finds a lock, which fcntl may have taken through another handle.
func lockOf(ino *inode, family znode.LockFamily, token uint64) *fileLock {
	for _, other := range ino.file.inodes {
		for _, l := range other.locks {
			if l.family == family && l.Token == token {
				return l
			}
		}
	}
	return nil
}

// joinLock returns the caller's lock, if any, which from now on is also this handle's.
func (fs *fileSystem) joinLock(in *fuse.LkIn) *fileLock {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	h := fs.handles[in.Fh]
	l := lockOf(h.ino, familyOf(in), tokenOf(in))
	if l != nil {
		l.attach(h)
	}
	return l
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
	l, shared := fs.joinLock(in), in.Lk.Typ == syscall.F_RDLCK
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
	} else if shared && !l.shared { // readers come in at once
		if err := fs.saveUnder(h, l, fs.peer.Do); err != nil {
			return err
		}
	}
	// The threads of a process share one place in the queue, which may be for less.
	for enough := false; !enough; enough = shared || !fs.holdsShared(l) {
		if err := fs.acquire(cancel, h, l, shared, wait); err != nil {
			fs.withdraw(l, err)
			return err
		}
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
	l := &fileLock{family: familyOf(in), claim: fs.owners.Claim(owner.Locks, lineage)}
	l.Locker = znode.Locker{Session: l.claim.Open.ID, Token: tokenOf(in)}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	l.attach(fs.handles[in.Fh])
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
		done := d.exclusive()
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
	l.forget()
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
