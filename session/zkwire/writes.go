package zkwire

import (
	"strings"
	"unicode"

	"znodefs/znode"
)

// ZooKeeper's create modes.
const (
	modePersistent int32 = iota
	modeEphemeral
	modeSequential
	modeEphemeralSequential
	modeContainer
	modeTTL
	modeSequentialTTL
)

// quotas is where ZooKeeper's clients set quotas. None would be enforced.
const quotas = "/zookeeper/quota/"

func (c *conn) decodeWrite(r *request, d *decoder) znode.Txn {
	txn := znode.Txn{Client: &c.client, Session: c.session}
	switch c.aclBytes = 0; r.op {
	case opSync:
		r.path = d.string()
		return znode.Txn{} // by the time it applies, all earlier writes have
	case opCloseSession:
		txn.Ops = []znode.Op{&znode.CloseSession{ID: c.session}}
	case opSetACL:
		txn.Ops = []znode.Op{c.decodeSetACL(d)}
	case opMulti:
		for op, more := d.entry(); more; op, more = d.entry() {
			r.entries, txn.Ops = append(r.entries, op), append(txn.Ops, c.decodeOp(op, d))
		}
	default:
		txn.Ops = []znode.Op{c.decodeOp(r.op, d)}
	}
	return txn
}

// decodeOp reads one of the operations that a multi can have.
func (c *conn) decodeOp(op opcode, d *decoder) znode.Op {
	ref := znode.Path(d.string())
	switch op {
	case opCreate, opCreate2, opCreateContainer, opCreateTTL:
		return c.decodeCreate(op, ref.Path, d)
	case opDelete:
		return checked(hasParent(ref.Path), &znode.Delete{Ref: ref, If: znode.IfVersion(d.int32())})
	case opSetData:
		return checked(validPath(ref.Path), &znode.SetData{Ref: ref, Data: d.bytes(), If: znode.IfVersion(d.int32())})
	case opCheck:
		return checked(validPath(ref.Path), &znode.Check{Ref: ref, If: znode.IfVersion(d.int32())})
	}
	d.fail()
	return nil
}

func checked(valid bool, op znode.Op) znode.Op {
	if !valid {
		return &znode.Fail{Err: znode.ErrBadArguments}
	}
	return op
}

func (c *conn) decodeSetACL(d *decoder) znode.Op {
	path := d.string()
	acl, validACL := c.decodeACL(d)
	var op znode.Op = &znode.SetACL{Ref: znode.Path(path), ACL: acl, If: znode.IfVersion(d.int32())}
	if !validACL {
		op = &znode.Fail{Err: znode.ErrInvalidACL}
	}
	return checked(validPath(path), op)
}

func (c *conn) decodeCreate(op opcode, path string, d *decoder) znode.Op {
	data := d.bytes()
	acl, validACL := c.decodeACL(d)
	mode, ttl := d.int32(), int64(-1)
	if op == opCreateTTL {
		ttl = d.int64()
	}
	life, validMode := c.lifetime(mode, ttl)
	if op == opCreateContainer {
		life = znode.Container
	}
	sequential := mode == modeSequential || mode == modeEphemeralSequential || mode == modeSequentialTTL
	switch {
	case !validMode || !hasParent(path):
		return &znode.Fail{Err: znode.ErrBadArguments}
	case !validACL:
		return &znode.Fail{Err: znode.ErrInvalidACL}
	case strings.HasPrefix(path, quotas):
		return &znode.Fail{Err: znode.ErrUnimplemented}
	case sequential && !validPath(path+"0"), !sequential && !validPath(path):
		// ZooKeeper looks at the parent first. So will the tree, given a name that it refuses.
		path = path[:strings.LastIndexByte(path, '/')+1] + "\x00"
	}
	return &znode.Create{Ref: znode.Path(path), Data: data, Sequential: sequential, Lifetime: life, ACL: acl}
}

func (c *conn) lifetime(mode int32, ttl int64) (_ znode.Lifetime, valid bool) {
	switch mode {
	case modePersistent, modeSequential:
		return znode.Persistent, ttl < 0
	case modeEphemeral, modeEphemeralSequential:
		return znode.Ephemeral(c.session), ttl < 0
	case modeContainer:
		return znode.Container, ttl < 0
	case modeTTL, modeSequentialTTL:
		life, err := znode.TTL(ttl)
		return life, err == nil
	}
	return 0, false
}

// hasParent is all that ZooKeeper asks of a path before it looks up the parent.
func hasParent(path string) bool {
	return strings.Contains(path, "/") && !strings.Contains(path, "\x00")
}

// validPath has ZooKeeper's rules, which are stricter than a mount's.
func validPath(path string) bool {
	if path == "/" {
		return true
	}
	names, absolute := strings.CutPrefix(path, "/")
	for name := range strings.SplitSeq(names, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return absolute && !strings.ContainsFunc(path, func(r rune) bool {
		return unicode.IsControl(r) || 0xD800 <= r && r <= 0xF8FF || r >= 0xFFF0
	})
}

func (c *conn) answerWrite(tree *znode.Tree, r *request, result znode.Result) {
	if result.Err != nil && r.op != opMulti {
		c.reply(r, tree.Zxid(), codeOf(result.Err))
		return
	}
	start := c.out.beginReply(r.xid, tree.Zxid(), codeOK)
	switch r.op {
	case opSync:
		c.out.string(r.path)
	case opMulti:
		c.out.multiResult(r.entries, result)
	default:
		c.out.outcome(r.op, &result.Outcomes[0])
	}
	c.endReply(r, start)
}

func (e *encoder) outcome(op opcode, outcome *znode.Outcome) {
	switch op {
	case opCreate:
		e.string(outcome.Path)
	case opCreate2, opCreateContainer, opCreateTTL:
		e.string(outcome.Path)
		e.stat(outcome.Stat)
	case opSetData, opSetACL:
		e.stat(outcome.Stat)
	}
}

func (e *encoder) multiResult(entries []opcode, result znode.Result) {
	for i, op := range entries {
		switch {
		case result.Err == nil:
			if op == opCreateContainer || op == opCreateTTL {
				op = opCreate2
			}
			e.entry(op)
			e.outcome(op, &result.Outcomes[i])
		case i < result.Failed:
			e.failedEntry(codeOK)
		case i == result.Failed:
			e.failedEntry(codeOf(result.Err))
		default:
			e.failedEntry(codeRuntimeInconsistency)
		}
	}
	e.endEntries()
}
