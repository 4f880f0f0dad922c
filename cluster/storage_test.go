package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"znodefs/cluster/datadir"
)

func checkpointOften(p *peer) { p.checkpoints.every = 16 << 10 }

func foundCompacting(t *testing.T) []*peer {
	peers := newFounders(t, 3)
	for _, p := range peers {
		p.prepare = checkpointOften
	}
	return startAll(peers)
}

// outrun writes until this peer's memory no longer reaches back to the present.
func (p *peer) outrun() {
	p.t.Helper()
	present, n := p.Status().Applied, 0
	eventually(p.t, "the log is compacted", func() bool {
		n++
		p.put("filler", fmt.Sprint(n, strings.Repeat("x", 4<<10)))
		first, _ := p.memory.FirstIndex()
		return first > present+1
	})
}

func TestLaggingPeerTakesSnapshot(t *testing.T) {
	t.Parallel()
	peers := foundCompacting(t)
	late := peers[2]
	late.put("early", "1")
	late.kill()
	peers[0].put("missed", "2")
	peers[0].outrun()
	peers[1].outrun()

	late.prepare = func(p *peer) { p.toy.failInstall = true }
	late.start().awaitStop("power lost")
	late.kill()
	late.prepare = nil
	late.start().expect("missed", "2")
	late.put("later", "3")
	late.kill()
	late.start().expect("later", "3")
	late.expect("early", "1")
	if logs, _ := filepath.Glob(late.dir.Path("wal-*")); len(logs) != 1 {
		t.Errorf("the logs are %q", logs)
	}
}

func TestJoinerDoesNotChaseCompaction(t *testing.T) {
	t.Parallel()
	peers := foundCompacting(t)
	arrived, proceed := make(chan struct{}, 100), make(chan struct{})
	joiner := newPeer(t, "joiner", peers...)
	joiner.prepare = func(p *peer) { p.toy.beforeStage = func() { arrived <- struct{}{}; <-proceed } }
	joiner.start()
	<-arrived
	for n := range 100 {
		peers[0].put("k", fmt.Sprint(strings.Repeat("x", 4<<10), n))
	}
	must(t, peers[0].Checkpoint(within(t, patient)))
	peers[0].put("k", "last")
	close(proceed)
	joiner.expect("k", "last")
	peers[0].outrun()
	if joiner.kill(); joiner.toy.installs != 1 {
		t.Errorf("it took %d snapshots", joiner.toy.installs)
	}
}

func TestDiskStaysFlat(t *testing.T) {
	p := newLonePeer(t, "p").start()
	value := strings.Repeat("x", 256<<10)
	for n := range 64 {
		p.put("k", fmt.Sprint(value, n))
	}
	must(t, p.Checkpoint(within(t, patient)))
	p.put("k", "last")
	if segments, _ := filepath.Glob(p.dir.Path("wal-*/*.wal")); len(segments) > 2 {
		t.Errorf("%d segments are left of 16 MB", len(segments))
	}
	p.kill()
	p.start().expect("k", "last")
}

func TestFailedCheckpointStopsThePeer(t *testing.T) {
	t.Parallel()
	p := newLonePeer(t, "p").start()
	p.put("k", "v")
	p.toy.failWrites.Store(true)
	wantError(t, p.Checkpoint(within(t, patient)), "no space left")
	p.awaitStop("free some space")
	p.kill()
	p.start().expect("k", "v")
}

func TestMissingPieceIsDamage(t *testing.T) {
	for _, pattern := range []string{"identity", "wal-*", "wal-*/*.wal", toyFile} {
		p := newLonePeer(t, "p").start()
		for n := range 72 { // past the first segment
			p.put("k", fmt.Sprint(strings.Repeat("x", 64<<10), n))
		}
		must(t, p.Checkpoint(within(t, patient)))
		p.close()
		paths, _ := filepath.Glob(filepath.Join(p.path, pattern))
		must(t, os.RemoveAll(paths[0]))
		wantError(t, p.tryStart(), "is damaged")
	}
}

func TestOldCopyOfDataDirectory(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	p, old := peers[1], t.TempDir()
	t.Cleanup(p.kill)
	p.close()
	must(t, os.CopyFS(old, os.DirFS(p.path)))
	p.start().put("k", "v")
	p.put("k", "w")
	p.close()
	p.path = old
	p.start().awaitStop("old copy")
}

func TestRecover(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	survivor, oldID := peers[0], peers[0].ID()
	survivor.put("checkpointed", "1")
	must(t, survivor.Checkpoint(within(t, patient)))
	survivor.put("logged", "2")
	for _, p := range peers {
		p.kill()
	}
	for range 2 { // as after an interruption
		dir, err := datadir.Open(survivor.path)
		must(t, err)
		machine, err := loadToy(dir)
		must(t, err)
		must(t, Replay(dir, machine, machine.state.Mark))
		must(t, Refound(dir, machine))
		dir.Close()
	}
	peers[1].start()
	peers[2].start().put("old cluster", "3")
	survivor.start().put("new cluster", "4")
	joiner := newPeer(t, "joiner", survivor).start()
	for key, want := range map[string]string{"checkpointed": "1", "logged": "2", "old cluster": "", "new cluster": "4"} {
		joiner.expect(key, want)
	}
	joiner.awaitMembers(1, 1)
	if survivor.ID() == oldID {
		t.Error("the survivor kept its id")
	}
}
