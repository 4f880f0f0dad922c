package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

// readers are the ways to read an open file.
var readers = map[string]func(file *os.File) ([]byte, error){
	"read": func(file *os.File) ([]byte, error) { return io.ReadAll(file) },
	"mmap": func(file *os.File) ([]byte, error) {
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return nil, err
		}
		return bytes.Clone(mapped), unix.Munmap(mapped)
	},
	"sendfile": func(file *os.File) ([]byte, error) {
		fd, err := unix.MemfdCreate("copy", unix.MFD_CLOEXEC)
		copied := os.NewFile(uintptr(fd), "copy")
		defer copied.Close()
		for n := 1; n > 0 && err == nil; {
			n, err = unix.Sendfile(fd, int(file.Fd()), nil, 1<<20)
		}
		data, readErr := io.ReadAll(io.NewSectionReader(copied, 0, 1<<21))
		return data, errors.Join(err, readErr)
	},
}

// wholeValue is one letter, repeated a number of times that only it has.
func wholeValue(letter byte) []byte {
	return bytes.Repeat([]byte{letter}, []int{3, 100, 4096, 5000, 150_000}[letter%5]+int(letter-'a')/5)
}

func TestReadersSeeWholeVersionsUnderRewriting(t *testing.T) {
	c := mounts(t, 3)
	write(t, c.Peers[0].Path("f"), string(wholeValue('a')))
	var done atomic.Bool
	var reading, writing sync.WaitGroup
	var changes atomic.Int64
	for _, p := range c.Peers {
		for name, read := range readers {
			reading.Go(func() {
				for last := byte('a'); !done.Load(); {
					file, err := os.Open(p.Path("f"))
					var data []byte
					if err == nil {
						data, err = read(file)
						file.Close()
					}
					if err != nil || len(data) == 0 || !bytes.Equal(data, wholeValue(data[0])) {
						t.Errorf("%s on %s: %d bytes, %.20q: %v", name, p.Name, len(data), data, err)
						return
					}
					if data[0] != last {
						last = data[0]
						changes.Add(1)
					}
				}
			})
		}
		writing.Go(func() {
			for i := range peertest.Scale(200) {
				path, value := p.Path("f"), wholeValue('a'+byte(i*7%26))
				if i%4 == 0 {
					path = p.Path(p.Name)
				}
				err := os.WriteFile(path, value, 0o644)
				if err == nil && i%4 == 0 {
					err = os.Rename(path, p.Path("f"))
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
	done.Store(true)
	reading.Wait()
	if changes.Load() == 0 {
		t.Error("no reader saw a change")
	}
}

func TestOpenFileKeepsItsVersionAndFollowsAppends(t *testing.T) {
	c := mounts(t, 3)
	here, there := c.Peers[0], c.Peers[1]
	write(t, there.Path("f"), "one\n")
	files := []*os.File{open(t, here.Path("f"), os.O_RDONLY), open(t, here.Path("f"), os.O_RDONLY), open(t, here.Path("f"), os.O_RDWR)}
	next := func(want string) {
		t.Helper()
		for _, file := range files {
			got, err := io.ReadAll(file)
			must(t, err)
			wantOutput(t, string(got), want)
		}
	}
	next("one\n")
	c.Sh(`echo two >> $M1/f`)
	next("two\n")
	c.Sh(`echo three >> $M0/f; echo a new and longer version > $M1/f; echo more >> $M1/f`)
	next("three\n")
	version := make([]byte, 8)
	n, err := unix.Fgetxattr(int(files[0].Fd()), "user.zk.version", version)
	must(t, err)
	wantOutput(t, string(version[:n]), "2")
	must(t, os.Remove(there.Path("f")))
	for _, file := range files {
		_, err := file.Seek(0, io.SeekStart)
		must(t, err)
	}
	next("one\ntwo\nthree\n")
}

func TestManyFollowersOfConcurrentAppends(t *testing.T) {
	c := mounts(t, 3)
	write(t, c.Peers[0].Path("log"), "")
	const lineSize = 24
	lines := peertest.Scale(1000)
	followed := make([][]byte, 6)
	var all sync.WaitGroup
	var appending atomic.Int32
	for _, p := range c.Peers {
		file := open(t, p.Path("log"), os.O_WRONLY|os.O_APPEND)
		appending.Add(1)
		all.Go(func() {
			defer appending.Add(-1)
			for i := range lines {
				if _, err := fmt.Fprintf(file, "%s %020d\n", p.Name, i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range followed {
		file := open(t, c.Peers[i%2].Path("log"), os.O_RDONLY)
		all.Go(func() {
			for last := false; !last; {
				last = appending.Load() == 0
				more, err := io.ReadAll(file)
				if followed[i] = append(followed[i], more...); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	want, err := os.ReadFile(c.Peers[2].Path("log"))
	if must(t, err); len(want) != 3*lines*lineSize {
		t.Fatalf("the log has %d bytes, want %d", len(want), 3*lines*lineSize)
	}
	next := map[string]int{}
	for line := range strings.Lines(string(want)) {
		wantOutput(t, line, fmt.Sprintf("%s %020d\n", line[:2], next[line[:2]]))
		next[line[:2]]++
	}
	for i, got := range followed {
		if !bytes.Equal(got, want) {
			t.Errorf("follower %d read %d bytes of %d, with %d NULs", i, len(got), len(want), bytes.Count(got, []byte{0}))
		}
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	c := mounts(t, 1)
	path := c.Peers[0].Path("big")
	write(t, path, strings.Repeat("x", 1<<20))
	var files []*os.File
	file, err := os.Open(path)
	for ; err == nil && len(files) <= 1024; file, err = os.Open(path) {
		files = append(files, file)
	}
	if wantErrno(t, err, syscall.ENOMEM); len(files) < 1000 {
		t.Errorf("refused after %d files", len(files))
	}
	for _, file := range files {
		must(t, file.Close())
	}
	peertest.Eventually(t, func() error { return os.WriteFile(path, []byte("free again"), 0o644) })
}
