package faults

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

var (
	errNotSent   = errors.New("nothing was sent")
	errConflict  = errors.New("another version")
	errUnmounted = fmt.Errorf("%w: not mounted", errNotSent)
)

type mountClient struct {
	client
	mount string
	heard atomic.Int64 // the zxid of the last event
}

func newMountClient(name, mount string) *mountClient {
	return &mountClient{client: client{name: name, judge: judgeMountError}, mount: mount}
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func judgeMountError(err error) outcome {
	switch {
	case errors.Is(err, errConflict):
		return conflict
	case !isAny(err, errUnmounted, unix.EHOSTDOWN, unix.ETIMEDOUT, unix.ENOTCONN, unix.ECONNABORTED):
		return wrong
	case isAny(err, errNotSent, unix.EHOSTDOWN):
		return refused
	}
	return unknown
}

// inMount gives work a path to the root that never leads to the bare mount point.
func (c *mountClient) inMount(work func(root string) error) error {
	fd, err := unix.Open(c.mount, unix.O_PATH, 0)
	if err != nil {
		return errUnmounted
	}
	defer unix.Close(fd)
	var info unix.Statfs_t
	if unix.Fstatfs(fd, &info) != nil || info.Type != unix.FUSE_SUPER_MAGIC {
		return errUnmounted
	}
	return work(fmt.Sprintf("/proc/self/fd/%d/", fd))
}

func (c *mountClient) do(k kind, key string, work func(o *op, path string) error) {
	o := c.begin(k, key)
	err := c.inMount(func(root string) error { return work(&o, root+key) })
	c.end(o, err)
}

func (c *mountClient) read() {
	c.do(read, currentKey("registers"), func(o *op, path string) error {
		data, err := os.ReadFile(path)
		o.Value = string(data)
		return err
	})
}

func (c *mountClient) readLog() {
	c.do(readLog, currentKey("logs"), func(o *op, path string) error {
		data, err := os.ReadFile(path)
		o.Size, o.Sum = len(data), crc32.ChecksumIEEE(data)
		return err
	})
}

func (c *mountClient) statLog() {
	c.do(statLog, currentKey("logs"), func(o *op, path string) error {
		info, err := os.Stat(path)
		if err == nil {
			o.Size = int(info.Size())
		}
		return err
	})
}

func (c *mountClient) list() {
	o := c.begin(read, "names")
	var names []string
	err := c.inMount(func(root string) error {
		entries, err := os.ReadDir(root + "names")
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return err
	})
	c.endListing(o, names, err)
}

func writeFile(path string, flags int, data string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return notSent(err)
	}
	_, err = file.WriteString(data)
	if closeErr := file.Close(); err == nil && closeErr != nil {
		// The data has been handed over, so nothing says that it was refused.
		return errors.Join(unix.ETIMEDOUT, errors.New(closeErr.Error()))
	}
	return err
}

func notSent(err error) error { return fmt.Errorf("%w: %w", errNotSent, err) }

func (c *mountClient) save() {
	c.do(write, currentKey("registers"), func(o *op, path string) error { return writeFile(path, os.O_TRUNC, o.Value) })
}

func (c *mountClient) append() {
	c.do(appendLog, currentKey("logs"), func(o *op, path string) error { return writeFile(path, os.O_APPEND, o.Value+"\n") })
}

func (c *mountClient) swap() {
	c.do(swap, currentKey("registers"), func(o *op, path string) error {
		draft := strings.TrimSuffix(path, o.Key) + "draft-" + o.Value
		version, err := statField(path, "version")
		if err == nil {
			err = writeFile(draft, os.O_CREATE, o.Value)
		}
		if err == nil {
			err = os.Chmod(draft, 0o666)
		}
		if err != nil {
			return notSent(err)
		}
		o.If = int32(version)
		if err = unix.Rename(draft, fmt.Sprint(path, "@version=", version)); errors.Is(err, unix.ESTALE) {
			_ = os.Remove(draft)
			return errConflict
		}
		return err
	})
}

func statField(path, name string) (int64, error) {
	value := make([]byte, 32)
	size, err := unix.Getxattr(path, "user.zk."+name, value)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(value[:size]), 10, 64)
}

func (c *mountClient) rename() {
	c.moveName(func(from, to string) error {
		return c.inMount(func(root string) error { return unix.Rename(root+from, root+to) })
	}, unix.ENOENT)
}

// mkdirLock records a hold only if the owner's own rmdir shows that it lasted.
func (c *mountClient) mkdirLock() {
	_ = c.inMount(func(root string) error {
		path := root + "locks/node@ephemeral"
		if err := unix.Mkdir(path, 0o777); err != nil {
			_ = unix.Rmdir(path) // an attempt of unknown outcome may have made it
			return err
		}
		o := c.begin(hold, "locks/node")
		token, err := statField(root+o.Key, "czxid")
		time.Sleep(clientPace)
		if o.Zxid, o.Return = token, now(); unix.Rmdir(path) == nil && err == nil {
			c.end(o, nil)
		}
		return nil
	})
}

// flock takes its token from a counter in the file, whose write fails if the lock is lost.
func (c *mountClient) flock() {
	_ = c.inMount(func(root string) error {
		file, err := os.OpenFile(root+"locks/counter", os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
			return err
		}
		o := c.begin(hold, "locks/counter")
		if _, err := fmt.Fscan(bufio.NewReader(file), &o.Zxid); err != nil {
			return err
		}
		time.Sleep(clientPace / 2)
		o.Return = now()
		if _, err := file.WriteAt(fmt.Appendln(nil, o.Zxid+1), 0); err == nil && file.Sync() == nil {
			c.end(o, nil)
		}
		return nil
	})
}

func (c *mountClient) followEvents() {
	for stream := int64(1); ; stream++ {
		_ = c.inMount(func(root string) error {
			file, err := os.Open(root + "registers@events")
			if err != nil {
				return err
			}
			defer file.Close()
			for lines := bufio.NewReader(file); ; {
				line, err := lines.ReadString('\n')
				if err != nil {
					return err
				}
				o := c.begin(event, "")
				o.Value, o.Session = strings.TrimSpace(line), stream
				c.end(o, nil)
				c.heard.Store(parseEvent(line).zxid)
			}
		})
		time.Sleep(clientPace)
	}
}

// awaitEvents catches a stream that has fallen silent, which leaves no gap to find.
func (c *mountClient) awaitEvents(zxid int64) {
	o := c.begin(event, "")
	for c.heard.Load() < zxid {
		if time.Sleep(clientPace); now() > o.Call+peertest.Patience/4 {
			c.end(o, fmt.Errorf("the stream stands at zxid %d, before %d", c.heard.Load(), zxid))
			return
		}
	}
}
