package zkwire

import (
	"cmp"
	"errors"

	"znodefs/session"
	"znodefs/znode"
)

var (
	addWatchModes = map[int32]session.WatchMode{0: session.WatchPersistent, 1: session.WatchRecursive}
	watcherTypes  = map[int32]session.WatchMode{
		1: session.WatchChildren,
		2: session.WatchData,
		3: session.WatchChildren | session.WatchData | session.WatchPersistent | session.WatchRecursive,
		4: session.WatchPersistent,
		5: session.WatchRecursive,
	}
)

// watch arms a watch. It needs the tree locked.
func (c *conn) watch(path string, mode session.WatchMode) code {
	watches := &c.server.peer.Watches
	switch {
	case len(path) > znode.MaxPath:
		return codeBadArguments
	case watches.Paths(c) >= maxWatchedPaths, watches.Bytes() >= maxWatchBytes:
		return codeQuotaExceeded
	}
	watches.Add(c, path, mode)
	return codeOK
}

// Notify implements session.Watcher.
func (c *conn) Notify(watched string, event *znode.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.maySee(watched, event) && c.keepsUp() {
		c.queueEvent(event.Type, event.Zxid, event.Path)
		c.stir()
	}
}

// maySee keeps a recursive watch from giving away names that a mode hides.
func (c *conn) maySee(watched string, event *znode.Event) bool {
	for n, path := event.Node, event.Path; len(path) > len(watched); n, path = n.Parent(), znode.ParentPath(path) {
		if c.client.Unlisted(n.Parent()) {
			return false
		}
	}
	inClosed := event.Type == znode.NodeChildrenChanged && event.Node.Closed()
	return !inClosed && c.client.May(znode.PermRead, event.Node)
}

func (c *conn) queueEvent(kind znode.EventType, zxid znode.Zxid, path string) {
	start := c.out.beginReply(eventXid, zxid, codeOK)
	c.out.int32(int32(kind))
	c.out.int32(stateSyncConnected)
	c.out.string(path)
	c.out.endFrame(start)
	c.traffic.events++
}

func (c *conn) addWatch(_ *znode.Tree, _ opcode, d *decoder) code {
	path, mode := d.string(), addWatchModes[d.int32()]
	if d.broken || mode == 0 {
		return codeBadArguments
	}
	c.out.int32(int32(codeOK)) // clients expect this body
	return c.watch(path, mode)
}

// checkWatches serves removeWatches too.
func (c *conn) checkWatches(tree *znode.Tree, op opcode, d *decoder) code {
	path, modes, watches := d.string(), watcherTypes[d.int32()], &c.server.peer.Watches
	if d.broken || modes == 0 {
		return codeMarshallingError
	}
	// Whether a watch is spent would tell what happened in a closed directory.
	if n, err := tree.Find(znode.Path(path), &c.client, 0); errors.Is(err, znode.ErrNoAuth) || err == nil && n.Closed() {
		return codeNoAuth
	}
	if !watches.Has(c, path, modes) {
		return codeNoWatcher
	}
	if op == opRemoveWatches {
		watches.Remove(c, path, modes)
	}
	return codeOK
}

// A watchList is one of the lists in a setWatches request, in their order.
type watchList int

const (
	dataWatches watchList = iota
	existWatches
	childWatches
	persistentWatches
	recursiveWatches
)

var listModes = [...]session.WatchMode{
	dataWatches:       session.WatchData,
	existWatches:      session.WatchData,
	childWatches:      session.WatchChildren,
	persistentWatches: session.WatchPersistent,
	recursiveWatches:  session.WatchRecursive,
}

// setWatches takes over the watches of a client's last connection.
func (c *conn) setWatches(tree *znode.Tree, op opcode, d *decoder) (err code) {
	seen, lists := znode.Zxid(d.int64()), [][]string{d.strings(), d.strings(), d.strings()}
	if op == opSetWatches2 {
		lists = append(lists, d.strings(), d.strings())
	}
	if d.broken {
		return codeMarshallingError
	}
	for list, paths := range lists {
		for _, path := range paths {
			if missed := c.missedEvent(tree, watchList(list), path, seen); missed != 0 {
				// When it happened is not always known, and -1 says so.
				c.queueEvent(missed, -1, path)
			} else {
				err = cmp.Or(err, c.watch(path, listModes[list]))
			}
		}
	}
	return err
}

// missedEvent is what a watch would have fired since the zxid seen, or 0.
func (c *conn) missedEvent(tree *znode.Tree, list watchList, path string, seen znode.Zxid) znode.EventType {
	n, err := c.readable(tree, path, list == childWatches)
	switch {
	case err == codeNoAuth, list >= persistentWatches, list == existWatches && n == nil:
		return 0
	case list == existWatches:
		return znode.NodeCreated
	case n == nil:
		return znode.NodeDeleted
	case list == dataWatches && n.Stat().Mzxid > seen:
		return znode.NodeDataChanged
	case list == childWatches && n.Stat().Pzxid > seen:
		return znode.NodeChildrenChanged
	}
	return 0
}
