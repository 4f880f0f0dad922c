// Package zkimport copies a live ZooKeeper's tree into a peer's. It reads and
// verifies everything before it writes anything.
package zkimport

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"znodefs/session"
	"znodefs/znode"
)

const builtIn = "/zookeeper"

// ErrSourceChanged means that the source was written to while it was read.
var ErrSourceChanged = errors.New("the source changed while it was being read; stop its writers and import again")

// Options say what to import.
type Options struct {
	// Hosts are the source's servers, as HOST or HOST:PORT.
	Hosts []string `json:"hosts"`
	// Path is the subtree to copy, to the same path here. Empty means all.
	Path string `json:"path"`
	// Digests are credentials, as user:password.
	Digests []string `json:"digests"`
}

// A Report says what came of an import.
type Report struct {
	// Copied counts the nodes made, and Bytes their data.
	Copied int   `json:"copied"`
	Bytes  int64 `json:"bytes"`
	// Ephemeral counts the nodes skipped because they belong to a session.
	Ephemeral int `json:"ephemeral"`
	// Unreadable nodes were left out, each with all below it.
	Unreadable []Unreadable `json:"unreadable"`
}

// Unreadable is a node that could not be copied faithfully.
type Unreadable struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// A job is one import. Each node is read, verified and written: three steps.
type job struct {
	peer     *session.Peer
	source   *source
	progress func(done, total int)

	// nodes has parents before their children. The source's root is not in it.
	nodes []*node
	// root is set if the whole tree is copied.
	root         *node
	report       Report
	size         int64
	steps, found int
}

const stepsPerNode = 3

// Run imports. If it fails it has changed nothing, unless its error says what
// is left. progress counts in nodes; its total grows as more are found.
func Run(ctx context.Context, peer *session.Peer, opts Options, progress func(done, total int)) (Report, error) {
	top, err := cleanPath(opts.Path)
	if err != nil {
		return Report{}, err
	}
	if err := peer.Sync(ctx); err != nil {
		return Report{}, err
	}
	source, err := dial(ctx, opts)
	if err != nil {
		return Report{}, err
	}
	defer source.close()
	j := &job{peer: peer, source: source, progress: progress}
	if err := j.read(ctx, top); err != nil {
		return Report{}, err
	}
	if err := j.verify(ctx); err != nil {
		return Report{}, err
	}
	if err := j.write(ctx); err != nil {
		return Report{}, err
	}
	j.advance(j.found*stepsPerNode - j.steps) // skipped nodes took fewer
	return j.report, nil
}

func (j *job) advance(steps int) {
	j.steps += steps
	j.progress(j.steps/stepsPerNode, j.found)
}

func cleanPath(typed string) (string, error) {
	if typed != "" && !strings.HasPrefix(typed, "/") {
		return "", fmt.Errorf("%q is not a ZooKeeper path: it must start with a slash", typed)
	}
	clean := path.Clean("/" + typed)
	if strings.HasPrefix(clean+"/", builtIn+"/") {
		return "", fmt.Errorf("%s is ZooKeeper's own, and is never imported", builtIn)
	}
	return clean, nil
}

// vacant refuses a path that is taken here.
func (j *job) vacant(path string) error {
	if j.exists(path) {
		return fmt.Errorf("%q exists here, and an import overwrites nothing: remove it, or import other subtrees one by one", path)
	}
	return nil
}

// directory refuses a mount's file or symlink, which a child would turn into a directory.
func (j *job) directory(path string) (err error) {
	j.peer.Read(func(tree *znode.Tree) {
		if n := tree.Lookup(path); n != nil && n.HasOwnMode() && !n.Kind().IsDir() {
			err = fmt.Errorf("%q is not a directory here, and an import overwrites nothing", path)
		}
	})
	return err
}

func (j *job) exists(path string) (exists bool) {
	j.peer.Read(func(tree *znode.Tree) { exists = tree.Lookup(path) != nil })
	return exists
}
