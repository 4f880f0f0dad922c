package faults

import (
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
)

var openACL = zk.WorldACL(zk.PermAll)

type wireClient struct {
	client
	conn *zk.Conn
}

func connect(timeout time.Duration, servers ...string) *zk.Conn {
	conn, _, err := zk.Connect(servers, timeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		panic(err) // only for a malformed address
	}
	return conn
}

func newWireClient(name string, servers []string) *wireClient {
	return &wireClient{client{name: name, judge: judgeWireError}, connect(4*time.Second, servers...)}
}

func judgeWireError(err error) outcome {
	_, broken := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, zk.ErrBadVersion):
		return conflict
	case errors.Is(err, zk.ErrNoServer):
		return refused
	case broken || isAny(err, zk.ErrConnectionClosed, zk.ErrSessionExpired, zk.ErrSessionMoved):
		return unknown
	}
	return wrong
}

// do notes the session only if the op cannot have run in another.
func (c *wireClient) do(k kind, key string, work func(o *op, path string) (*zk.Stat, error)) (o op) {
	o, session := c.begin(k, key), c.conn.SessionID()
	stat, err := work(&o, "/"+key)
	if err == nil {
		o.Version, o.Zxid = stat.Version, stat.Mzxid
	}
	if c.conn.SessionID() == session {
		o.Session = session
	}
	c.end(o, err)
	return o
}

func (c *wireClient) fetch(o *op, path string) (*zk.Stat, error) {
	data, stat, err := c.conn.Get(path)
	o.Value = string(data)
	return stat, err
}

func (c *wireClient) get() { c.do(wireRead, currentKey("registers"), c.fetch) }

func (c *wireClient) syncedGet() {
	c.do(read, currentKey("registers"), func(o *op, path string) (*zk.Stat, error) {
		if _, err := c.conn.Sync(path); err != nil {
			return nil, err
		}
		return c.fetch(o, path)
	})
}

func (c *wireClient) store(o *op, path string) (*zk.Stat, error) {
	return c.conn.Set(path, []byte(o.Value), -1)
}

func (c *wireClient) set() { c.do(write, currentKey("registers"), c.store) }

func (c *wireClient) setSurely() (o op) {
	for o.Zxid == 0 {
		o = c.do(write, currentKey("registers"), c.store)
	}
	return o
}

func (c *wireClient) swap() {
	seen := c.do(wireRead, currentKey("registers"), c.fetch)
	c.do(swap, seen.Key, func(o *op, path string) (*zk.Stat, error) {
		o.If = seen.Version
		return c.conn.Set(path, []byte(o.Value), o.If)
	})
}

func (c *wireClient) multi(ops ...any) error {
	_, err := c.conn.Multi(ops...)
	return err
}

func (c *wireClient) rename() {
	c.moveName(func(from, to string) error {
		return c.multi(&zk.DeleteRequest{Path: "/" + from, Version: -1}, &zk.CreateRequest{Path: "/" + to, Acl: openACL})
	}, zk.ErrNoNode)
}

// lock competes with mkdirLock. A second node that comes and goes with the lock
// keeps a client whose session has expired from deleting its successor's.
func (c *wireClient) lock() {
	const path = "/locks/node"
	proof := "/locks/" + c.name
	err := c.multi(&zk.CreateRequest{Path: path, Acl: openACL, Flags: zk.FlagEphemeral},
		&zk.CreateRequest{Path: proof, Acl: openACL, Flags: zk.FlagEphemeral})
	o := c.begin(hold, path[1:])
	held, stat, statErr := c.conn.Exists(proof)
	if held {
		time.Sleep(clientPace)
	}
	o.Return = now()
	released := c.multi(&zk.DeleteRequest{Path: proof, Version: -1}, &zk.DeleteRequest{Path: path, Version: -1})
	if held && errors.Join(err, statErr, released) == nil {
		o.Zxid = stat.Czxid
		c.end(o, nil)
	}
}

// watch wants a watch to outlast whatever comes between it and a write.
func (c *wireClient) watch() {
	_, _, fired, err := c.conn.GetW("/watched")
	if err != nil {
		return
	}
	o := c.begin(watch, "watched")
	time.Sleep(rand.N(10 * clientPace))
	for len(fired) == 0 {
		if _, err := c.conn.Set("/watched", nil, -1); err == nil {
			break
		}
		time.Sleep(clientPace)
	}
	select {
	case e := <-fired:
		c.end(o, e.Err)
	case <-time.After(peertest.Patience / 2):
		c.end(o, errors.New("the watch never fired"))
	}
}
