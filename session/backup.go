package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"znodefs/cluster"
	"znodefs/cluster/datadir"
	"znodefs/znode"
	"znodefs/znode/checkpoint"
)

var (
	// ErrHasData is Restore's refusal to replace a peer's data unasked.
	ErrHasData = errors.New("the data directory already holds a tree")
	// ErrNoData is Recover's refusal of a peer that never held a tree.
	ErrNoData = errors.New("the data directory holds no tree")
)

// Backup writes a checksummed copy of the tree, with every write that returned
// before the call. Writes go on meanwhile.
func (p *Peer) Backup(ctx context.Context, w io.Writer) error {
	if err := p.Sync(ctx); err != nil {
		return err
	}
	if err := p.node.Checkpoint(ctx); err != nil {
		return err
	}
	snapshot, err := p.store.Snapshot()
	if err != nil {
		return err
	}
	_, err = snapshot.WriteTo(w)
	return errors.Join(err, snapshot.Close())
}

// Refounded describes the tree of a new cluster of one.
type Refounded struct {
	Nodes int
	Zxid  znode.Zxid
}

// Restore makes a stopped peer a new cluster of one, from a backup. Nothing is
// changed before the whole backup has been verified.
func Restore(dataDir string, backup io.Reader, overwrite bool) (Refounded, error) {
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return Refounded{}, err
	}
	defer dir.Close()
	if cluster.HasState(dir) && !overwrite {
		return Refounded{}, ErrHasData
	}
	store := checkpoint.Replacing(dir.Path(checkpointFile))
	defer store.Close()
	received, err := store.Receive(backup)
	if err != nil {
		return Refounded{}, fmt.Errorf("cannot use the backup: %w", err)
	}
	return offline{tree: received.Tree, save: received.InstallWith}.refound(dir)
}

// Recover makes a stopped peer a new cluster of one, with all that it holds.
func Recover(dataDir string) (Refounded, error) {
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return Refounded{}, err
	}
	defer dir.Close()
	if !cluster.HasState(dir) {
		return Refounded{}, ErrNoData
	}
	store, tree, mark, err := checkpoint.Open(dir.Path(checkpointFile))
	if err != nil {
		return Refounded{}, err
	}
	defer store.Close()
	m := offline{tree: tree, save: store.Write}
	if err := cluster.Replay(dir, m, mark); err != nil {
		return Refounded{}, err
	}
	return m.refound(dir)
}

// offline is the machine of a peer that is not running.
type offline struct {
	cluster.Machine // for the methods that only a running cluster calls
	tree            *znode.Tree
	save            func(nodes []znode.Record, rest, mark []byte) error
}

func (m offline) Apply(entries []cluster.Entry) error {
	for _, entry := range entries {
		batch, err := decode(entry)
		if err != nil {
			return err
		}
		if batch != nil {
			m.tree.Apply(entry.Term, batch, func([]znode.Event) {})
		}
	}
	return nil
}

func (m offline) Checkpoint(mark []byte) func() error {
	nodes, rest := m.tree.Flush()
	return func() error { return m.save(nodes, rest, mark) }
}

func (m offline) refound(dir *datadir.Dir) (Refounded, error) {
	m.tree.Refound(time.Now())
	return Refounded{m.tree.Len(), m.tree.Zxid()}, cluster.Refound(dir, m)
}
