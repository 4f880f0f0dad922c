package znode

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is returned for bytes that are not what they should encode.
var ErrMalformed = errors.New("malformed record")

// A codec either writes values to its buffer or reads them from it. So each
// format is one function, and its two directions cannot drift apart.
type codec struct {
	buf     []byte
	reading bool
	failed  bool
}

func reader(buf []byte) *codec { return &codec{buf: buf, reading: true} }

// finish says whether reading took exactly the whole buffer.
func (c *codec) finish() error {
	if c.failed || len(c.buf) > 0 {
		return ErrMalformed
	}
	return nil
}

func (c *codec) fail() { c.failed, c.buf = true, nil }

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[T integer](c *codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	value, size := binary.Uvarint(c.buf)
	if size <= 0 || uint64(T(value)) != value {
		c.fail()
		return
	}
	*v, c.buf = T(value), c.buf[size:]
}

func flag(c *codec, v *bool) {
	var bit uint8
	if *v {
		bit = 1
	}
	if number(c, &bit); c.reading {
		*v = bit != 0
	}
}

// length codes a count of things that take at least a byte each, and so never
// returns more than the input can back.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && (n < 0 || n > len(c.buf)) {
		c.fail()
		return 0
	}
	return n
}

func (c *codec) take() []byte {
	n := c.length(0)
	taken := c.buf[:n]
	c.buf = c.buf[n:]
	return taken
}

func text[T ~string](c *codec, v *T) {
	if c.reading {
		*v = T(c.take())
		return
	}
	c.length(len(*v))
	c.buf = append(c.buf, *v...)
}

// blob keeps nil apart from empty, and copies what it reads.
func blob(c *codec, v *[]byte) {
	present := *v != nil
	switch flag(c, &present); {
	case !present:
	case c.reading:
		*v = append([]byte{}, c.take()...)
	default:
		c.length(len(*v))
		c.buf = append(c.buf, *v...)
	}
}

func list[T any](c *codec, v *[]T, element func(*T, *codec)) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		element(&(*v)[i], c)
	}
}
