package procfs

import "golang.org/x/sys/unix"

// kcmpFiles asks kcmp whether two threads share their table of descriptors.
const kcmpFiles = 2

// A Census is what a thread had open at one time.
type Census struct {
	thread  PID
	numbers map[Inode]string
}

// TakeCensus looks at all of a thread's descriptors.
func TakeCensus(thread PID) (*Census, error) {
	c := &Census{thread: thread, numbers: map[Inode]string{}}
	return c, thread.eachInode(func(number string, inode Inode) bool {
		c.numbers[inode] = number
		return true
	})
}

// Covers reports whether a thread has the same descriptors. If in doubt, it does not.
func (c *Census) Covers(thread PID) bool {
	order, _, errno := unix.RawSyscall(unix.SYS_KCMP, uintptr(c.thread), uintptr(thread), kcmpFiles)
	return errno == 0 && order == 0
}

// Holds is PID.Holds as of then, for a thread that it covers.
func (c *Census) Holds(thread PID, inode Inode) (Descriptor, bool) {
	if number, holds := c.numbers[inode]; holds {
		return Descriptor{thread, number}, true
	}
	return Descriptor{}, false
}
