package peertest

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var (
	binary = sync.OnceValues(build)
	root   = sync.OnceValues(func() (string, error) {
		goMod, err := exec.Command("go", "env", "GOMOD").Output()
		return filepath.Dir(strings.TrimSpace(string(goMod))), err
	})
)

// Root returns the top directory of the source tree.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	must(t, err)
	return dir
}

// Binary returns the path of znodefs: ZNODEFS_BINARY, or else a build of the
// source tree, with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	must(t, err)
	return path
}

// Race reports whether the race detector is on.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// build shares one build among the test packages. Each gets a hard link of its
// own, which a later build leaves alone.
func build() (string, error) {
	source, err := root()
	if err != nil {
		return "", err
	}
	cache, err := lockCache(source)
	if err != nil {
		return "", err
	}
	defer cache.Close()
	own := filepath.Join(cache.Name(), strconv.Itoa(os.Getpid()), "znodefs")
	if err := errors.Join(dropOldLinks(cache), os.Mkdir(filepath.Dir(own), 0o755)); err != nil {
		return "", err
	}
	if given := os.Getenv("ZNODEFS_BINARY"); given != "" { // copied, since its name may be another
		program, err := os.ReadFile(given)
		syscall.ForkLock.RLock() // a child that inherited the file would make it ETXTBSY
		defer syscall.ForkLock.RUnlock()
		return own, errors.Join(err, os.WriteFile(own, program, 0o755))
	}
	shared := filepath.Join(cache.Name(), "znodefs-race-"+strconv.FormatBool(Race()))
	compile := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(Race()), "-o", shared, "./cmd/znodefs")
	compile.Dir = source
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", compile, err, output)
	}
	return own, errors.Join(os.Link(shared, own), noteSources(source))
}

func lockCache(source string) (*os.File, error) {
	path := fmt.Sprintf("%s/znodefs-test-%d-%08x", tempRoot, os.Geteuid(), crc32.ChecksumIEEE([]byte(source)))
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to another user", path)
	}
	cache, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return cache, syscall.Flock(int(cache.Fd()), syscall.LOCK_EX)
}

func dropOldLinks(cache *os.File) error {
	names, err := cache.Readdirnames(0)
	for _, name := range names {
		if pid, _ := strconv.Atoi(name); pid == os.Getpid() || pid > 0 && syscall.Kill(pid, 0) == syscall.ESRCH {
			err = errors.Join(err, os.RemoveAll(filepath.Join(cache.Name(), name)))
		}
	}
	return err
}

// noteSources lists each directory of the source tree, because go test reuses
// a result unless something that the test itself opened has changed.
func noteSources(source string) error {
	return filepath.WalkDir(source, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".git" {
			return fs.SkipDir
		}
		return nil
	})
}
