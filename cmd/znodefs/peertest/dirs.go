package peertest

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// tempRoot is not $TMPDIR, which may be private or too long for a socket.
const tempRoot = "/tmp"

// TempDir returns a directory that has a short path and that any user can
// write to. When the test ends, the mounts below it are cut off and it is removed.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(tempRoot, "zn")
	must(t, err)
	must(t, os.Chmod(dir, 0o777))
	t.Cleanup(func() {
		unmountBelow(dir)
		if left := MountsBelow(dir); len(left) > 0 {
			t.Errorf("cannot unmount %v", left)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Log(err)
		}
	})
	return dir
}

// MountsBelow lists the mount points at or below dir, without touching them.
func MountsBelow(dir string) (points []string) {
	table, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		point, _ := strconv.Unquote(`"` + strings.Fields(line)[1] + `"`) // for octal escapes
		if strings.HasPrefix(point+"/", dir+"/") {
			points = append(points, point)
		}
	}
	return points
}

func unmountBelow(dir string) {
	for _, point := range slices.Backward(MountsBelow(dir)) {
		// MNT_FORCE aborts the FUSE connection, which frees all who wait on it.
		if unix.Unmount(point, unix.MNT_FORCE|unix.MNT_DETACH) != nil {
			_ = exec.Command("fusermount3", "-uz", point).Run()
		}
	}
}
