// Package disklog keeps Raft's entries and votes on disk, in etcd's WAL.
//
// A log is a directory named for its cluster and its base, the index that its
// first entry follows. A snapshot starts a new one, so the old log stays whole
// until the snapshot is installed, and the checkpoint says which one counts.
package disklog

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	prefix     = "wal-"
	nameLayout = prefix + "%016x-%016x"
)

// Small segments keep a start quick and the disk's use low.
func init() { wal.SegmentSizeBytes = 4 << 20 }

// A Position is the place in a cluster's log that a checkpoint has reached.
type Position struct{ Cluster, Term, Index uint64 }

// A Log is open for appending. It is not safe for concurrent use.
type Log struct {
	path         string
	wal          *wal.WAL
	watermark    *os.File
	term, commit uint64 // as last saved
	marked       time.Time
}

// Create starts an empty log after a position.
func Create(parent string, after Position, state *raftpb.HardState, logger *slog.Logger) (*Log, error) {
	path := filepath.Join(parent, fmt.Sprintf(nameLayout, after.Cluster, after.Index))
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	w, err := wal.Create(debugLogger(logger), path, []byte(filepath.Base(path)))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(w.Save(state, nil), w.Sync(), syncNames(path)); err != nil {
		w.Close()
		return nil, err
	}
	return newLog(path, w, state)
}

// syncNames makes the first segment's name durable, which the WAL does not.
func syncNames(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open returns the log that follows a position, and what it holds after it.
func Open(parent string, after Position, logger *slog.Logger) (*Log, Contents, error) {
	contents, err := Read(parent, after)
	if err != nil {
		return nil, Contents{}, err
	}
	w, err := openTail(contents, logger)
	if errors.Is(err, io.ErrUnexpectedEOF) && wal.Repair(debugLogger(logger), contents.path) {
		w, err = openTail(contents, logger)
	}
	if err != nil {
		return nil, Contents{}, err
	}
	// What a killed process had only written is about to be taken as durable.
	if err := w.Sync(); err != nil {
		w.Close()
		return nil, Contents{}, err
	}
	log, err := newLog(contents.path, w, contents.State)
	return log, contents, err
}

func openTail(contents Contents, logger *slog.Logger) (*wal.WAL, error) {
	w, err := wal.Open(debugLogger(logger), contents.path, &walpb.Snapshot{Index: new(contents.last)})
	if err != nil {
		return nil, err
	}
	if _, _, _, err := w.ReadAll(); err != nil && !errors.Is(err, wal.ErrSnapshotNotFound) {
		w.Close()
		return nil, err
	}
	return w, nil
}

func newLog(path string, w *wal.WAL, state *raftpb.HardState) (*Log, error) {
	watermark, err := os.OpenFile(filepath.Join(path, watermarkName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		w.Close()
		return nil, err
	}
	return &Log{path: path, wal: w, watermark: watermark, term: state.GetTerm(), commit: state.GetCommit()}, nil
}

// Save makes the entries and the state durable.
func (l *Log) Save(state *raftpb.HardState, entries []*raftpb.Entry) error {
	// The WAL writes the state last, but no entry may outlive a crash without its term.
	if len(entries) > 0 && state.GetTerm() != l.term {
		early := &raftpb.HardState{Term: state.Term, Vote: state.Vote, Commit: new(l.commit)}
		if err := l.wal.Save(early, nil); err != nil {
			return err
		}
	}
	l.term, l.commit = state.GetTerm(), state.GetCommit()
	if err := l.wal.Save(state, entries); err != nil {
		return err
	}
	if len(entries) == 0 { // the WAL only buffers a new commit index
		if err := l.wal.Sync(); err != nil {
			return err
		}
	} else if time.Since(l.marked) < watermarkInterval {
		return nil
	}
	l.marked = time.Now()
	_, err := l.watermark.WriteAt(encodeWatermark(state.GetCommit()), 0)
	return err
}

// Trim deletes the segments that a durable checkpoint at index has made needless.
func (l *Log) Trim(index uint64) error {
	index-- // Read starts one entry early
	if err := l.wal.ReleaseLockTo(index); err != nil {
		return err
	}
	files, err := os.ReadDir(l.path)
	if err != nil {
		return err
	}
	var previous string
	for _, file := range files {
		var sequence, first uint64
		if _, err := fmt.Sscanf(file.Name(), "%016x-%016x.wal", &sequence, &first); err != nil || !strings.HasSuffix(file.Name(), ".wal") {
			continue
		}
		if first >= index {
			break
		}
		if previous != "" {
			if err := os.Remove(previous); err != nil {
				return err
			}
		}
		previous = filepath.Join(l.path, file.Name())
	}
	return nil
}

// RemoveOthers deletes every log beside this one.
func (l *Log) RemoveOthers() error {
	parent := filepath.Dir(l.path)
	names, err := list(parent)
	for _, name := range names {
		if name != filepath.Base(l.path) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, name)))
		}
	}
	return err
}

// Close closes the log's files.
func (l *Log) Close() error { return errors.Join(l.wal.Close(), l.watermark.Close()) }

// Exists reports whether parent holds any log.
func Exists(parent string) bool {
	names, _ := list(parent)
	return len(names) > 0
}

func list(parent string) (names []string, err error) {
	files, err := os.ReadDir(parent)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), prefix) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

func debugLogger(logger *slog.Logger) *zap.Logger {
	sink := slog.NewLogLogger(logger.Handler(), slog.LevelDebug).Writer()
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(sink), zapcore.InfoLevel))
}
