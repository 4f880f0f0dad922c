package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("mode %o, want %o", got, want)
	}
}

func TestPrivateAndLocked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state", "znodefs")
	for range 2 {
		dir, err := Open(path)
		must(t, err)
		wantMode(t, path, 0o700)
		if _, err := Open(path); !errors.Is(err, ErrInUse) {
			t.Errorf("a second Open: %v", err)
		}
		must(t, dir.WriteFile("some", []byte("data")))
		must(t, dir.Close())
		must(t, os.Chmod(path, 0o755))
	}
}

func TestRefusalChangesNothing(t *testing.T) {
	for _, c := range []struct{ name, content, cause string }{
		{"notes.txt", "", "not a znodefs data directory"},
		{"format", "znodefs data directory, format 2\n", "upgrade znodefs"},
		{"format", "\x00\x00", "damaged"},
	} {
		path := t.TempDir()
		must(t, os.Chmod(path, 0o755))
		must(t, os.WriteFile(filepath.Join(path, c.name), []byte(c.content), 0o600))
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %q", err, c.cause)
		}
		wantMode(t, path, 0o755)
		if files, _ := os.ReadDir(path); len(files) != 1 {
			t.Errorf("it now holds %v", files)
		}
	}
}
