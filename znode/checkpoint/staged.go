package checkpoint

import (
	"errors"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"znodefs/znode"
)

// Staged is a complete checkpoint that is not the store's yet.
type Staged struct {
	// Tree is what it holds.
	Tree  *znode.Tree
	mark  []byte
	store *Store
	db    *bbolt.DB
}

func (s *Store) stage() (*Staged, error) {
	file, err := os.CreateTemp(filepath.Dir(s.path), filepath.Base(s.path)+".*")
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	db, err := openDB(file.Name())
	if err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	return &Staged{store: s, db: db}, nil
}

// Mark is where in the log it stands.
func (s *Staged) Mark() []byte { return s.mark }

// Install makes it the store's checkpoint, atomically and durably.
func (s *Staged) Install() error {
	// bbolt keeps using the name that it opened, so open it again.
	name := s.db.Path()
	if err := s.db.Close(); err != nil {
		return err
	}
	if err := os.Rename(name, s.store.path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
		return err
	}
	db, err := openDB(s.store.path)
	if err != nil {
		return err
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if old := s.store.db; old != nil {
		go old.Close() // waits for the snapshots that still read it
	}
	s.store.db = db
	return nil
}

// InstallWith adds what Tree.Flush returned, and then installs it.
func (s *Staged) InstallWith(nodes []znode.Record, rest, mark []byte) error {
	if err := write(s.db, nodes, rest, mark); err != nil {
		s.Discard()
		return err
	}
	return s.Install()
}

// Discard removes it.
func (s *Staged) Discard() {
	name := s.db.Path()
	_ = s.db.Close()
	_ = os.Remove(name)
}
