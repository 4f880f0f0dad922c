package control

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"znodefs/cmd/znodefs/lock/queue"
	"znodefs/session"
	"znodefs/znode"
)

// Status is what `znodefs status --json` prints.
type Status struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Leader is empty without a quorum.
	Leader string `json:"leader"`
	// Ready says that the peer has a quorum and has caught up.
	Ready    bool      `json:"ready"`
	Version  string    `json:"version"`
	PID      int       `json:"pid"`
	Mount    string    `json:"mount"`
	Zxid     int64     `json:"zxid"`
	Digest   string    `json:"digest"`
	Nodes    int       `json:"nodes"`
	Bytes    int64     `json:"bytes"`
	Members  []Member  `json:"members"`
	Sessions []Session `json:"sessions"`
	Locks    []Lock    `json:"locks"`
}

// A Member is one peer of the cluster.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Role    string `json:"role"`
	Alive   bool   `json:"alive"`
	Lag     uint64 `json:"lag"`
}

// A Holder is a process on a mount, or a ZooKeeper client.
type Holder struct {
	Host    string `json:"host"`
	PID     int32  `json:"pid"`
	Command string `json:"command"`
}

// A Session owns ephemeral nodes and file locks.
type Session struct {
	// ID is text because it is too large for many readers of JSON.
	ID            int64  `json:"id,string"`
	Peer          string `json:"peer"`
	TimeoutMillis int64  `json:"timeoutMillis"`
	Holder
}

// A Lock is an ephemeral node, a queue of them, or a locked file.
type Lock struct {
	// Path is empty for a file that has been deleted.
	Path string `json:"path"`
	// Kind is ephemeral, queue, flock or fcntl.
	Kind   string  `json:"kind"`
	Claims []Claim `json:"claims"`
}

// A Claim is one session's hold on a lock, or its wait for it.
type Claim struct {
	Held   bool      `json:"held"`
	Shared bool      `json:"shared"`
	Since  time.Time `json:"since"`
	Holder
}

// Ready reports whether a peer has a quorum, and has caught up since it started.
func Ready(peer *session.Peer) bool {
	known, _ := peer.Cluster().Leader()
	return known && peer.Connected()
}

func (s Subject) status() Status {
	node := s.Peer.Cluster().Status()
	status := Status{
		Name: node.Name, Role: node.Role, Leader: node.Leader, Ready: Ready(s.Peer),
		Version: s.Version, PID: os.Getpid(), Mount: s.Mount,
		Members: []Member{}, Sessions: []Session{}, Locks: []Lock{},
	}
	names := map[znode.OriginID]string{}
	for _, m := range node.Members {
		names[znode.OriginID(m.ID)] = m.Name
		status.Members = append(status.Members, Member{m.Name, m.Address, m.Role, m.Alive, m.Lag})
	}
	s.Peer.Read(func(tree *znode.Tree) {
		status.Zxid, status.Digest = int64(tree.Zxid()), fmt.Sprintf("%016x", tree.Digest())
		status.Nodes, status.Bytes = tree.Len(), tree.Size()
		for open := range tree.Sessions() {
			status.Sessions = append(status.Sessions, Session{int64(open.ID), names[open.Host], open.Timeout.Milliseconds(), Holder(open.Holder)})
		}
		status.Locks = append(append(status.Locks, nodeLocks(tree)...), fileLocks(tree)...)
	})
	slices.SortFunc(status.Sessions, func(a, b Session) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.ID, b.ID)) })
	slices.SortFunc(status.Locks, func(a, b Lock) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind)) })
	return status
}

func nodeLocks(tree *znode.Tree) (locks []Lock) {
	queued := map[*znode.Node][]string{}
	for open := range tree.Sessions() {
		for _, n := range tree.Ephemerals(open.ID) {
			if queue.Parse([]string{n.Name()}) != nil {
				queued[n.Parent()] = append(queued[n.Parent()], n.Name())
			} else {
				locks = append(locks, Lock{n.Path(), "ephemeral", []Claim{nodeClaim(tree, n, true, false)}})
			}
		}
	}
	for dir, names := range queued {
		q := queue.Parse(names)
		lock, holders := Lock{Path: dir.Path(), Kind: "queue"}, q.Holders()
		for i, place := range q {
			lock.Claims = append(lock.Claims, nodeClaim(tree, dir.Child(place.Name), i < holders, place.Shared))
		}
		locks = append(locks, lock)
	}
	return locks
}

func nodeClaim(tree *znode.Tree, n *znode.Node, held, shared bool) Claim {
	return Claim{held, shared, time.UnixMilli(n.Stat().Ctime), holder(tree, n.Lifetime().Owner())}
}

func fileLocks(tree *znode.Tree) (locks []Lock) {
	for key, requests := range tree.LockQueues() {
		lock := Lock{Kind: "flock"}
		if key.Family == znode.Fcntl {
			lock.Kind = "fcntl"
		}
		if file := tree.Node(key.File); file != nil {
			lock.Path = file.Path()
		}
		for _, r := range requests {
			lock.Claims = append(lock.Claims, Claim{r.Held, r.Shared, time.UnixMilli(r.Since), holder(tree, r.Session)})
		}
		locks = append(locks, lock)
	}
	return locks
}

func holder(tree *znode.Tree, id znode.SessionID) Holder {
	open, _ := tree.Session(id)
	return Holder(open.Holder)
}
