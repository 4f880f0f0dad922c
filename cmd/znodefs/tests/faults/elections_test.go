package faults

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

func TestNoElectionOnBusyCores(t *testing.T) {
	peertest.Long(t)
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	for range 2 * runtime.NumCPU() {
		c.Script(`while :; do :; done`)
	}
	expectOneLeader(t, c)
}

func TestNoElectionFarApart(t *testing.T) {
	peertest.Long(t)
	const delay = 50 * time.Millisecond
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true, Configure: newNetwork(t, delay).attach})
	began := time.Now()
	if c.Sh(`: > $M0/probe`); time.Since(began) < 2*delay {
		t.Fatal("a write took less than a round trip: the network is not slow")
	}
	expectOneLeader(t, c)
}

// expectOneLeader wants one epoch through idleness, small writes and the largest.
func expectOneLeader(t *testing.T, c *peertest.Cluster) {
	epoch := func() int64 { c.Sh(`: > $M0/probe`); return c.Peers[0].Status().Zxid >> 32 }
	first := epoch()
	time.Sleep(10 * time.Second)
	var writers []*peertest.Process
	for i, p := range c.Peers {
		writers = append(writers, c.Script(`for ((n = 0; SECONDS < 30; n++)); do head -c $2 /dev/zero > $1; cat $1 > /dev/null; done; echo $n`,
			p.Path(p.Name), fmt.Sprint([]int{100, 10 << 10, 1 << 20}[i])))
	}
	for i, w := range writers {
		t.Logf("%s made %s writes", c.Peers[i].Name, w.Output())
	}
	if last := epoch(); last != first {
		violation(t, "no needless election", "the epoch went from %d to %d", first, last)
	}
}
