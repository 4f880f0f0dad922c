package fusefs

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/fusefs/procfs"
	"znodefs/fusefs/suffix"
	"znodefs/session"
	"znodefs/znode"
)

var (
	errDeletedElsewhere = errors.New("another host deleted the file while it was open: nothing was written")
	errReplaced         = errors.New("another file was renamed over this one while it was open: nothing was written")
	errNameLost         = errors.New("the new file's directory was removed, or its name taken, while it was open")
	errWriterKilled     = errors.New("a writer was killed: the save was dropped")
	errOverBudget       = errors.New("open files, listings and event queues have reached the mount's limit of 1 GiB")
	errSlowReader       = errors.New("the reader of @events fell too far behind")
	errRangeLock        = errors.New("only whole-file locks are supported")
	errWriteToVersion   = errors.New("NAME@version=N cannot be opened for writing: write another file and mv it there")
	errUnlinkVersion    = errors.New("NAME@version=N cannot be removed, so mv to it works only within the mount")
	errDataMode         = errors.New(".zdata has the permissions of its directory: change those")
)

// errnos is the one place that chooses errnos. Where the errno alone would
// leave people guessing, the reason goes to the log too.
var errnos = []struct {
	err    error
	errno  syscall.Errno
	logged bool
}{
	{znode.ErrNoNode, syscall.ENOENT, false},
	{znode.ErrNodeExists, syscall.EEXIST, false},
	{znode.ErrNotEmpty, syscall.ENOTEMPTY, false},
	{znode.ErrBadVersion, syscall.ESTALE, false},
	{znode.ErrIsDirectory, syscall.EISDIR, false},
	{znode.ErrNotDirectory, syscall.ENOTDIR, false},
	{znode.ErrMovesIntoItself, syscall.EINVAL, false},
	{znode.ErrNameTooLong, syscall.ENAMETOOLONG, false},
	{znode.ErrLockBusy, syscall.EAGAIN, false},
	{znode.ErrDeadlock, syscall.EDEADLK, false},
	{znode.ErrDataTooLarge, syscall.EFBIG, true},
	{znode.ErrTreeFull, syscall.ENOSPC, true},
	{znode.ErrBadName, syscall.EINVAL, true},
	{znode.ErrInvalidACL, syscall.EINVAL, true},
	{znode.ErrEphemeralParent, syscall.EPERM, true},
	{znode.ErrBuiltIn, syscall.EPERM, true},
	{znode.ErrMovesEphemeral, syscall.EBUSY, true},
	{znode.ErrCounterExhausted, syscall.EOVERFLOW, true},
	{znode.ErrLockLost, syscall.ENOLCK, true},
	{znode.ErrSessionExpired, syscall.EOWNERDEAD, true},
	{session.ErrNoQuorum, syscall.EHOSTDOWN, true},
	{session.ErrOutcomeUnknown, syscall.ETIMEDOUT, true},
	{session.ErrClosed, syscall.ENOTCONN, false},
	{suffix.ErrNonsense, syscall.EINVAL, true},
	{procfs.ErrNoProcess, syscall.ESRCH, true},
	{errDeletedElsewhere, syscall.ESTALE, true},
	{errReplaced, syscall.ESTALE, true},
	{errNameLost, syscall.ESTALE, true},
	{errWriterKilled, syscall.ECANCELED, true},
	{errOverBudget, syscall.ENOMEM, true},
	{errSlowReader, syscall.ENOBUFS, true},
	{errRangeLock, syscall.ENOLCK, true},
	{errWriteToVersion, syscall.EINVAL, true},
	{errUnlinkVersion, syscall.EPERM, true},
	{errDataMode, syscall.EPERM, true},
}

// answer turns the result of a request about name, or about the request's own
// inode, into its status. No lock may be held.
func (fs *fileSystem) answer(h *fuse.InHeader, name string, err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fuse.Status(errno)
	}
	errno, logged := syscall.EIO, true
	for _, row := range errnos {
		if errors.Is(err, row.err) {
			errno, logged = row.errno, row.logged
			break
		}
	}
	if logged {
		fs.explain(h, name, err)
	}
	return fuse.Status(errno)
}

func (fs *fileSystem) explain(h *fuse.InHeader, name string, reason error) {
	path := "(deleted)"
	_ = fs.locked(func(tree *znode.Tree) error {
		if ino := fs.inodes[h.NodeId]; ino != nil {
			id := ino.file.id
			if ino.view != nil {
				id, name = ino.view.dir, ino.view.name
			} else if ino.draft != nil && ino.draft.creation != nil {
				id, name = ino.draft.creation.dir, ino.draft.creation.name
			}
			if n := tree.Node(id); n != nil {
				path = n.Path()
			}
		}
		return nil
	})
	if name != "" {
		path = znode.JoinPath(path, name)
	}
	fs.peer.Log().Warn("a file operation failed", "path", path, "pid", h.Pid, "reason", reason)
}
