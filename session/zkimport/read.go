package zkimport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"znodefs/znode"
)

const (
	// readers is how many requests the source has to answer at a time.
	readers = 128
	// Progress and limits are checked after this many nodes.
	readChunk = 8 * readers
)

// read takes the subtree at top into memory, breadth first.
func (j *job) read(ctx context.Context, top string) error {
	queue, err := j.readTop(top)
	if err != nil {
		return failure(ctx, err)
	}
	for len(queue) > 0 {
		chunk := queue[:min(len(queue), readChunk)]
		queue = queue[len(chunk):]
		if err := inParallel(ctx, chunk, j.source.fetch); errors.Is(err, zk.ErrNoNode) {
			return fmt.Errorf("%w (%w)", ErrSourceChanged, err)
		} else if err != nil {
			return err
		}
		for _, n := range chunk {
			queue = append(queue, j.keep(n)...)
		}
		if err := j.checkRoom(); err != nil {
			return err
		}
		j.advance(len(chunk))
	}
	return nil
}

// readTop reads top and its ancestors that are missing here, all of which must
// be fit to copy, and returns top's children.
func (j *job) readTop(top string) (children []*node, err error) {
	line := []*node{{path: top}}
	if top != "/" {
		if err := j.vacant(top); err != nil {
			return nil, err
		}
		above := znode.ParentPath(top)
		for ; !j.exists(above); above = znode.ParentPath(above) {
			line = append(line, &node{path: above, above: true})
		}
		if err := j.directory(above); err != nil {
			return nil, err
		}
	}
	for _, n := range line {
		switch err := j.source.fetch(n); {
		case errors.Is(err, zk.ErrNoNode):
			return nil, fmt.Errorf("the source has no %q", n.path)
		case err != nil:
			return nil, err
		case n.ephemeral():
			return nil, fmt.Errorf("%q is ephemeral, and belongs to its session", n.path)
		case n.unfit != nil:
			return nil, fmt.Errorf("cannot copy %q: %w", n.path, n.unfit)
		}
	}
	for _, n := range slices.Backward(line) {
		children = j.keep(n)
	}
	j.found += len(line)
	for _, child := range children {
		err = cmp.Or(err, j.vacant(child.path))
	}
	return children, err
}

// keep files a node that has been fetched, and returns its children to fetch.
func (j *job) keep(n *node) (children []*node) {
	switch {
	case n.ephemeral():
		j.report.Ephemeral++
		return nil
	case n.unfit != nil:
		j.report.Unreadable = append(j.report.Unreadable, Unreadable{n.path, n.unfit.Error()})
		return nil
	case n.path == "/":
		j.root = n
	default:
		j.nodes = append(j.nodes, n)
		j.size += int64(znode.NodeOverhead + len(n.name()) + len(n.data) + len(n.acl))
	}
	slices.Sort(n.children)
	for _, name := range n.children {
		if path := znode.JoinPath(n.path, name); path != builtIn {
			children = append(children, &node{path: path})
		}
	}
	n.children, j.found = nil, j.found+len(children)
	return children
}

func (j *job) checkRoom() (err error) {
	j.peer.Read(func(tree *znode.Tree) {
		if tree.Size()+j.size > znode.MaxSize {
			err = errors.New("the source does not fit: a tree holds at most 2 GiB")
		}
	})
	return err
}

// verify reads each node's stat again. If none has changed, the copy is what
// the source was at the moment between the two passes.
func (j *job) verify(ctx context.Context) error {
	if err := j.source.sync(); err != nil {
		return failure(ctx, fmt.Errorf("reading the source again: %w", err))
	}
	if j.root != nil {
		if err := j.source.verify(j.root); err != nil {
			return failure(ctx, err)
		}
	}
	for chunk := range slices.Chunk(j.nodes, readChunk) {
		if err := inParallel(ctx, chunk, j.source.verify); err != nil {
			return err
		}
		j.advance(len(chunk))
	}
	return nil
}

func inParallel(ctx context.Context, nodes []*node, do func(*node) error) error {
	var workers sync.WaitGroup
	errs := make([]error, readers)
	for first := range min(readers, len(nodes)) {
		workers.Go(func() {
			for i := first; i < len(nodes) && errs[first] == nil; i += readers {
				errs[first] = do(nodes[i])
			}
		})
	}
	workers.Wait()
	return failure(ctx, cmp.Or(errs...))
}
