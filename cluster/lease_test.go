package cluster

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func (p *peer) takeLease() {
	p.t.Helper()
	eventually(p.t, "a lease is granted", func() bool { return p.Lease() > 0 })
}

// A holder that does not settle must keep a write waiting for as long as it may serve reads.
func TestWriteOutlastsUnsettledLease(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		holder, writer int
		upset          func(peers []*peer)
	}{
		"follower holds": {1, 2, func([]*peer) {}},
		"leader holds":   {0, 1, func([]*peer) {}},
		"leader writes":  {1, 0, func([]*peer) {}},
		"leader killed":  {1, 2, func(peers []*peer) { peers[0].kill() }},
		"holder deposed": {0, 1, func(peers []*peer) { peers[0].handOver() }},
		"holder removed": {1, 2, func(peers []*peer) {
			peers[1].freeze()
			must(peers[0].t, peers[0].Remove(within(peers[0].t, patient), peers[1].Name()))
			peers[0].handOver()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peers := found(t, 3)
			holder := peers[c.holder]
			peers[c.writer].put("k", "old")
			time.Sleep(leasePeriod) // until the leader assumes no lease any more
			var promised time.Time
			eventually(t, "a lease is granted", func() bool {
				now := time.Now()
				promised = now.Add(holder.Lease())
				return promised.After(now)
			})
			holder.toy.unsettling.Store(true)
			c.upset(peers)
			peers[c.writer].put("k", "new")
			if early := time.Until(promised); early > 0 {
				t.Fatalf("the write returned %v before the lease ended", early)
			}
		})
	}
}

func TestLeaseNeedsItsIndexSettled(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	holder := peers[1]
	holder.toy.unsettling.Store(true)
	peers[0].put("k", "v")
	for range 20 {
		must(t, holder.Fresh(within(t, patient)))
		if holder.Lease() > 0 {
			t.Fatal("the lease is usable before its index is settled")
		}
	}
	holder.toy.unsettling.Store(false)
	holder.Settle(holder.Status().Applied)
	holder.takeLease()
}

func TestLeaseLapsesWhenReadsStop(t *testing.T) {
	t.Parallel()
	holder := found(t, 3)[1]
	holder.takeLease()
	eventually(t, "the lease lapses", func() bool {
		g := holder.lease.usable.Load()
		return g == nil || g.age() > 2*leasePeriod
	})
	if left := holder.Lease(); left != 0 {
		t.Fatalf("%v left of a lapsed lease", left)
	}
}

func TestLeaseReturnsAfterOneSlowAnswer(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	time.AfterFunc(leasePeriod, peers[0].freeze())
	must(t, peers[1].Barrier(within(t, patient)))
	peers[1].takeLease()
}

func TestNoStaleReadThroughFaults(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	var acknowledged, reads atomic.Int64
	ctx, cancel := context.WithCancel(context.Background())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	for _, p := range peers {
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				floor := acknowledged.Load()
				if p.Fresh(ctx) != nil {
					return
				}
				if reads.Add(1); floor > 0 && p.toy.get(strconv.FormatInt(floor, 10)) == "" {
					t.Errorf("%s misses write %d", p.Name(), floor)
					return
				}
			}
		})
	}
	for round := range 4 {
		peers = leaderFirst(peers)
		victim := round % 2
		peers[victim].takeLease()
		thaw := peers[victim].freeze()
		for i := range 60 {
			if i == 30 {
				thaw()
			}
			peers[2].put(fmt.Sprint(acknowledged.Load()+1), "written")
			acknowledged.Add(1)
		}
	}
	if reads.Load() == 0 {
		t.Fatal("nothing was read")
	}
}
