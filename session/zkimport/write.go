package zkimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"znodefs/session"
	"znodefs/znode"
)

// A transaction is kept this small, so that other writers hardly wait for it.
const (
	batchOps   = 1000
	batchBytes = 256 << 10
)

func (j *job) write(ctx context.Context) error {
	rootOps, err := j.rootOps()
	if err != nil {
		return err
	}
	err = j.createAll(ctx)
	if err == nil {
		err = j.raiseCounters(ctx)
	}
	if err == nil {
		// Last, because it could not be undone.
		_, err = j.do(ctx, rootOps)
	}
	if err != nil {
		return j.undo(context.WithoutCancel(ctx), err)
	}
	return nil
}

// do sees a transaction through once it has begun, so as to know what to undo.
func (j *job) do(ctx context.Context, ops []znode.Op) (znode.Result, error) {
	if ctx.Err() != nil {
		return znode.Result{}, context.Cause(ctx)
	}
	return j.peer.Do(context.WithoutCancel(ctx), znode.Atomically(ops...))
}

// rootOps gives the root here what the source's has, unless it has its own.
func (j *job) rootOps() (ops []znode.Op, err error) {
	if j.root == nil {
		return nil, nil
	}
	j.peer.Read(func(tree *znode.Tree) {
		root, ref := tree.Node(znode.RootID), znode.ByID(znode.RootID)
		if len(j.root.data) > 0 && !bytes.Equal(root.Data(), j.root.data) {
			ops = append(ops, &znode.SetData{Ref: ref, Data: j.root.data, If: znode.IfVersion(root.Stat().Version)})
			if len(root.Data()) > 0 {
				err = errors.New("the root has other data here, and an import overwrites nothing: import the subtrees one by one")
			}
		}
		if j.root.acl != znode.OpenACL && root.ACL() != j.root.acl {
			ops = append(ops, &znode.SetACL{Ref: ref, ACL: j.root.acl, If: znode.IfVersion(root.Stat().Aversion)})
			if root.ACL() != znode.OpenACL {
				err = errors.New("the root has another ACL here, and an import overwrites nothing: import the subtrees one by one")
			}
		}
		ops = append(ops, &znode.RaiseCounter{Ref: ref, Next: j.root.counter()})
	})
	return ops, err
}

func (j *job) createAll(ctx context.Context) error {
	for rest := j.nodes; len(rest) > 0; {
		var ops []znode.Op
		for size := 0; len(ops) < min(len(rest), batchOps) && size < batchBytes; {
			n := rest[len(ops)]
			ops = append(ops, &znode.Create{Ref: znode.Path(n.path), Data: n.data, ACL: n.acl})
			size += len(n.path) + len(n.data) + len(n.acl)
		}
		result, err := j.do(ctx, ops)
		if err != nil {
			return fmt.Errorf("creating %q: %w", rest[result.Failed].path, err)
		}
		for i, outcome := range result.Outcomes {
			j.report.Bytes += int64(len(rest[i].data))
			rest[i].id, rest[i].data = outcome.ID, nil
		}
		rest, j.report.Copied = rest[len(ops):], j.report.Copied+len(ops)
		j.advance(len(ops))
	}
	return nil
}

func (j *job) raiseCounters(ctx context.Context) error {
	var ops []znode.Op
	for _, n := range j.nodes {
		if n.counter() > 0 {
			ops = append(ops, &znode.RaiseCounter{Ref: znode.ByID(n.id), Next: n.counter()})
		}
	}
	for batch := range slices.Chunk(ops, batchOps) {
		if _, err := j.do(ctx, batch); err != nil {
			return fmt.Errorf("setting the sequence counters: %w", err)
		}
	}
	return nil
}

// undo deletes the nodes made so far, except those that others have changed.
func (j *job) undo(ctx context.Context, cause error) error {
	if errors.Is(cause, session.ErrOutcomeUnknown) {
		cause = fmt.Errorf("%w; its nodes and their parents may be left here", cause)
	}
	made := slices.Clone(j.nodes[:j.report.Copied])
	slices.Reverse(made)
	for batch := range slices.Chunk(made, batchOps) {
		deletes := make([]session.Write, len(batch))
		for i, n := range batch {
			deletes[i].Txn = znode.Atomically(&znode.Delete{Ref: znode.ByID(n.id), If: znode.IfVersion(0)})
		}
		err := j.peer.Sync(ctx)
		if err == nil {
			j.peer.Submit(deletes...)
			_, err = j.peer.Do(ctx, znode.Txn{})
		}
		if err != nil {
			return fmt.Errorf("%w; up to %d copied nodes are left here, and could not be removed: %w", cause, len(made), err)
		}
	}
	j.peer.Read(func(tree *znode.Tree) {
		made = slices.DeleteFunc(made, func(n *node) bool { return tree.Node(n.id) == nil })
	})
	if len(made) > 0 {
		return fmt.Errorf("%w; %d copied nodes, such as %q, are left here because others have changed them", cause, len(made), made[0].path)
	}
	return cause
}
