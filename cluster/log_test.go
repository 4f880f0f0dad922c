package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestLonePeerSurvivesRestarts(t *testing.T) {
	t.Parallel()
	p := newLonePeer(t, "").start()
	if _, self := p.Leader(); !self {
		t.Fatal("a lone peer does not lead when Start returns")
	}
	id, name := p.ID(), p.Name()
	for round := range uint64(4) {
		if p.ID() != id || p.Name() != name || p.Incarnation() != round+1 {
			t.Fatalf("run %d is %x %q %d, the first was %x %q", round, p.ID(), p.Name(), p.Incarnation(), id, name)
		}
		p.put("k", fmt.Sprint(round))
		if round%2 == 1 {
			must(t, p.Checkpoint(within(t, patient)))
		}
		p.kill()
		if got := p.start().toy.get("k"); got != fmt.Sprint(round) {
			t.Fatalf("after restart %d the value is %q", round, got)
		}
	}
}

func TestWritesReachEveryPeerInOrder(t *testing.T) {
	peers := found(t, 3)
	for i, writer := range peers {
		for n := range 1000 {
			writer.Propose(fmt.Append(nil, "k=", n))
		}
		writer.put("last", fmt.Sprint(i))
		for _, reader := range peers {
			reader.expect("k", "999")
		}
	}
}

func TestLargestProposal(t *testing.T) {
	peers := newFounders(t, 2)
	for _, p := range peers {
		p.prepare = func(p *peer) { p.checkpoints.every = 4 * MaxProposal }
	}
	peers = startAll(peers)
	large := strings.Repeat("x", MaxProposal-len("k="))
	peers[1].put("k", large)
	peers[0].expect("k", large)
}

func TestLeaderLost(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*peer) (revive func()){
		"killed": func(p *peer) func() { p.kill(); return func() { p.start() } },
		"closed": func(p *peer) func() { p.close(); return func() { p.start() } },
		"frozen": (*peer).freeze,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peers := found(t, 3)
			peers[1].put("before", "1")
			revive := lose(peers[0])
			peers[1].put("after", "2")
			peers[2].expect("before", "1")
			revive()
			peers[0].expect("after", "2")
		})
	}
}

func TestLeaderHandsOverAtClose(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	peers[1].put("k", "v")
	peers[0].close()
	if leader := peers[0].Status().Leader; leader == "" || leader == peers[0].Name() {
		t.Fatalf("the leader was %q when it stopped", leader)
	}
}

func TestNoQuorum(t *testing.T) {
	t.Parallel()
	peers := found(t, 5)
	peers[1].put("k", "v")
	must(t, peers[1].Fresh(within(t, patient)))
	for _, p := range peers[2:] {
		p.kill()
	}
	for _, p := range peers[:2] {
		eventually(t, "the quorum is missed", func() bool { known, _ := p.Leader(); return !known })
		if p.Lease() != 0 {
			t.Error("a lease is in use without a quorum")
		}
		wantError(t, p.Fresh(within(t, 200*time.Millisecond)), "deadline")
	}
	peers[1].close()
	if got := peers[1].start().toy.get("k"); got != "v" {
		t.Fatalf("a restart without a quorum shows %q", got)
	}
	peers[2].start()
	peers[1].put("k", "w")
}

func TestDistantPeers(t *testing.T) {
	t.Parallel()
	peers := newFounders(t, 3)
	for _, p := range peers {
		(&wire{delay: 70 * time.Millisecond}).lead(p)
	}
	for _, p := range peers {
		p.list(peers...)
	}
	peers = startAll(peers)
	term := peers[0].Status().Term
	for round := range 3 {
		peers[1].put("k", fmt.Sprint(round))
		must(t, peers[2].Fresh(within(t, patient)))
		if got := peers[2].toy.get("k"); got != fmt.Sprint(round) {
			t.Fatalf("read %q in round %d", got, round)
		}
	}
	if now := peers[0].Status().Term; now != term {
		t.Errorf("the term went from %d to %d", term, now)
	}
	peers[0].kill()
	peers[1].put("k", "last")
}
