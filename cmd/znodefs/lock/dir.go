package lock

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const filesystemType = "fuse.znodefs"

// errUnmounted is any state of a mount point other than a znodefs mount.
var errUnmounted = errors.New("not on a znodefs mount")

// A dir is the lock's directory. Each operation starts from the mount point
// and checks what is mounted there, so it finds a peer that has restarted, and
// an ENOENT always comes from the tree.
type dir struct {
	mountPoint string
	// path is relative to the mount point.
	path string
}

// locate finds the mount that holds path, or would once it is made.
func locate(path string) (dir, error) {
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_PATH|unix.O_DIRECTORY)
	if parent := filepath.Dir(filepath.Clean(path)); errors.Is(err, unix.ENOENT) && parent != path {
		d, err := locate(parent)
		return dir{d.mountPoint, filepath.Join(d.path, filepath.Base(path))}, err
	}
	if err != nil {
		return dir{}, err
	}
	defer unix.Close(fd)
	mountPoint, err := mountPointOf(fd)
	if err != nil {
		return dir{}, err
	}
	resolved, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return dir{}, err
	}
	below, err := filepath.Rel(mountPoint, resolved)
	return dir{mountPoint, below}, err
}

// mountPointOf asks only the kernel, never the peer.
func mountPointOf(fd int) (string, error) {
	info, infoErr := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", fd))
	mounts, mountsErr := os.ReadFile("/proc/self/mountinfo")
	if err := cmp.Or(infoErr, mountsErr); err != nil {
		// Not wrapped: an ENOENT here says nothing about the tree.
		return "", errors.New("cannot tell what is mounted: " + err.Error())
	}
	id := fields(string(info), ":\t")["mnt_id"]
	for line := range strings.Lines(string(mounts)) {
		columns := strings.Split(line, " ")
		if columns[0] == id && columns[slices.Index(columns, "-")+1] == filesystemType {
			return unescape.Replace(columns[4]), nil
		}
	}
	return "", errUnmounted
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// fields reads lines of a name, a separator and a value. The first of a name counts.
func fields(text, separator string) map[string]string {
	values := map[string]string{}
	for _, line := range slices.Backward(strings.Split(text, "\n")) {
		name, value, _ := strings.Cut(line, separator)
		values[name] = value
	}
	return values
}

// at calls use with the mount's root, and the path of name from there.
func (d dir) at(name string, use func(root int, path string) error) error {
	root, err := openAt(unix.AT_FDCWD, d.mountPoint, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		return errUnmounted
	}
	if err != nil {
		return err
	}
	defer unix.Close(root)
	mountPoint, err := mountPointOf(root)
	if err != nil {
		return err
	}
	if mountPoint != d.mountPoint {
		return errUnmounted
	}
	return use(root, filepath.Join(d.path, name))
}

func openAt(root int, path string, flags int) (int, error) {
	for {
		if fd, err := unix.Openat(root, path, flags|unix.O_CLOEXEC, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (d dir) reading(name string, read func(*os.File) error) error {
	return d.at(name, func(root int, path string) error {
		fd, err := openAt(root, path, unix.O_RDONLY)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		defer file.Close()
		return read(file)
	})
}

// create is mkdir -p.
func (d dir) create() error {
	return d.at(".", func(root int, path string) error {
		made := "."
		for name := range strings.SplitSeq(path, "/") {
			made = filepath.Join(made, name)
			if err := unix.Mkdirat(root, made, 0o777); err != nil && !errors.Is(err, unix.EEXIST) {
				return err
			}
		}
		return nil
	})
}

func (d dir) list() (names []string, err error) {
	err = d.reading(".", func(file *os.File) error {
		names, err = file.Readdirnames(0)
		return err
	})
	return names, err
}

// enqueue makes a node that lives as long as this process. Whatever the umask,
// the next in the queue must be able to watch it.
func (d dir) enqueue(prefix string) error {
	defer unix.Umask(unix.Umask(0))
	return d.at(prefix+"@ephemeral="+strconv.Itoa(os.Getpid())+"@sequential", func(root int, path string) error {
		return unix.Mkdirat(root, path, 0o755)
	})
}

func (d dir) remove(name string) error {
	return d.at(name, func(root int, path string) error { return unix.Unlinkat(root, path, unix.AT_REMOVEDIR) })
}

func (d dir) view(name, view string) (text []byte, err error) {
	err = d.reading(name+view, func(file *os.File) error {
		text, err = io.ReadAll(file)
		return err
	})
	return text, err
}

func (d dir) stat(name string) (map[string]string, error) {
	text, err := d.view(name, "@stat")
	return fields(string(text), "="), err
}

func (d dir) awaitGone(name string) error {
	_, err := d.view(name, "@gone")
	return err
}
