package cluster

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
)

func TestLonePeerGrows(t *testing.T) {
	t.Parallel()
	first := newLonePeer(t, "first").start()
	first.put("k", "v")
	first.close()
	first.config.Listen = newAddress()
	last := first.start()
	for i, voters := range []int{1, 3, 3, 5, 5} {
		last = newPeer(t, fmt.Sprint("peer", i), last).start()
		last.expect("k", "v")
		last.awaitMembers(voters, i+2-voters)
	}
	eventually(t, "all are alive and level", func() bool {
		return !slices.ContainsFunc(last.Status().Members, func(m Member) bool { return !m.Alive || m.Lag > 0 || m.Address == "" })
	})
}

func TestFounderMayDieOnceStatusShowsThreeVoters(t *testing.T) {
	t.Parallel()
	for asked, name := range []string{"founder", "second", "third"} {
		t.Run(name, func(t *testing.T) {
			founder := newLonePeer(t, "founder").start()
			founder.put("k", "v")
			founder.close()
			founder.config.Listen = newAddress()
			peers := []*peer{founder.start(), newPeer(t, "second", founder).start(), newPeer(t, "third", founder).start()}
			// The change takes a millisecond or two, so this does not sleep.
			for ctx := within(t, patient); ; runtime.Gosched() {
				must(t, ctx.Err())
				members := peers[asked].Status().Members
				if len(members) == 3 && !slices.ContainsFunc(members, func(m Member) bool { return m.Role == RoleObserver }) {
					break
				}
			}
			founder.kill()
			peers[1].expect("k", "v")
		})
	}
}

func TestTwentyFivePeers(t *testing.T) {
	peers := found(t, 3)
	for i := range 22 {
		peers = append(peers, newPeer(t, fmt.Sprint("peer", i), peers[:3]...).start())
	}
	peers[24].put("k", "v")
	for _, p := range peers {
		p.expect("k", "v")
		p.awaitMembers(5, 20)
	}
}

func TestDeadVoterIsReplaced(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	watcher := newPeer(t, "a-watcher", peers...)
	watcher.config.Observer = true
	watcher.start().put("k", "v")
	spare := newPeer(t, "spare", peers...).start()
	spare.awaitMembers(3, 2)
	peers[0].kill()
	eventually(t, "the spare votes", func() bool { return spare.Status().Role != RoleObserver })
	spare.awaitMembers(3, 2)
	if dead := spare.view.Load(); dead.votes(peers[0].ID()) || dead.votes(watcher.ID()) {
		t.Fatalf("the voters are wrong: %+v", spare.Status())
	}
	peers[1].kill()
	watcher.put("k", "w")
	peers[0].start().expect("k", "w")
}

func TestReturnWithEmptyDisk(t *testing.T) {
	t.Parallel()
	for name, alter := range map[string]func(*Config){
		"unchanged":   func(*Config) {},
		"new name":    func(c *Config) { c.Name = "" },
		"new address": func(c *Config) { c.Listen = newAddress() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peers := found(t, 3)
			lost, oldID := peers[0], peers[0].ID()
			lost.put("k", "v")
			lost.kill()
			lost.path = t.TempDir()
			t.Cleanup(lost.kill)
			alter(&lost.config)
			lost.start().expect("k", "v")
			lost.awaitMembers(3, 0)
			if v := lost.view.Load(); !v.votes(lost.ID()) || v.has(oldID) {
				t.Fatalf("it has not taken its old place: %+v", lost.Status())
			}
		})
	}
}

func TestAllReturnAtNewAddresses(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	peers[0].put("k", "v")
	for _, p := range peers {
		p.kill()
		p.config.Listen = newAddress()
	}
	for _, p := range peers {
		p.list(peers...)
	}
	for _, p := range startAll(peers) {
		p.expect("k", "v")
		eventually(t, "the roster has the new address", func() bool {
			m, _ := peers[0].view.Load().member(p.ID())
			return m.Address == p.config.Listen
		})
	}
}

func TestVoterTurnsObserver(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	peers[1].close()
	peers[1].config.Observer = true
	peers[1].start().awaitMembers(2, 1)
}

func TestRemove(t *testing.T) {
	t.Parallel()
	peers := found(t, 5)
	ctx := within(t, patient)
	wantError(t, peers[1].Remove(ctx, "nobody"), "no member is named")

	must(t, peers[1].Remove(ctx, peers[0].Name()))
	peers[0].awaitStop("removed from the cluster")
	peers = leaderFirst(peers[1:])
	must(t, peers[3].Remove(ctx, peers[3].Name()))
	peers[3].awaitStop("removed from the cluster")

	peers[2].kill()
	eventually(t, "the dead voter is noticed", func() bool {
		return slices.ContainsFunc(peers[0].Status().Members, func(m Member) bool { return m.ID == peers[2].ID() && !m.Alive })
	})
	wantError(t, peers[0].Remove(ctx, peers[1].Name()), "too few voters")
	must(t, peers[1].Remove(ctx, peers[2].Name()))
	if err := peers[2].tryStart(); err == nil {
		peers[2].awaitStop("removed from the cluster")
	} else {
		wantError(t, err, "removed from the cluster")
	}

	must(t, peers[0].Remove(ctx, peers[0].Name()))
	peers[1].put("k", "v")
	wantError(t, peers[1].Remove(ctx, peers[1].Name()), "only member")
}

func TestRemoveOnlyVoter(t *testing.T) {
	t.Parallel()
	peers := found(t, 2)
	peers[1].awaitMembers(1, 1)
	must(t, peers[1].Remove(within(t, patient), peers[0].Name()))
	peers[1].put("k", "v")
	peers[1].awaitMembers(1, 0)
}
