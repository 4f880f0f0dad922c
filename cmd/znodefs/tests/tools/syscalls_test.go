package tools

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

// A side is one of the two directories, with the files that are open in it.
type side struct {
	root string
	fds  [3]int
}

// A call is the same system call for either side. It returns what it saw.
type call struct {
	name string
	do   func(*side) (any, error)
}

// TestRandomSystemCalls leaves out only what docs/filesystem.md lists as
// different: it syncs each write, reads through fresh descriptors, makes no
// special files, and renames nothing over a file that is open.
func TestRandomSystemCalls(t *testing.T) {
	t.Parallel()
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	seeds := peertest.Scale(10)
	if os.Getenv("ZNODEFS_LONG") == "1" {
		seeds = 300
	}
	for seed := range seeds {
		name := fmt.Sprint("seed-", seed)
		t.Run(name, func(t *testing.T) {
			local, mounted := &side{root: filepath.Join(c.Dir, name)}, &side{root: c.Peers[0].Path(name)}
			for _, s := range []*side{local, mounted} {
				must(t, os.Mkdir(s.root, 0o755))
				defer s.closeAll()
			}
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var history []string
			for step := range 500 {
				next := randomCall(random, local)
				want, got := fmt.Sprint(next.do(local)), fmt.Sprint(next.do(mounted))
				if history = append(history, fmt.Sprintf("%s: %.60s", next.name, want)); got != want {
					t.Fatalf("%s\nbut the mount says %.200s", strings.Join(history, "\n"), got)
				}
				if step%100 == 99 {
					peertest.SameLines(t, strings.Join(history, "\n"), peertest.Describe(t, c.Peers[1].Path(name)), peertest.Describe(t, local.root))
				}
			}
		})
	}
}

func (s *side) closeAll() {
	for slot := range s.fds {
		_ = s.close(slot)
	}
}

func (s *side) close(slot int) (err error) {
	if s.fds[slot] > 0 {
		err = unix.Close(s.fds[slot])
	}
	s.fds[slot] = -1
	return err
}

func (s *side) isOpen(path string) bool {
	var named, open unix.Stat_t
	return unix.Lstat(s.root+path, &named) == nil &&
		slices.ContainsFunc(s.fds[:], func(fd int) bool { return unix.Fstat(fd, &open) == nil && open.Ino == named.Ino })
}

func randomCall(random *rand.Rand, local *side) call {
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	randomPath := func() (path string) {
		for range pick(1, 1, 1, 2, 2, 3) {
			path += "/" + []string{"a", "b", "c d", "é🦓"}[random.IntN(4)]
		}
		return path
	}
	path, other, slot := randomPath(), randomPath(), random.IntN(len(local.fds))
	size, mode := pick(0, 1, 7, 4096, 5000, 140_000), uint32(pick(0o700, 0o755, 0o777, 0o2775, 0o1777))
	data := bytes.Repeat([]byte{byte('a' + random.IntN(26))}, pick(1, 10, 4096, 9000))
	flags := pick(unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR) | pick(0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL)
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		flags |= pick(0, 0, unix.O_TRUNC, unix.O_APPEND)
	}
	renameFlags, when := uint(pick(0, 0, unix.RENAME_NOREPLACE)), unix.NsecToTimespec(random.Int64N(2e18))
	if local.isOpen(other) {
		renameFlags = unix.RENAME_NOREPLACE
	}
	plain := func(name string, do func(*side) error) call {
		return call{name, func(s *side) (any, error) { return nil, do(s) }}
	}
	synced := func(name string, do func(fd int) (any, error)) call {
		return call{fmt.Sprint(name, " fd", slot), func(s *side) (any, error) {
			if s.fds[slot] <= 0 {
				return nil, nil
			}
			result, err := do(s.fds[slot])
			return fmt.Sprint(result, " ", err), unix.Fsync(s.fds[slot])
		}}
	}
	opens := call{fmt.Sprintf("open %s %#o as fd%d", path, flags, slot), func(s *side) (_ any, err error) {
		closeErr := s.close(slot)
		if s.fds[slot], err = unix.Open(s.root+path, flags|unix.O_CLOEXEC, mode&0o777); err == nil {
			err = unix.Fsync(s.fds[slot])
		}
		return closeErr, err
	}}
	calls := []call{
		opens, opens, opens,
		plain(fmt.Sprint("close fd", slot), func(s *side) error { return s.close(slot) }),
		synced(fmt.Sprint("write ", len(data)), func(fd int) (any, error) { return unix.Write(fd, data) }),
		synced(fmt.Sprint("pwrite ", len(data), " at ", size), func(fd int) (any, error) { return unix.Pwrite(fd, data, int64(size)) }),
		synced(fmt.Sprint("ftruncate ", size), func(fd int) (any, error) { return nil, unix.Ftruncate(fd, int64(size)) }),
		synced("fchmod", func(fd int) (any, error) { return nil, unix.Fchmod(fd, mode) }),
		plain("mkdir "+path, func(s *side) error { return unix.Mkdir(s.root+path, mode) }),
		plain("rmdir "+path, func(s *side) error { return unix.Rmdir(s.root + path) }),
		plain("unlink "+path, func(s *side) error { return unix.Unlink(s.root + path) }),
		plain("symlink "+path+" to "+other[1:], func(s *side) error { return unix.Symlink(other[1:], s.root+path) }),
		plain(fmt.Sprint("rename ", path, " ", other, " ", renameFlags), func(s *side) error {
			return unix.Renameat2(unix.AT_FDCWD, s.root+path, unix.AT_FDCWD, s.root+other, renameFlags)
		}),
		plain("chmod "+path, func(s *side) error { return unix.Chmod(s.root+path, mode) }),
		plain("chown "+path, func(s *side) error { return unix.Lchown(s.root+path, -1, size) }),
		plain(fmt.Sprint("truncate ", path, " ", size), func(s *side) error { return unix.Truncate(s.root+path, int64(size)) }),
		{"utimes " + path, func(s *side) (any, error) {
			var stat unix.Stat_t
			err := unix.UtimesNano(s.root+path, []unix.Timespec{when, when})
			_ = unix.Stat(s.root+path, &stat)
			return [2]unix.Timespec{stat.Atim, stat.Mtim}, err
		}},
		{"lstat " + path, func(s *side) (any, error) {
			var stat unix.Stat_t
			err := unix.Lstat(s.root+path, &stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				stat.Size = 0
			}
			return fmt.Sprintf("%o %d %d %d", stat.Mode, stat.Nlink, stat.Gid, stat.Size), err
		}},
		{"read " + path, func(s *side) (any, error) {
			content, err := os.ReadFile(s.root + path)
			return string(content), errors.Unwrap(err)
		}},
		{"list " + path, func(s *side) (any, error) {
			entries, err := os.ReadDir(s.root + path)
			return entries, errors.Unwrap(err)
		}},
	}
	return calls[random.IntN(len(calls))]
}
