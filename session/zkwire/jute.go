package zkwire

import (
	"encoding/binary"

	"znodefs/znode"
)

// A decoder reads Jute, ZooKeeper's encoding, from one frame. Once anything is
// missing it is broken, and gives only zero values.
type decoder struct {
	rest   []byte
	broken bool
}

func (d *decoder) fail() { d.rest, d.broken = nil, true }

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.fail()
		return nil
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) bool() bool {
	b := d.take(1)
	return b != nil && b[0] != 0
}

func (d *decoder) int32() int32 {
	if b := d.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (d *decoder) int64() int64 {
	if b := d.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

// bytes returns a part of the frame, or nil for null.
func (d *decoder) bytes() []byte {
	if n := d.int32(); n != -1 {
		return d.take(int(n))
	}
	return nil
}

func (d *decoder) string() string { return string(d.bytes()) }

// count reads the length of a vector whose elements take at least size bytes.
func (d *decoder) count(size int) int {
	n := int(d.int32())
	if n < -1 || n > len(d.rest)/size {
		d.fail()
		return 0
	}
	return max(n, 0)
}

func (d *decoder) strings() []string {
	list := make([]string, d.count(4))
	for i := range list {
		list[i] = d.string()
	}
	return list
}

// entry reads the header of a multi's next entry, if there is one.
func (d *decoder) entry() (op opcode, more bool) {
	op, done, _ := opcode(d.int32()), d.bool(), d.int32()
	return op, !done && !d.broken
}

// An encoder appends Jute to a buffer.
type encoder struct{ buf []byte }

func (e *encoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *encoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }
func (e *encoder) count(n int)   { e.int32(int32(n)) }

func (e *encoder) bool(v bool) {
	if v {
		e.buf = append(e.buf, 1)
	} else {
		e.buf = append(e.buf, 0)
	}
}

func (e *encoder) string(s string) {
	e.count(len(s))
	e.buf = append(e.buf, s...)
}

func (e *encoder) bytes(b []byte) {
	if b == nil {
		e.int32(-1)
		return
	}
	e.count(len(b))
	e.buf = append(e.buf, b...)
}

func (e *encoder) stat(s znode.Stat) {
	e.int64(int64(s.Czxid))
	e.int64(int64(s.Mzxid))
	e.int64(s.Ctime)
	e.int64(s.Mtime)
	e.int32(s.Version)
	e.int32(s.Cversion)
	e.int32(s.Aversion)
	e.int64(int64(s.EphemeralOwner))
	e.int32(s.DataLength)
	e.int32(s.NumChildren)
	e.int64(int64(s.Pzxid))
}

func (e *encoder) entry(op opcode) {
	e.int32(int32(op))
	e.bool(false)
	e.int32(int32(codeOK))
}

func (e *encoder) failedEntry(err code) {
	e.int32(int32(opError))
	e.bool(false)
	e.int32(int32(err))
	e.int32(int32(err))
}

func (e *encoder) endEntries() {
	e.int32(int32(opError))
	e.bool(true)
	e.int32(-1)
}

// beginFrame leaves room for the length that endFrame fills in.
func (e *encoder) beginFrame() (start int) {
	e.int32(0)
	return len(e.buf)
}

func (e *encoder) endFrame(start int) {
	binary.BigEndian.PutUint32(e.buf[start-4:], uint32(len(e.buf)-start))
}
