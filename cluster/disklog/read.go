package disklog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
)

// ErrDamaged means that the log has lost something that was durable.
var ErrDamaged = errors.New("the log is damaged")

// Contents is what a log holds after some position.
type Contents struct {
	State   *raftpb.HardState
	Entries []*raftpb.Entry

	path string
	last uint64
}

// Read returns what follows a position, without a torn tail. It changes nothing.
func Read(parent string, after Position) (Contents, error) {
	contents, err := read(parent, after)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return contents, err
}

func read(parent string, after Position) (Contents, error) {
	path, base, err := find(parent, after)
	if err != nil {
		return Contents{}, err
	}
	// The WAL notices that a suffix was overwritten only by the entries that it
	// returns, so start one early. That also ties the log to the checkpoint.
	start := after.Index
	if start > base {
		start--
	}
	state, entries, err := readAll(path, start)
	if err != nil {
		return Contents{}, err
	}
	last, reached := start+uint64(len(entries)), max(after.Index, state.GetCommit(), readWatermark(path))
	if last < reached {
		return Contents{}, fmt.Errorf("it ends at entry %d, but had reached %d", last, reached)
	}
	if start < after.Index {
		if entries[0].GetTerm() != after.Term {
			return Contents{}, fmt.Errorf("its entry %d differs from the checkpoint's", after.Index)
		}
		entries = entries[1:]
	}
	if !termsRise(after.Term, entries, state) {
		return Contents{}, errors.New("its terms are out of order")
	}
	state.Commit = new(reached)
	return Contents{State: state, Entries: entries, path: path, last: last}, nil
}

// termsRise catches a state that a flipped record type has turned into an entry.
func termsRise(term uint64, entries []*raftpb.Entry, state *raftpb.HardState) bool {
	for _, entry := range entries {
		if entry.GetTerm() < term {
			return false
		}
		term = entry.GetTerm()
	}
	return term <= state.GetTerm()
}

// find returns the newest log that begins at or before a position.
func find(parent string, after Position) (path string, base uint64, err error) {
	names, err := list(parent)
	if err != nil {
		return "", 0, err
	}
	for _, name := range names {
		var cluster, index uint64
		_, _ = fmt.Sscanf(name, nameLayout, &cluster, &index)
		if name == fmt.Sprintf(nameLayout, after.Cluster, index) && index <= after.Index {
			path, base = filepath.Join(parent, name), index
		}
	}
	if path == "" {
		return "", 0, fmt.Errorf("nothing follows the checkpoint at entry %d: one or the other is missing", after.Index)
	}
	return path, base, nil
}

func readAll(path string, start uint64) (state *raftpb.HardState, entries []*raftpb.Entry, err error) {
	w, err := wal.OpenForRead(nil, path, &walpb.Snapshot{Index: new(start)})
	if err != nil {
		return nil, nil, err
	}
	defer w.Close()
	defer func() {
		// A record's type is outside its checksum, and the WAL panics on a wrong one.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	_, state, entries, err = w.ReadAll()
	if errors.Is(err, wal.ErrSnapshotNotFound) { // checkpoints are not recorded in the WAL
		err = nil
	}
	return state, entries, err
}

// The watermark is a commit index that the log is known to have held durably.
// Without it a flipped length or a missing last segment would pass for a torn
// tail. It is never synced: an old or absent one only checks less.
const (
	watermarkName     = "reached"
	watermarkInterval = 10 * time.Millisecond
)

func encodeWatermark(index uint64) []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 16), index)
	return binary.BigEndian.AppendUint64(data, ^index)
}

func readWatermark(path string) uint64 {
	data, _ := os.ReadFile(filepath.Join(path, watermarkName))
	if len(data) != 16 || binary.BigEndian.Uint64(data) != ^binary.BigEndian.Uint64(data[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(data)
}
