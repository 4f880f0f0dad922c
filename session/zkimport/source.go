package zkimport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/znode"
)

const (
	sessionTimeout = 30 * time.Second
	connectTimeout = 10 * time.Second
)

// A source is a session with the ZooKeeper that is being copied.
type source struct {
	conn    *zk.Conn
	unwatch func() bool
}

// A node is what the source had at one path.
type node struct {
	path string
	data []byte
	acl  znode.ACL
	stat zk.Stat
	// above marks an ancestor of the subtree, which may change meanwhile.
	above bool

	// The reader takes these out again.
	children []string
	unfit    error

	id znode.ID // of the copy
}

func dial(ctx context.Context, opts Options) (*source, error) {
	hosts := strings.Fields(strings.ReplaceAll(strings.Join(opts.Hosts, ","), ",", " "))
	list := strings.Join(hosts, ",")
	if strings.Contains(list, "/") {
		return nil, fmt.Errorf("%q: give the servers as HOST:PORT,HOST:PORT, and a path as the next argument", list)
	}
	conn, _, err := zk.Connect(hosts, sessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, fmt.Errorf("no ZooKeeper at %q: %w", list, err)
	}
	s := &source{conn: conn, unwatch: context.AfterFunc(ctx, conn.Close)}
	limit := time.AfterFunc(connectTimeout, conn.Close)
	defer limit.Stop()
	if err := s.login(opts.Digests); err != nil {
		s.close()
		return nil, failure(ctx, fmt.Errorf("no ZooKeeper answers at %q: %w", list, err))
	}
	return s, nil
}

func (s *source) login(digests []string) error {
	for _, digest := range digests {
		if err := s.conn.AddAuth("digest", []byte(digest)); err != nil {
			return err
		}
	}
	return s.sync()
}

func (s *source) close() {
	s.unwatch()
	s.conn.Close()
}

// failure prefers the reason for a cancellation to the errors that it causes.
func failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// sync brings the server up to date with its leader.
func (s *source) sync() error {
	_, err := s.conn.Sync("/")
	return err
}

// fetch fills in a node. One that cannot be copied is no error, but unfit.
func (s *source) fetch(n *node) error {
	switch err := s.fetchParts(n); {
	case errors.Is(err, zk.ErrNoAuth):
		n.unfit = errors.New("the credentials do not allow reading it")
		if _, stat, err := s.conn.Exists(n.path); err == nil {
			n.stat = *stat // enough to tell an ephemeral node, where the source allows it
		}
	case errors.Is(err, zk.ErrInvalidPath):
		n.unfit = errors.New("ZooKeeper's clients do not accept its name")
	case err != nil:
		return fmt.Errorf("reading %q: %w", n.path, err)
	}
	return nil
}

func (s *source) fetchParts(n *node) error {
	data, stat, err := s.conn.Get(n.path)
	if err != nil {
		return err
	}
	if n.data, n.stat = data, *stat; n.ephemeral() {
		return nil
	}
	grants, _, err := s.conn.GetACL(n.path)
	if err != nil {
		return err
	}
	if n.acl, n.unfit = convertACL(grants); n.unfit == nil {
		n.unfit = n.checkLimits()
	}
	if stat.NumChildren > 0 && !n.above {
		n.children, _, err = s.conn.Children(n.path)
	}
	return err
}

func (s *source) verify(n *node) error {
	exists, stat, err := s.conn.Exists(n.path)
	switch {
	case err != nil && !errors.Is(err, zk.ErrNoAuth):
		return fmt.Errorf("reading %q again: %w", n.path, err)
	case !n.above && (err != nil || !exists || *stat != n.stat):
		return fmt.Errorf("%q: %w", n.path, ErrSourceChanged)
	}
	return nil
}

func convertACL(entries []zk.ACL) (znode.ACL, error) {
	grants := make([]znode.Grant, len(entries))
	for i, entry := range entries {
		grants[i] = znode.Grant{Identity: znode.Identity{Scheme: entry.Scheme, ID: entry.ID}, Perms: znode.Perm(entry.Perms)}
		if entry.Scheme == "digest" && grants[i] == grants[i].Masked() {
			return "", errors.New("its ACL hides its digests from credentials without the admin permission")
		}
		if _, err := znode.MakeACL(grants[i]); err != nil {
			return "", fmt.Errorf("its ACL names %q, and only world, digest and ip are supported", entry.Scheme+":"+entry.ID)
		}
	}
	return znode.MakeACL(grants...)
}

func (n *node) checkLimits() error {
	switch {
	case n.path == "/":
		return nil
	case len(n.path) > znode.MaxPath:
		return znode.ErrNameTooLong
	case len(n.data) > znode.MaxData:
		return znode.ErrDataTooLarge
	}
	return znode.CheckName(n.name())
}

func (n *node) name() string    { return n.path[strings.LastIndexByte(n.path, '/')+1:] }
func (n *node) ephemeral() bool { return n.stat.EphemeralOwner != 0 }

// counter is the number of the next sequential child. A stat's cversion is
// twice that, less the children, in 32 bits.
func (n *node) counter() int32 { return int32(uint32(n.stat.Cversion+n.stat.NumChildren) / 2) }
