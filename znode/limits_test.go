package znode

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestDataLimitKeepsTheOldValue(t *testing.T) {
	d, f := newDriver(), Path("/f")
	d.do(t, ErrDataTooLarge, create("/f", make([]byte, MaxData+1)))
	d.do(t, nil, create("/f", make([]byte, MaxData-1)), &SetData{Ref: f, Data: []byte{1}, Append: true})
	digest := d.Digest()
	d.do(t, ErrDataTooLarge, &SetData{Ref: f, Data: []byte{2}, Append: true})
	d.do(t, ErrDataTooLarge, &SetData{Ref: f, Data: make([]byte, MaxData+1)})
	expect(t, "digest", d.Digest(), digest)
}

func TestDataThatWasReadNeverChanges(t *testing.T) {
	d := newDriver()
	add := func(text string) Op { return &SetData{Ref: Path("/f"), Data: []byte(text), Append: true} }
	d.do(t, nil, create("/f", []byte("a")), add("b"))
	held := d.Lookup("/f").Data()
	d.do(t, ErrBadArguments, add("X"), &Fail{ErrBadArguments})
	d.do(t, nil, add("c"))
	_ = append(held, '!')
	expect(t, "the reader's data", string(held), "ab")
	expect(t, "data", string(d.Lookup("/f").Data()), "abc")
}

func TestNames(t *testing.T) {
	for name, want := range map[string]error{
		"a b": nil, "...": nil, "é😀": nil, "user@host": nil, strings.Repeat("n", 255): nil,
		strings.Repeat("n", 256): ErrNameTooLong,
		"":                       ErrBadName, ".": ErrBadName, "..": ErrBadName,
		"a\x00": ErrBadName, "a\r": ErrBadName, "\x7f": ErrBadName, "\u0085": ErrBadName, "\xff": ErrBadName,
	} {
		t.Run(fmt.Sprintf("%.12q", name), func(t *testing.T) {
			d := newDriver()
			d.do(t, want, &Create{Ref: In(RootID, name), Kind: File})
			d.do(t, want, create("/source", []byte("x")), &Rename{From: Path("/source"), To: In(RootID, name)})
		})
	}
	d := newDriver()
	d.do(t, nil, &Create{Ref: In(RootID, strings.Repeat("n", 245)), Kind: File, Sequential: true})
	d.do(t, ErrNameTooLong, &Create{Ref: In(RootID, strings.Repeat("n", 246)), Kind: File, Sequential: true})
}

// ZooKeeper's clients may send any text as a path.
func TestMalformedPathsNameNothing(t *testing.T) {
	d := newDriver()
	d.do(t, nil, create("/a", nil), create("/a/b", nil))
	for _, path := range []string{"", "a", "//", "//a", "/a/", "/a//b", "/a/./b", "/a/../a", "//c", "a/c", "/a//c"} {
		if d.Lookup(path) != nil {
			t.Errorf("%q names a node", path)
		}
		if result, events := d.from(1, Atomically(create(path, nil))); result.Err == nil {
			t.Errorf("%q was created: %q", path, events)
		}
	}
}

func TestPathLimitHoldsThroughRenames(t *testing.T) {
	d, path := newDriver(), "/a"
	for len(path) < MaxPath-MaxName {
		d.do(t, nil, create(path, nil))
		path += "/" + strings.Repeat("d", 99)
	}
	path += strings.Repeat("e", MaxPath-len(path)-100)
	d.do(t, nil, create(path, nil))
	path += "/" + strings.Repeat("f", 99)
	d.do(t, ErrNameTooLong, create(path+"f", nil))
	d.do(t, nil, create(path, nil))
	d.do(t, ErrNameTooLong, &Rename{From: Path("/a"), To: Path("/ab")})
	d.do(t, nil, &Rename{From: Path("/a"), To: Path("/b")})
}

func TestFullTreeRefusesOnlyGrowth(t *testing.T) {
	d, f := newDriver(), Path("/f")
	d.do(t, nil, create("/f", []byte("12345")), create("/g", []byte("1")), &OpenSession{Session{ID: 1}},
		&Create{Ref: Path("/e"), Lifetime: Ephemeral(1), ACL: OpenACL})
	d.maxSize = d.Size()
	for _, growth := range []Op{
		create("/h", nil),
		&SetData{Ref: f, Data: []byte("123456")},
		&SetData{Ref: f, Data: []byte("6"), Append: true},
		&SetACL{Ref: f, ACL: mustACL(Grant{alice, PermAll})},
		&Rename{From: f, To: Path("/longer")},
	} {
		d.do(t, ErrTreeFull, growth)
	}
	d.do(t, nil, &SetData{Ref: f, Data: []byte("54321")})
	d.do(t, nil, &Rename{From: f, To: Path("/g")})
	d.do(t, nil, &CloseSession{1})
	d.do(t, nil, &Delete{Ref: Path("/g")})
	d.do(t, nil, create("/h", nil))
}

func TestExhaustedCounterNeverRepeats(t *testing.T) {
	d := newDriver()
	next := &Create{Ref: Path("/q/"), Sequential: true, ACL: OpenACL}
	d.do(t, nil, create("/q", nil), &RaiseCounter{Path("/q"), math.MaxInt32 - 1})
	expect(t, "last name", d.do(t, nil, next).Outcomes[0].Path, "/q/2147483646")
	d.do(t, ErrCounterExhausted, next)
	d.do(t, nil, &Delete{Ref: Path("/q/2147483646")}, create("/q/plain", nil))
	d.do(t, ErrCounterExhausted, next)
	d.do(t, ErrCounterExhausted, &Rename{From: Path("/q/plain"), To: Path("/q/"), Sequential: true})
}

func TestTTLRange(t *testing.T) {
	for millis, want := range map[int64]error{-1: ErrBadTTL, 0: ErrBadTTL, 1: nil, 1<<40 - 1: nil, 1 << 40: ErrBadTTL} {
		life, err := TTL(millis)
		expect(t, "error", err, want)
		if err == nil {
			expect(t, "TTL and owner", []int64{life.TTLMillis(), int64(life.Owner())}, []int64{millis, 0})
		}
	}
}

func TestInvalidACLs(t *testing.T) {
	for _, grants := range [][]Grant{
		nil,
		{{Identity{"world", "me"}, PermAll}},
		{{Identity{"sasl", "me"}, PermAll}},
		{{Identity{"digest", "nohash"}, PermAll}},
		{{Identity{"digest", "a\x00world\x00anyone:h"}, PermAll}},
		{{Identity{"ip", "10.0.0.0/33"}, PermAll}},
		{{Identity{"digest", strings.Repeat("u", MaxACL) + ":h"}, PermAll}},
	} {
		_, err := MakeACL(grants...)
		expect[error](t, fmt.Sprintf("%.40q", fmt.Sprint(grants)), err, ErrInvalidACL)
	}
	expect(t, "repeats", mustACL(Grant{alice, PermRead}, Grant{alice, PermRead}), mustACL(Grant{alice, PermRead}))
}
