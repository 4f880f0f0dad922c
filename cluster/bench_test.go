package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var benchValue = strings.Repeat("x", 100)

func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct {
		name          string
		peers, writer int
	}{{"alone", 1, 0}, {"leader", 3, 0}, {"follower", 3, 1}} {
		b.Run(c.name, func(b *testing.B) {
			var writer *peer
			if c.peers == 1 {
				writer = newLonePeer(b, "a").start()
			} else {
				writer = found(b, c.peers)[c.writer]
			}
			writer.put("k", "first")
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				<-writer.toy.write("k", benchValue)
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2].Microseconds()), "median-µs")
		})
	}
}

func BenchmarkWriteParallel(b *testing.B) {
	peers := found(b, 3)
	var workers atomic.Int64
	b.SetParallelism(128)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		worker := int(workers.Add(1))
		for key := fmt.Sprint(worker); pb.Next(); {
			<-peers[worker%3].toy.write(key, benchValue)
		}
	})
}

func BenchmarkFresh(b *testing.B) {
	reader := found(b, 3)[1]
	reader.takeLease()
	b.ReportAllocs()
	for b.Loop() {
		if err := reader.Fresh(context.Background()); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkFailover measures from the leader's loss to the next write's answer.
func BenchmarkFailover(b *testing.B) {
	for name, lose := range map[string]func(*peer) (revive func()){
		"killed": func(p *peer) func() { p.stop(ErrClosed); return func() { p.close(); p.start() } },
		"closed": func(p *peer) func() { p.close(); return func() { p.start() } },
		"frozen": (*peer).freeze,
	} {
		b.Run(name, func(b *testing.B) {
			peers := found(b, 3)
			for n := 0; b.Loop(); n++ {
				revive := lose(peers[0])
				peers[1].put("k", fmt.Sprint(n))
				b.StopTimer()
				revive()
				peers = leaderFirst(peers)
				time.Sleep(leasePeriod)
				b.StartTimer()
			}
		})
	}
}

func BenchmarkStartAlone(b *testing.B) {
	for b.Loop() {
		p := newLonePeer(b, "a").start()
		p.put("k", "v")
		p.close()
	}
}
