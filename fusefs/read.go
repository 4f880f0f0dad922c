package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"znodefs/znode"
)

func (fs *fileSystem) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	fs.mu.Lock()
	h := fs.handles[in.Fh]
	// The kernel asks for the size before a cached read; a direct one comes straight here.
	mayGrow := h.ino.draft != nil && h.ino.followsNode()
	fs.mu.Unlock()
	if h.stream != nil {
		data, err := h.stream.read(cancel, in.Offset, int(in.Size))
		if err != nil { // with a result, go-fuse would drop the error, and the reader see EOF
			return nil, fs.answer(&in.InHeader, "", err)
		}
		return fuse.ReadResultData(data), fuse.OK
	}
	if mayGrow {
		if _, err := fs.fresh(&in.InHeader); err != nil {
			return nil, fs.answer(&in.InHeader, "", err)
		}
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	data := h.ino.content()
	data = data[min(in.Offset, uint64(len(data))):]
	data = data[:min(len(data), int(in.Size))]
	if h.ino.draft.hasContent() { // which changes in place
		data = buf[:copy(buf, data)]
	}
	return fuse.ReadResultData(data), fuse.OK
}

func (ino *inode) content() []byte {
	if ino.draft.hasContent() {
		return ino.draft.data
	}
	return ino.version.data
}

// A resize tells the kernel that an inode has other bytes from an offset on.
type resize struct {
	inode uint64
	from  int
	data  []byte
}

// grow lets an open file follow appends. It is for the reader's own GETATTR:
// between two of its reads is the one time that none can see a mixture.
func (ino *inode) grow() resize {
	v := ino.version
	if v == nil || v.size == len(v.data) || ino.opens == 0 || ino.draft.hasContent() {
		return resize{}
	}
	from := v.size
	v.size = len(v.data)
	return resize{ino.id, from, v.data}
}

// rebind moves an inode that the kernel may have read to the node's present version.
func (ino *inode) rebind(n *znode.Node) resize {
	if v := ino.version; v != nil && !v.superseded && v.size == len(v.data) {
		return resize{}
	}
	ino.bind(n)
	return resize{ino.id, 0, n.Data()}
}

// resize drops the cached pages first: the last one is padded with zeros, which
// a reader would take for data. Storing the last byte then raises the size at
// once, where a reply with it can lose to an older one that is under way.
func (fs *fileSystem) resize(r resize) {
	if r.inode == 0 {
		return
	}
	fs.kernel.DropPages(r.inode, r.from)
	if end := len(r.data); end > 0 {
		fs.kernel.Store(r.inode, end-1, r.data[end-1:])
	}
}
