// Package datadir owns a peer's directory: private, locked and versioned.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	version     = 1
	stampName   = "format"
	stampLayout = "znodefs data directory, format %d\n"
	draftSuffix = ".tmp"
)

// ErrInUse means that another process has the directory open.
var ErrInUse = errors.New("in use by another peer")

// A Dir is an open data directory.
type Dir struct {
	path string
	file *os.File
}

// Open makes the directory if needed, and locks it until Close.
func Open(path string) (*Dir, error) {
	dir, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return dir, nil
}

func open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := makeDurably(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	dir := &Dir{path: path, file: file}
	if err := dir.claim(); err != nil {
		file.Close()
		return nil, err
	}
	return dir, nil
}

// makeDurably is MkdirAll whose result survives a power loss.
func makeDurably(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurably(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

func (d *Dir) claim() error {
	err := unix.Flock(int(d.file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrInUse
	}
	if err != nil {
		return fmt.Errorf("lock: %w", err)
	}
	if err := d.checkStamp(); err != nil {
		return err
	}
	return d.file.Chmod(0o700)
}

func (d *Dir) checkStamp() error {
	stamp, err := os.ReadFile(d.Path(stampName))
	if errors.Is(err, fs.ErrNotExist) {
		return d.stamp()
	}
	if err != nil {
		return err
	}
	var found int
	if _, err := fmt.Sscanf(string(stamp), stampLayout, &found); err != nil || found < 1 {
		return fmt.Errorf("its file %q is damaged, or was not written by znodefs", stampName)
	}
	if found > version {
		return fmt.Errorf("format %d is newer than this program's %d: upgrade znodefs", found, version)
	}
	return nil
}

func (d *Dir) stamp() error {
	names, err := d.file.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		if name != "lost+found" && name != stampName+draftSuffix {
			return fmt.Errorf("not empty (it holds %q) and not a znodefs data directory (it has no %q file)", name, stampName)
		}
	}
	return d.WriteFile(stampName, fmt.Appendf(nil, stampLayout, version))
}

// Path returns the absolute path of a name in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// WriteFile replaces a file, atomically and durably.
func (d *Dir) WriteFile(name string, data []byte) error {
	draft, err := os.OpenFile(d.Path(name+draftSuffix), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), d.Path(name)); err != nil {
		return err
	}
	return d.Sync()
}

// Sync makes the directory's list of names durable.
func (d *Dir) Sync() error { return d.file.Sync() }

// Close unlocks the directory.
func (d *Dir) Close() error { return d.file.Close() }
