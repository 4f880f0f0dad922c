// Package control is how commands talk to a running peer: HTTP on a Unix
// socket in its data directory, which only the peer's user can reach.
package control

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// SocketName is the socket's name in the data directory.
const SocketName = "control.sock"

// atSocket calls use with an address that fits in 108 bytes, however long dataDir is.
func atSocket[T any](dataDir string, use func(network string, address *net.UnixAddr) (T, error)) (none T, err error) {
	dir, err := os.OpenFile(dataDir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use("unix", &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), SocketName)})
}
