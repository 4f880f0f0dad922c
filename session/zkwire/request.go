package zkwire

import (
	"time"

	"znodefs/session"
	"znodefs/znode"
)

// A request is what it takes to answer one.
type request struct {
	xid     int32
	op      opcode
	path    string   // of a read or a sync
	watch   bool     // of a read
	entries []opcode // of a multi
	write   bool
	weight  int // in bytes, while it is in flight
	arrived time.Time
}

// handle starts on one request, and reports whether more may follow.
func (c *conn) handle(frame []byte) (more bool) {
	d := decoder{rest: frame}
	r := request{xid: d.int32(), op: opcode(d.int32()), arrived: c.arrived}
	switch r.op {
	case opPing:
		c.read(&r)
		return true
	case opExists, opGetData, opGetChildren, opGetChildren2:
		if r.path, r.watch = d.string(), d.bool(); !d.broken {
			c.read(&r)
			return true
		}
	case opCreate, opCreate2, opCreateContainer, opCreateTTL, opDelete, opSetData, opSetACL, opMulti, opSync, opCloseSession:
		if txn := c.decodeWrite(&r, &d); !d.broken {
			r.write, r.weight = true, len(frame)+c.aclBytes
			c.gather(&r, txn)
			return r.op != opCloseSession
		}
	}
	// All else is rare enough to wait for the writes before it.
	if c.waitUntil(func() bool { return len(c.flight) == 0 }) {
		c.inTree(func(tree *znode.Tree) {
			c.traffic.received++
			more = c.answerRare(tree, &r, &d)
		})
	}
	return more
}

// read answers at once or, behind writes, when the last of them applies.
func (c *conn) read(r *request) {
	c.inTree(func(tree *znode.Tree) {
		c.traffic.received++
		if len(c.flight) == 0 {
			c.answerRead(tree, r)
			return
		}
		// A guess at the reply, which the writes before it may enlarge.
		r.weight = len(r.path) + c.heaviest
		if n := tree.Lookup(r.path); n != nil && r.op == opGetData {
			r.weight += len(n.Data())
		} else if n != nil && r.op != opExists {
			r.weight += n.NumChildren() * znode.MaxName / 4
		}
		c.flight, c.weight = append(c.flight, *r), c.weight+r.weight
	})
}

func (c *conn) gather(r *request, txn znode.Txn) {
	c.gathered = append(c.gathered, session.Write{Txn: txn, Applied: c.applied, Done: c.done})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traffic.received++
	c.flight, c.weight, c.heaviest = append(c.flight, *r), c.weight+r.weight, max(c.heaviest, r.weight)
	c.closing = r.op == opCloseSession
}

// writeApplied queues a write's reply, then answers the reads that came after
// it, before the client's next write can apply.
func (c *conn) writeApplied(tree *znode.Tree, result znode.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tree == nil {
		c.drop() // the moment at which those reads were due is gone
	}
	if !c.keepsUp() {
		return
	}
	if c.stir(); !c.holding {
		c.holding, c.out.holds = true, append(c.out.holds, hold{offset: len(c.out.buf)})
	}
	c.out.holds[len(c.out.holds)-1].writes++
	c.answerWrite(tree, &c.flight[0], result)
	for c.land(); len(c.flight) > 0 && !c.flight[0].write && c.keepsUp(); c.land() {
		c.answerRead(tree, &c.flight[0])
	}
}

// land takes the first request out of flight.
func (c *conn) land() {
	c.weight -= c.flight[0].weight
	if c.flight[0] = (request{}); len(c.flight) > 1 {
		c.flight = c.flight[1:]
	} else {
		c.flight, c.heaviest = c.flight[:0], 0
	}
}

// writeDone sends the replies that applied together with one system call.
func (c *conn) writeDone(znode.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped {
		return
	}
	holds := c.out.holds
	if holds[0].writes--; holds[0].writes == 0 {
		c.out.holds = holds[:copy(holds, holds[1:])]
		c.flush()
	}
}

// endReply completes the frame that out.beginReply started.
func (c *conn) endReply(r *request, start int) {
	c.out.endFrame(start)
	c.traffic.answer(time.Since(r.arrived))
}

// reply queues an answer that has no body.
func (c *conn) reply(r *request, zxid znode.Zxid, err code) {
	c.endReply(r, c.out.beginReply(r.xid, zxid, err))
}

// answerRare reports whether the connection stays open.
func (c *conn) answerRare(tree *znode.Tree, r *request, d *decoder) (more bool) {
	if d.broken {
		c.reply(r, tree.Zxid(), codeMarshallingError)
		return true
	}
	// Each of these appends a reply's body, which is cut off again if it fails.
	var body func(*conn, *znode.Tree, opcode, *decoder) code
	switch r.op {
	case opGetACL:
		body = (*conn).getACL
	case opMultiRead:
		body = (*conn).multiRead
	case opGetEphemerals:
		body = (*conn).getEphemerals
	case opGetAllChildrenNumber:
		body = (*conn).getAllChildrenNumber
	case opWhoAmI:
		body = (*conn).whoAmI
	case opAddWatch:
		body = (*conn).addWatch
	case opCheckWatches, opRemoveWatches:
		body = (*conn).checkWatches
	case opSetWatches, opSetWatches2:
		c.reply(r, tree.Zxid(), c.setWatches(tree, r.op, d))
		return true
	case opReconfig:
		c.reply(r, tree.Zxid(), codeReconfigDisabled)
		return true
	case opAuth:
		err := c.authenticate(d)
		c.reply(r, 0, err)
		return err == codeOK
	case opSASL:
		c.reply(r, 0, codeAuthFailed)
		return false
	default:
		c.reply(r, tree.Zxid(), codeUnimplemented)
		return false
	}
	start := c.out.beginReply(r.xid, tree.Zxid(), codeOK)
	err := body(c, tree, r.op, d)
	if d.broken {
		err = codeMarshallingError
	}
	if err != codeOK {
		c.out.buf = c.out.buf[:start-4]
		start = c.out.beginReply(r.xid, tree.Zxid(), err)
	}
	c.endReply(r, start)
	return true
}
