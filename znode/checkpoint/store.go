// Package checkpoint keeps a tree on disk, in bbolt, so that the log can be
// cut; and streams it, as a snapshot or a backup. Reads never come here.
package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"znodefs/znode"
)

var (
	nodesBucket = []byte("nodes") // id → record
	headBucket  = []byte("head")
	restKey     = []byte("rest") // all of the tree but its nodes
	markKey     = []byte("mark") // where in the log it stands

	errChecksum = errors.New("a checksum does not match")
)

// A Store is one checkpoint file. It exists only once it is complete: the
// first checkpoint, like a received one, is written aside and renamed.
type Store struct {
	path string
	mu   sync.Mutex
	db   *bbolt.DB // nil before the first checkpoint
}

// Replacing returns a store that ignores the checkpoint at path, and replaces it.
func Replacing(path string) *Store { return &Store{path: path} }

// Open returns the tree of the last checkpoint, verified, and its mark. With
// no checkpoint, that is a new tree and nil.
func Open(path string) (s *Store, tree *znode.Tree, mark []byte, err error) {
	s = &Store{path: path}
	leftovers, _ := fs.Glob(os.DirFS(filepath.Dir(path)), filepath.Base(path)+".*")
	for _, name := range leftovers {
		if err := os.Remove(filepath.Join(filepath.Dir(path), name)); err != nil {
			return nil, nil, nil, err
		}
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return s, znode.New(), nil, nil
	}
	err = guarded(func() (err error) {
		if s.db, err = openDB(path); err != nil {
			return err
		}
		return s.db.View(func(tx *bbolt.Tx) (err error) {
			defer dropPages(tx)
			tree, mark, err = load(tx)
			return err
		})
	})
	if err != nil {
		return nil, nil, nil, errors.Join(fmt.Errorf("the checkpoint %s is damaged: %w", path, err), s.Close())
	}
	return s, tree, mark, nil
}

func openDB(path string) (*bbolt.DB, error) {
	return bbolt.Open(path, 0o600, &bbolt.Options{
		FreelistType: bbolt.FreelistMapType,
		// Growing the map would wait for each snapshot that is being sent.
		InitialMmapSize: min(8*znode.MaxSize, int(^uint(0)>>2)),
	})
}

// guarded turns bbolt's reaction to a damaged page, a panic or a fault, into an error.
func guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}

// dropPages unmaps what a transaction has touched, which would otherwise count
// as the peer's memory a second time.
func dropPages(tx *bbolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
}

func load(tx *bbolt.Tx) (*znode.Tree, []byte, error) {
	rest, mark, err := readHead(tx)
	if err != nil {
		return nil, nil, err
	}
	var loader znode.Loader
	err = tx.Bucket(nodesBucket).ForEach(func(key, value []byte) error {
		id, err := loader.Add(value)
		if err == nil && !bytes.Equal(key, nodeKey(id)) {
			err = errChecksum
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	tree, err := loader.Finish(rest)
	return tree, mark, err
}

// Write adds what Tree.Flush returned to the checkpoint, atomically and durably.
func (s *Store) Write(nodes []znode.Record, rest, mark []byte) error {
	if db := s.current(); db != nil {
		return guarded(func() error { return write(db, nodes, rest, mark) })
	}
	first, err := s.stage()
	if err != nil {
		return err
	}
	return first.InstallWith(nodes, rest, mark)
}

// write stores nodes and, unless rest is nil, the head.
func write(db *bbolt.DB, nodes []znode.Record, rest, mark []byte) error {
	return db.Update(func(tx *bbolt.Tx) error {
		defer dropPages(tx)
		bucket, err := tx.CreateBucketIfNotExists(nodesBucket)
		if err != nil {
			return err
		}
		bucket.FillPercent = 0.9 // new ids come at the end
		for _, n := range nodes {
			if n.Value == nil {
				err = bucket.Delete(nodeKey(n.ID))
			} else {
				err = bucket.Put(nodeKey(n.ID), n.Value)
			}
			if err != nil {
				return err
			}
		}
		if rest == nil {
			return nil
		}
		head, err := tx.CreateBucketIfNotExists(headBucket)
		if err != nil {
			return err
		}
		return errors.Join(head.Put(restKey, seal(rest)), head.Put(markKey, seal(mark)))
	})
}

func readHead(tx *bbolt.Tx) (rest, mark []byte, err error) {
	head := tx.Bucket(headBucket)
	if head == nil || tx.Bucket(nodesBucket) == nil {
		return nil, nil, errors.New("a part is missing")
	}
	if rest, err = unseal(head.Get(restKey)); err == nil {
		mark, err = unseal(head.Get(markKey))
	}
	return rest, mark, err
}

func nodeKey(id znode.ID) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

// seal adds a checksum. Nodes need none: the rest holds the digest of them all.
func seal(value []byte) []byte {
	return binary.BigEndian.AppendUint64(bytes.Clone(value), xxhash.Sum64(value))
}

func unseal(sealed []byte) ([]byte, error) {
	end := len(sealed) - 8
	if end < 0 || binary.BigEndian.Uint64(sealed[end:]) != xxhash.Sum64(sealed[:end]) {
		return nil, errChecksum
	}
	return bytes.Clone(sealed[:end]), nil
}

func (s *Store) current() *bbolt.DB {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.db
}

// Close waits for open snapshots, and closes the file.
func (s *Store) Close() error {
	if db := s.current(); db != nil {
		return db.Close()
	}
	return nil
}
