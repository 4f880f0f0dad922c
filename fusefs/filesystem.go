package fusefs

import (
	"context"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/device"
	"znodefs/fusefs/owner"
	"znodefs/session"
	"znodefs/znode"
)

// fileSystem answers the kernel.
type fileSystem struct {
	fuse.RawFileSystem // ENOSYS for the rest, which the kernel then does without

	peer   *session.Peer
	opts   Options
	user   fuse.Owner // who mounted it
	kernel *device.Device
	ctx    context.Context
	stop   context.CancelCauseFunc
	// generation tells our inodes from other mounts' with the same node id.
	generation uint32

	owners  *owner.Registry
	last    owner.Last
	replays *replayQueue
	budget  budget
	synced  atomic.Bool // for --stale-reads: the tree has been whole once
	late    lateSaves
	escort  escort
	// lockReleases counts the locks that a RELEASE has ended.
	lockReleases atomic.Uint64

	// mu guards the rest, and all inodes, files and handles. It is taken after
	// the tree's lock, and never held while waiting.
	mu         sync.Mutex
	nextID     uint64
	inodes     map[uint64]*inode
	files      map[fileKey]*file
	handles    map[uint64]*handle
	retries    map[uint32]retry   // by thread
	unsaved    map[place][]*inode // new files that have had no save yet
	staleAttrs []uint64           // node ids for Settle to invalidate
	lockWaits  map[znode.Locker][]chan struct{}
	streams    map[*stream]struct{}
	lastMkdir  lastMkdir
	backstage  *inode
	zxid       znode.Zxid // of the last change
}

// A place is a name in a directory.
type place struct {
	dir  znode.ID
	name string
}

func (p place) ref() znode.Ref { return znode.In(p.dir, p.name) }

func newFileSystem(peer *session.Peer, opts Options) *fileSystem {
	fs := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		peer:          peer, opts: opts,
		user:       fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		generation: rand.Uint32(),
		escort:     escort{peer: peer},
		owners:     owner.NewRegistry(peer, true),
		nextID:     fuse.FUSE_ROOT_ID,
		inodes:     map[uint64]*inode{},
		files:      map[fileKey]*file{},
		handles:    map[uint64]*handle{},
		retries:    map[uint32]retry{},
		unsaved:    map[place][]*inode{},
		lockWaits:  map[znode.Locker][]chan struct{}{},
		streams:    map[*stream]struct{}{},
	}
	fs.ctx, fs.stop = context.WithCancelCause(context.Background())
	fs.replays = newReplayQueue(fs)
	root := fs.track(fileKey{znode.RootID, directoryFace})
	root.current = fs.newInode(root)
	root.current.lookups, root.current.public = 1, true
	return fs
}

func (fs *fileSystem) String() string { return "znodefs" }

// locked runs use with the tree and the mount's own state both held still.
func (fs *fileSystem) locked(use func(*znode.Tree) error) (err error) {
	fs.peer.Read(func(tree *znode.Tree) {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		err = use(tree)
	})
	return err
}

func (fs *fileSystem) newID() uint64 {
	fs.nextID++
	return fs.nextID - 1
}

// StatFs needs no quorum, so that a mount can be told from a dead one without it.
func (fs *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	fs.peer.Read(func(tree *znode.Tree) {
		free := uint64(max(znode.MaxSize-tree.Size(), 0))
		*out = fuse.StatfsOut{
			Bsize: blockSize, Frsize: blockSize, NameLen: znode.MaxName,
			Blocks: znode.MaxSize / blockSize, Bfree: free / blockSize, Bavail: free / blockSize,
			Files: uint64(tree.Len()) + free/znode.NodeOverhead, Ffree: free / znode.NodeOverhead,
		}
	})
	return fuse.OK
}

func (fs *fileSystem) Ioctl(<-chan struct{}, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return fuse.Status(syscall.ENOTTY)
}
