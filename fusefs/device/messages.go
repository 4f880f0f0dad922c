package device

import (
	"encoding/binary"
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

var replies = sync.Pool{New: func() any { return new([]byte) }}

// sizeFields says where the requests that ask for a buffer have its size.
var sizeFields = map[uint32]uintptr{
	15: unsafe.Offsetof(fuse.ReadIn{}.Size),     // READ
	22: unsafe.Offsetof(fuse.GetXAttrIn{}.Size), // GETXATTR
	23: unsafe.Offsetof(fuse.GetXAttrIn{}.Size), // LISTXATTR
	28: unsafe.Offsetof(fuse.ReadIn{}.Size),     // READDIR
	39: unsafe.Offsetof(fuse.IoctlIn{}.OutSize), // IOCTL
}

func headerOf(request []byte) *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&request[0])) }

func (d *Device) answer(request []byte) {
	header, size := headerOf(request), headroom
	if at, sized := sizeFields[header.Opcode]; sized {
		size += int(binary.NativeEndian.Uint32(request[at:]))
	}
	reply := replies.Get().(*[]byte)
	defer replies.Put(reply)
	if len(*reply) < size {
		*reply = make([]byte, size)
	}
	n, status := d.protocol.HandleRequest([][]byte{request}, [][]byte{*reply})
	if header.Opcode == opFlush { // before the reply, which brings its writer's next
		d.convoy.unanswered.Add(-1)
	}
	if !status.Ok() {
		d.send(fuse.OutHeader{Status: -int32(status), Unique: header.Unique})
	} else if n > 0 {
		d.write((*reply)[:n])
	}
}

// send writes a message whose parts have fixed sizes.
func (d *Device) send(header fuse.OutHeader, parts ...any) {
	message, _ := binary.Append(nil, binary.NativeEndian, header)
	for _, part := range parts {
		message, _ = binary.Append(message, binary.NativeEndian, part)
	}
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	d.write(message)
}

// write fails only if the kernel has forgotten what the message is about.
func (d *Device) write(message []byte) { _, _ = unix.Write(d.fd, message) }

// DropAttrs has the kernel ask for an inode's attributes again. It waits for nothing.
func (d *Device) DropAttrs(inode uint64) {
	d.send(fuse.OutHeader{Status: -fuse.NOTIFY_INVAL_INODE}, fuse.NotifyInvalInodeOut{Ino: inode, Off: -1})
}

// DropPages also drops its cached bytes from an offset on, once reads of them are answered.
func (d *Device) DropPages(inode uint64, from int) {
	d.Yield()
	d.send(fuse.OutHeader{Status: -fuse.NOTIFY_INVAL_INODE}, fuse.NotifyInvalInodeOut{Ino: inode, Off: int64(from)})
}

// Store puts bytes into an inode's cache, and raises its size to their end.
func (d *Device) Store(inode uint64, offset int, data []byte) {
	d.Yield()
	d.send(fuse.OutHeader{Status: -fuse.NOTIFY_STORE_CACHE}, fuse.NotifyStoreOut{Nodeid: inode, Offset: uint64(offset), Size: uint32(len(data))}, data)
}
