package znode

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"unique"
)

// This file is the format of saved trees: a record for each node, and one for
// all the rest.

const stateFormat uint8 = 1

// code leaves it to the caller to turn parent from and into a node.
func (n *Node) code(c *codec, parent *ID) {
	number(c, &n.id)
	number(c, parent)
	text(c, &n.name)
	number(c, &n.kind)
	number(c, &n.life)
	for _, zxid := range [...]*Zxid{&n.czxid, &n.mzxid, &n.pzxid} {
		number(c, zxid)
	}
	for _, time := range [...]*int64{&n.ctime, &n.mtime, &n.times.Accessed, &n.times.Modified, &n.times.Changed} {
		number(c, time)
	}
	for _, count := range [...]*int32{&n.version, &n.aversion, &n.creations} {
		number(c, count)
	}
	var a access
	if !c.reading {
		a = n.access.Value()
	}
	a.code(c)
	flag(c, &a.modeSet)
	text(c, &a.acl)
	if c.reading {
		n.access = unique.Make(a)
	}
	blob(c, &n.data)
}

// savedState is all of a tree but its nodes.
type savedState struct {
	term     uint64
	zxid     Zxid
	nextID   ID
	digest   uint64
	sessions []Session
	locks    []savedQueue
	reserved []Reserve
	origins  []savedOrigin
}

type savedQueue struct {
	key      LockKey
	requests []LockRequest
}

type savedOrigin struct {
	id OriginID
	origin
}

func (t *Tree) savedState() *savedState {
	s := &savedState{term: t.term, zxid: t.zxid, nextID: t.nextID, digest: t.Digest()}
	s.sessions = slices.SortedFunc(t.Sessions(), func(a, b Session) int { return cmp.Compare(a.ID, b.ID) })
	for _, key := range slices.SortedFunc(maps.Keys(t.locks), LockKey.compare) {
		s.locks = append(s.locks, savedQueue{key, t.locks[key]})
	}
	for _, dir := range slices.Sorted(maps.Keys(t.reserved)) {
		for _, name := range slices.Sorted(maps.Keys(t.reserved[dir])) {
			s.reserved = append(s.reserved, Reserve{dir, name, t.reserved[dir][name]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(t.origins)) {
		s.origins = append(s.origins, savedOrigin{id, *t.origins[id]})
	}
	return s
}

func (s *savedState) code(c *codec) {
	format := stateFormat
	if number(c, &format); format != stateFormat {
		c.fail()
	}
	number(c, &s.term)
	number(c, &s.zxid)
	number(c, &s.nextID)
	number(c, &s.digest)
	list(c, &s.sessions, (*Session).code)
	list(c, &s.locks, func(q *savedQueue, c *codec) {
		q.key.code(c)
		list(c, &q.requests, (*LockRequest).code)
	})
	list(c, &s.reserved, (*Reserve).code)
	list(c, &s.origins, func(o *savedOrigin, c *codec) {
		number(c, &o.id)
		o.code(c)
		list(c, &o.results, (*Result).code)
	})
}

func (r *LockRequest) code(c *codec) {
	r.Locker.code(c)
	flag(c, &r.Shared)
	flag(c, &r.Held)
	number(c, &r.Since)
}

func (r *Result) code(c *codec) {
	number(c, &r.Zxid)
	err, _ := errors.AsType[Error](r.Err)
	if number(c, &err); c.reading && err != 0 {
		r.Err = err
	}
	number(c, &r.Failed)
	list(c, &r.Outcomes, func(o *Outcome, c *codec) {
		number(c, &o.ID)
		text(c, &o.Path)
		o.Stat.code(c)
	})
}

func (s *Stat) code(c *codec) {
	for _, zxid := range [...]*Zxid{&s.Czxid, &s.Mzxid, &s.Pzxid} {
		number(c, zxid)
	}
	number(c, &s.Ctime)
	number(c, &s.Mtime)
	number(c, &s.EphemeralOwner)
	for _, count := range [...]*int32{&s.Version, &s.Cversion, &s.Aversion, &s.DataLength, &s.NumChildren} {
		number(c, count)
	}
}
