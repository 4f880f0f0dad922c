// Package files tests nodes as files, and their replication, through real mounts.
package files

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

var shells = map[string][]string{"bash": {"bash"}, "dash": {"dash"}, "zsh": {"zsh", "-f"}, "busybox": {"busybox", "sh"}}

func mounts(t *testing.T, peers int, flags ...string) *peertest.Cluster {
	t.Helper()
	t.Parallel()
	return peertest.Start(t, peertest.Options{Peers: peers, Mount: true, Flags: flags})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func open(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func put(t *testing.T, file *os.File, content string) {
	t.Helper()
	_, err := file.WriteString(content)
	must(t, err)
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s holds %.80q (%v), want %.80q", path, got, err, want)
	}
}

func wantErrno(t *testing.T, err error, want syscall.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantMissing(t *testing.T, path string) {
	t.Helper()
	_, err := os.Lstat(path)
	wantErrno(t, err, syscall.ENOENT)
}

func wantField(t *testing.T, path, field string, want int64) {
	t.Helper()
	if got := peertest.StatField(t, path, field); got != want {
		t.Fatalf("%s has %s %d, want %d", path, field, got, want)
	}
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}
