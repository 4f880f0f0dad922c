package disklog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
)

var (
	quiet  = slog.New(slog.DiscardHandler)
	origin = Position{Cluster: 7, Term: 1, Index: 1}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func state(term, commit uint64) *raftpb.HardState {
	return &raftpb.HardState{Term: new(term), Commit: new(commit)}
}

func entries(term, first, last uint64, size int) (list []*raftpb.Entry) {
	for index := first; index <= last; index++ {
		list = append(list, &raftpb.Entry{Term: new(term), Index: new(index), Data: bytes.Repeat([]byte{byte(index)}, size)})
	}
	return list
}

func create(t *testing.T) (string, *Log) {
	parent := t.TempDir()
	log, err := Create(parent, origin, state(1, 1), quiet)
	must(t, err)
	return parent, log
}

func segments(log *Log) []string {
	paths, _ := filepath.Glob(filepath.Join(log.path, "*.wal"))
	return paths
}

func TestTornTailIsDropped(t *testing.T) {
	parent, log := create(t)
	must(t, log.Save(state(1, 1), entries(1, 2, 3, 10)))
	must(t, log.Save(state(1, 3), entries(1, 4, 4, 8<<10)))
	must(t, log.Close())
	must(t, os.Truncate(segments(log)[0], 4096))
	for _, want := range []int{2, 3} {
		log, contents, err := Open(parent, origin, quiet)
		must(t, err)
		if len(contents.Entries) != want {
			t.Fatalf("%d entries, want %d", len(contents.Entries), want)
		}
		must(t, log.Save(state(1, 3), entries(1, 4, 4, 10)))
		must(t, log.Close())
	}
}

func TestNoFlippedBitLosesACommittedEntry(t *testing.T) {
	parent, log := create(t)
	want := entries(1, 2, 4, 5)
	must(t, log.Save(state(1, 1), want))
	must(t, log.Save(state(1, 4), nil))
	must(t, log.Close())
	path := segments(log)[0]
	whole, err := os.ReadFile(path)
	must(t, err)
	used := len(bytes.TrimRight(whole, "\x00"))
	for bit := range used * 8 {
		flipped := bytes.Clone(whole[:used+1024])
		flipped[bit/8] ^= 1 << (bit % 8)
		must(t, os.WriteFile(path, flipped, 0o600))
		contents, err := Read(parent, origin)
		if errors.Is(err, ErrDamaged) {
			continue
		}
		if err != nil || fmt.Sprint(contents.Entries) != fmt.Sprint(want) {
			t.Fatalf("bit %d: %v, %v", bit, contents.Entries, err)
		}
	}
}

func TestMissingLastSegment(t *testing.T) {
	parent, log := create(t)
	must(t, log.Save(state(1, 1), entries(1, 2, 6, 1<<20)))
	must(t, log.Save(state(1, 6), entries(1, 7, 7, 1)))
	must(t, log.Save(state(1, 7), nil))
	must(t, log.Close())
	must(t, os.Remove(segments(log)[1]))
	if _, _, err := Open(parent, origin, quiet); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}

func TestOverwrittenSuffixStaysGone(t *testing.T) {
	parent, log := create(t)
	must(t, log.Save(state(1, 1), entries(1, 2, 9, 1)))
	must(t, log.Save(state(2, 4), entries(2, 3, 4, 1)))
	must(t, log.Close())
	contents, err := Read(parent, Position{Cluster: origin.Cluster, Term: 2, Index: 4})
	if err != nil || len(contents.Entries) != 0 {
		t.Fatalf("got %v, %v", contents.Entries, err)
	}
}
