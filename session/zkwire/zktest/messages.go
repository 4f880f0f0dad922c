// Package zktest is a bare ZooKeeper client for tests, which sends whatever it
// is told to. It shares no code with the server.
package zktest

import (
	"bytes"
	"encoding/binary"
	"reflect"
)

// The opcodes.
const (
	OpCreate, OpDelete, OpExists, OpGetData, OpSetData, OpGetACL, OpSetACL = 1, 2, 3, 4, 5, 6, 7
	OpGetChildren, OpSync, OpPing, OpGetChildren2, OpCheck, OpMulti        = 8, 9, 11, 12, 13, 14
	OpCreate2, OpReconfig, OpCheckWatches, OpRemoveWatches                 = 15, 16, 17, 18
	OpCreateContainer, OpCreateTTL, OpMultiRead                            = 19, 21, 22
	OpAuth, OpSetWatches, OpSASL, OpGetEphemerals, OpGetAllChildrenNumber  = 100, 101, 102, 103, 104
	OpSetWatches2, OpAddWatch, OpWhoAmI, OpClose                           = 105, 106, 107, -11
)

// The errors.
const (
	OK, Marshalling, Unimplemented, BadArguments = 0, -5, -6, -8
	NoNode, NoAuth, BadVersion, NodeExists       = -101, -102, -103, -110
	AuthFailed, NoWatcher, ReconfigDisabled      = -115, -121, -123
)

// The create modes.
const (
	Persistent = iota
	Ephemeral
	Sequential
	EphemeralSequential
	Container
	TTL
)

// A Grant is an entry of an ACL.
type Grant struct {
	Perms      int
	Scheme, ID string
}

// Open lets anyone do anything.
var Open = []Grant{{31, "world", "anyone"}}

// A Request is an opcode and its fields, for Encode.
type Request struct {
	Op     int
	Fields []any
}

// Op makes a request.
func Op(op int, fields ...any) Request { return Request{op, fields} }

// Create makes a node that is open to all.
func Create(path, data string, mode int) Request { return Op(OpCreate, path, data, Open, mode) }

// Set replaces any version.
func Set(path, data string) Request { return Op(OpSetData, path, data, -1) }

// Get reads without a watch.
func Get(path string) Request { return Op(OpGetData, path, false) }

// Login adds a digest identity.
func Login(credential string) Request { return Op(OpAuth, 0, "digest", credential) }

// Multi joins requests into OpMulti or OpMultiRead.
func Multi(op int, entries ...Request) Request {
	var fields []any
	for _, entry := range entries {
		fields = append(append(fields, entry.Op, false, -1), entry.Fields...)
	}
	return Request{op, append(fields, -1, true, -1)}
}

// Encode gives the Jute of values. An int has 32 bits; a nil slice is null.
func Encode(values ...any) (jute []byte) {
	for _, value := range values {
		switch v := reflect.ValueOf(value); v.Kind() {
		case reflect.Int:
			jute = binary.BigEndian.AppendUint32(jute, uint32(v.Int()))
		case reflect.String:
			jute = append(append(jute, Encode(v.Len())...), v.String()...)
		case reflect.Struct:
			for _, field := range v.Fields() {
				jute = append(jute, Encode(field.Interface())...)
			}
		case reflect.Slice:
			if v.IsNil() {
				jute = append(jute, Encode(-1)...)
				continue
			}
			jute = append(jute, Encode(v.Len())...)
			for _, element := range v.Seq2() {
				jute = append(jute, Encode(element.Interface())...)
			}
		default:
			jute, _ = binary.Append(jute, binary.BigEndian, value)
		}
	}
	return jute
}

// Frame is Encode with a length before it.
func Frame(values ...any) []byte { return Encode(string(Encode(values...))) }

// Frame numbers a request.
func (r Request) Frame(xid int) []byte { return Frame(append([]any{xid, r.Op}, r.Fields...)...) }

// Stat is in the order of the wire.
type Stat struct {
	Czxid, Mzxid, Ctime, Mtime  int64
	Version, Cversion, Aversion int32
	EphemeralOwner              int64
	DataLength, NumChildren     int32
	Pzxid                       int64
}

// A Body is Jute to be read. Its methods panic if it is too short.
type Body struct{ *bytes.Buffer }

// Read takes a value of fixed size.
func Read[T any](b Body) (value T) {
	if err := binary.Read(b, binary.BigEndian, &value); err != nil {
		panic(err)
	}
	return value
}

// Int takes 32 bits.
func (b Body) Int() int { return int(Read[int32](b)) }

// Data takes a buffer, which is nil for null.
func (b Body) Data() []byte {
	if n := b.Int(); n >= 0 {
		return bytes.Clone(b.Next(n)[:n:n])
	}
	return nil
}

// Text takes a string.
func (b Body) Text() string { return string(b.Data()) }

// Texts takes a vector of strings.
func (b Body) Texts() (texts []string) {
	for range b.Int() {
		texts = append(texts, b.Text())
	}
	return texts
}

// ACL takes a vector of grants.
func (b Body) ACL() (acl []Grant) {
	for range b.Int() {
		acl = append(acl, Grant{b.Int(), b.Text(), b.Text()})
	}
	return acl
}
