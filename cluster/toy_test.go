package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"znodefs/cluster/datadir"
)

const toyFile = "toy.db"

// A toy is a Machine of "key=value" entries.
type toy struct {
	dir  *datadir.Dir
	node *Node

	mu       sync.Mutex
	state    toyState
	index    uint64
	released uint64
	waiting  map[string]*toyWrite
	installs int

	unsettling  atomic.Bool
	failWrites  atomic.Bool
	beforeStage func() // runs when a snapshot has arrived
	failInstall bool
}

type toyState struct {
	Mark   []byte
	Values map[string]string
}

type toyWrite struct {
	index uint64
	done  chan struct{}
}

func loadToy(dir *datadir.Dir) (*toy, error) {
	m := &toy{dir: dir, state: toyState{Values: map[string]string{}}, waiting: map[string]*toyWrite{}}
	data, err := os.ReadFile(dir.Path(toyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	return m, errors.Join(err, json.Unmarshal(data, &m.state))
}

func (m *toy) get(key string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Values[key]
}

func (m *toy) Apply(entries []Entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, entry := range entries {
		if m.index != 0 && entry.Index != m.index+1 {
			return fmt.Errorf("entry %d follows %d", entry.Index, m.index)
		}
		m.index = entry.Index
		if key, value, ok := strings.Cut(string(entry.Data), "="); ok {
			m.state.Values[key] = value
		}
		if w := m.waiting[string(entry.Data)]; w != nil && w.index == 0 {
			w.index = entry.Index
		}
	}
	if m.node != nil && !m.unsettling.Load() {
		m.node.Settle(m.index)
	}
	m.answer()
	return nil
}

func (m *toy) Release(index uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.released = index
	m.answer()
}

func (m *toy) answer() {
	for data, w := range m.waiting {
		if w.index != 0 && w.index <= m.released {
			close(w.done)
			delete(m.waiting, data)
		}
	}
}

func (m *toy) LeaderChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for data, w := range m.waiting {
		if w.index == 0 {
			m.node.Propose([]byte(data))
		}
	}
}

// write proposes, again at each change of leader, and closes the channel upon release.
func (m *toy) write(key, value string) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	data := key + "=" + value
	if m.waiting[data] == nil {
		m.waiting[data] = &toyWrite{done: make(chan struct{})}
	}
	m.node.Propose([]byte(data))
	return m.waiting[data].done
}

func (m *toy) Checkpoint(mark []byte) func() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := toyState{Mark: mark, Values: maps.Clone(m.state.Values)}
	return func() error {
		if m.failWrites.Load() {
			return errors.New("no space left")
		}
		return m.dir.WriteFile(toyFile, toJSON(state))
	}
}

type toySnapshot struct {
	*bytes.Reader
	toy   *toy
	state toyState
}

func (m *toy) snapshotOf(data []byte, err error) (*toySnapshot, error) {
	s := &toySnapshot{Reader: bytes.NewReader(data), toy: m}
	return s, errors.Join(err, json.Unmarshal(data, &s.state))
}

func (m *toy) Snapshot() (Snapshot, error) { return m.snapshotOf(os.ReadFile(m.dir.Path(toyFile))) }

func (m *toy) Receive(stream io.Reader) (Staged, error) {
	staged, err := m.snapshotOf(io.ReadAll(stream))
	if m.beforeStage != nil {
		m.beforeStage()
	}
	return staged, err
}

func (s *toySnapshot) Mark() []byte { return s.state.Mark }
func (s *toySnapshot) Close() error { return nil }
func (s *toySnapshot) Discard()     {}

func (s *toySnapshot) Install() error {
	m := s.toy
	if m.failInstall {
		return errors.New("power lost")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state, m.index = s.state, 0
	m.installs++
	return m.dir.WriteFile(toyFile, toJSON(s.state))
}
