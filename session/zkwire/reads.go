package zkwire

import (
	"slices"
	"strings"

	"znodefs/session"
	"znodefs/znode"
)

// answerRead answers a ping, exists, getData or getChildren.
func (c *conn) answerRead(tree *znode.Tree, r *request) {
	if r.op == opPing {
		c.reply(r, tree.Zxid(), codeOK)
		return
	}
	n, err := c.find(tree, r)
	start := c.out.beginReply(r.xid, tree.Zxid(), err)
	if err == codeOK {
		c.out.node(r.op, n)
	}
	c.endReply(r, start)
}

// find returns the node that a read is for, and arms the read's watch.
func (c *conn) find(tree *znode.Tree, r *request) (*znode.Node, code) {
	if r.op == opExists && strings.Contains(r.path, "\x00") {
		return nil, codeBadArguments // ZooKeeper's one check of a read's path
	}
	listing := r.op == opGetChildren || r.op == opGetChildren2
	n, err := c.readable(tree, r.path, listing)
	if !r.watch || err != codeOK && (err != codeNoNode || r.op != opExists) {
		return n, err
	}
	mode := session.WatchData
	if listing {
		mode = session.WatchChildren
	}
	if refusal := c.watch(r.path, mode); refusal != codeOK {
		return nil, refusal
	}
	return n, err
}

// readable finds a node that the client may read. A closed directory cannot be
// listed, whatever its ACL says.
func (c *conn) readable(tree *znode.Tree, path string, listing bool) (*znode.Node, code) {
	n, err := tree.Find(znode.Path(path), &c.client, znode.PermRead)
	if err == nil && listing && n.Closed() {
		return nil, codeNoAuth
	}
	return n, codeOf(err)
}

func (e *encoder) node(op opcode, n *znode.Node) {
	switch op {
	case opGetData:
		e.bytes(n.Data())
	case opGetChildren, opGetChildren2:
		e.count(n.NumChildren())
		for child := range n.Children() {
			e.string(child.Name())
		}
	}
	if op != opGetChildren {
		e.stat(n.Stat())
	}
}

func (c *conn) multiRead(tree *znode.Tree, _ opcode, d *decoder) code {
	for op, more := d.entry(); more && c.keepsUp(); op, more = d.entry() {
		r := request{op: op, path: d.string()}
		d.bool() // ZooKeeper arms no watch here
		if d.broken || op != opGetData && op != opGetChildren {
			return codeMarshallingError
		}
		if n, err := c.find(tree, &r); err != codeOK {
			c.out.failedEntry(err)
		} else {
			c.out.entry(op)
			c.out.node(op, n)
		}
	}
	c.out.endEntries()
	return codeOK
}

func (c *conn) getACL(tree *znode.Tree, _ opcode, d *decoder) code {
	n, err := tree.Find(znode.Path(d.string()), &c.client, znode.PermRead|znode.PermAdmin)
	if err != nil {
		return codeOf(err)
	}
	grants, admin := slices.Collect(n.ACL().Grants()), c.client.May(znode.PermAdmin, n)
	c.out.count(len(grants))
	for _, g := range grants {
		if !admin {
			g = g.Masked()
		}
		c.out.int32(int32(g.Perms))
		c.out.string(g.Scheme)
		c.out.string(g.ID)
	}
	c.out.stat(n.Stat())
	return codeOK
}

func (c *conn) getEphemerals(tree *znode.Tree, _ opcode, d *decoder) code {
	prefix := strings.TrimSpace(d.string())
	var paths []string
	for _, n := range tree.Ephemerals(c.session) {
		if path := n.Path(); strings.HasPrefix(path, prefix) && c.client.May(0, n) {
			paths = append(paths, path)
		}
	}
	c.out.count(len(paths))
	for _, path := range paths {
		c.out.string(path)
	}
	return codeOK
}

func (c *conn) getAllChildrenNumber(tree *znode.Tree, _ opcode, d *decoder) code {
	n, err := c.readable(tree, d.string(), true)
	if err == codeOK {
		c.out.count(c.reachableBelow(n))
	}
	return err
}

func (c *conn) reachableBelow(n *znode.Node) (count int) {
	if n.NumChildren() == 0 || c.client.Unlisted(n) {
		return 0
	}
	for child := range n.Children() {
		count += 1 + c.reachableBelow(child)
	}
	return count
}
