package faults

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"syscall"
)

const sectorSize = 512

type sector [sectorSize]byte

// A disk is a filesystem in memory that promises no more than POSIX: a file's
// bytes, or a directory's names, are safe only once that very inode is synced.
type disk struct {
	mu     sync.Mutex
	root   *inode
	inodes uint64
	trap   *trap
	// full lasts until the power is lost. A single ENOSPC could be a short write, which its caller repeats.
	full bool
}

type inode struct {
	number           uint64
	mode             uint32
	name             string
	size, syncedSize int64
	dirty, synced    map[int64]sector

	names, syncedNames map[string]*inode
}

func (d *disk) newInode(name string, mode uint32) *inode {
	d.inodes++
	return &inode{
		number: d.inodes, mode: mode, name: name,
		dirty: map[int64]sector{}, synced: map[int64]sector{}, names: map[string]*inode{}, syncedNames: map[string]*inode{},
	}
}

func (n *inode) sector(index int64) sector {
	if s, dirty := n.dirty[index]; dirty {
		return s
	}
	return n.synced[index]
}

func (n *inode) read(into []byte, offset int64) []byte {
	into = into[:max(0, min(int64(len(into)), n.size-offset))]
	for done := 0; done < len(into); {
		at := offset + int64(done)
		s := n.sector(at / sectorSize)
		done += copy(into[done:], s[at%sectorSize:])
	}
	return into
}

func (n *inode) write(data []byte, offset int64) {
	for len(data) > 0 {
		s := n.sector(offset / sectorSize)
		done := copy(s[offset%sectorSize:], data)
		n.dirty[offset/sectorSize] = s
		data, offset = data[done:], offset+int64(done)
	}
	n.size = max(n.size, offset)
}

func (n *inode) truncate(size int64) {
	for _, index := range slices.AppendSeq(slices.Collect(maps.Keys(n.dirty)), maps.Keys(n.synced)) {
		if kept := size - index*sectorSize; kept < sectorSize {
			s := n.sector(index)
			clear(s[max(kept, 0):])
			n.dirty[index] = s
		}
	}
	n.size = size
}

func (n *inode) sync() {
	maps.Copy(n.synced, n.dirty)
	n.dirty, n.syncedSize, n.syncedNames = map[int64]sector{}, n.size, maps.Clone(n.names)
}

// losePower keeps each unsynced sector, size and list of names with that chance.
func (d *disk) losePower(random *rand.Rand, chance float64) {
	d.walk(func(n *inode) {
		maps.DeleteFunc(n.dirty, func(int64, sector) bool { return random.Float64() >= chance })
		if random.Float64() >= chance {
			n.names = maps.Clone(n.syncedNames)
			n.truncate(n.syncedSize)
		}
		n.sync()
		d.full = false
	})
}

// flipBit damages a file, near bytes that are in use, and returns its name.
func (d *disk) flipBit(random *rand.Rand) string {
	used := func(n *inode) []int64 {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(n.synced)), func(i int64) bool { return n.synced[i] == sector{} })
	}
	var files []*inode
	d.walk(func(n *inode) {
		if n.sync(); len(used(n)) > 0 {
			files = append(files, n)
		}
	})
	n := pick(random, files)
	index := pick(random, used(n))
	s := n.synced[index]
	s[random.Int64N(min(sectorSize, n.size-index*sectorSize))] ^= 1 << random.IntN(8)
	n.synced[index] = s
	return n.name
}

func (d *disk) erase() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.root.names)
	d.root.sync()
}

func (d *disk) walk(visit func(*inode)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for queue := []*inode{d.root}; len(queue) > 0; queue = queue[1:] {
		visit(queue[0])
		for _, name := range slices.Sorted(maps.Keys(queue[0].names)) {
			queue = append(queue, queue[0].names[name])
		}
	}
}

// A trap stops one call to the disk until it is told what to answer.
type trap struct {
	pattern string
	sprung  chan struct{}
	answer  chan syscall.Errno
}

// setTrap takes a pattern for "write NAME" or "sync NAME".
func (d *disk) setTrap(pattern string) *trap {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trap = &trap{pattern, make(chan struct{}), make(chan syscall.Errno, 1)}
	return d.trap
}

// pass is called with the disk locked.
func (d *disk) pass(call string, n *inode) syscall.Errno {
	t := d.trap
	if t == nil {
		return 0
	}
	if matches, _ := path.Match(t.pattern, call+" "+n.name); !matches {
		return 0
	}
	d.trap = nil
	d.mu.Unlock()
	defer d.mu.Lock()
	close(t.sprung)
	return <-t.answer
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
