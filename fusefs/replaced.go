package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

// On a disk, a file that is renamed over stays with those who have it open. Here
// their handles follow the name, and must not reach more than an open would.

// A tenant is who has an inode open, and what for.
type tenant struct {
	who    credentials
	access znode.Mode
	// replaced is true while its version is from before a rename over the file.
	replaced bool
	// shutOut is true if it could not have opened what was renamed there.
	shutOut bool
}

var accessModes = [syscall.O_ACCMODE + 1]znode.Mode{mayRead, mayWrite, mayRead | mayWrite, mayRead | mayWrite}

// admit notes an open that the kernel has allowed. It spares the open a visit to
// /proc: a caller whom nothing else lets in must be in the file's group.
func (ino *inode) admit(h *fuse.InHeader, flags uint32) {
	if ino.opens == 0 {
		ino.tenant = tenant{who: credentials{uid: h.Uid, groups: []uint32{h.Gid}}, replaced: ino.replaced}
	}
	ino.access |= accessModes[flags&syscall.O_ACCMODE]
	if !ino.who.may(ino.access, ownershipOf(&ino.attr)) {
		ino.who.groups = append(without(ino.who.groups, ino.attr.Gid), ino.attr.Gid)
	}
}

func (fs *fileSystem) checkTenants(f *file, n *znode.Node) {
	for _, ino := range f.inodes {
		ino.shutOut = ino.shutOut || ino.opens > 0 && !ino.who.may(ino.access, fs.localOwner(n.Ownership()))
	}
}

// checkNotReplaced refuses edits that were meant for other content.
func (ino *inode) checkNotReplaced() error {
	d := ino.draft
	if ino.shutOut || ino.replaced && d.hasContent() && (!d.truncated || d.kept > 0) {
		return errReplaced
	}
	return nil
}
