package peertest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Describe lists a tree, a line for each entry: path, mode, owner, link count
// of a directory, and content. Equal trees have equal descriptions.
func Describe(t testing.TB, root string) (lines []string) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if entry.Type() != info.Mode().Type() {
			return fmt.Errorf("%s is listed as %v but is %v", path, entry.Type(), info.Mode())
		}
		stat := info.Sys().(*syscall.Stat_t)
		content := fmt.Sprint(stat.Nlink, " links")
		if entry.Type() == fs.ModeSymlink {
			content, err = os.Readlink(path)
		} else if !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			content = fmt.Sprintf("%d of %d bytes, %x", len(data), stat.Size, sha256.Sum256(data))
		}
		lines = append(lines, fmt.Sprintf("%q %v %d:%d %s", strings.TrimPrefix(path, root), info.Mode(), stat.Uid, stat.Gid, content))
		return err
	}))
	return lines
}

// SameLines fails the test at the first line in which two lists differ.
func SameLines(t testing.TB, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if g, w := lineAt(got, i), lineAt(want, i); g != w {
			t.Fatalf("%s, line %d:\n got %s\nwant %s", what, i+1, g, w)
		}
	}
}

func lineAt(lines []string, i int) string {
	if i < len(lines) {
		return lines[i]
	}
	return "(nothing)"
}

// StatField reads one of a node's stat fields from its extended attribute.
func StatField(t testing.TB, path, field string) int64 {
	t.Helper()
	value := make([]byte, 32)
	n, err := unix.Getxattr(path, "user.zk."+field, value)
	must(t, err)
	number, err := strconv.ParseInt(string(value[:n]), 10, 64)
	must(t, err)
	return number
}

// Scale is full, or a tenth of it under -short.
func Scale(full int) int {
	if testing.Short() {
		return max(full/10, 1)
	}
	return full
}
