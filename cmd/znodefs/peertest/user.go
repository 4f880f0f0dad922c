package peertest

import (
	"strconv"
	"testing"
)

var asNobody = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}

// AsOrdinaryUser is a Prefix that runs a peer as nobody. Some machines keep
// /dev/fuse for root, so it gets its own, in a mount namespace.
func AsOrdinaryUser(t testing.TB) []string {
	t.Helper()
	NeedRoot(t)
	Need(t, "unshare", "nsenter", "setpriv", "fusermount3")
	return append([]string{"unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs none "$0"; mknod -m 666 "$0/fuse" c 10 229; mount --bind "$0/fuse" /dev/fuse; exec "$@"`, TempDir(t)}, asNobody...)
}

// BesideOrdinaryUser is a command prefix for the user of such a peer's mount.
func (p *Peer) BesideOrdinaryUser() []string {
	return append([]string{"nsenter", "--mount", "--target", strconv.Itoa(p.PID())}, asNobody...)
}
