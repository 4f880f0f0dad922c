package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
)

func TestTwentyFivePeersHeal(t *testing.T) {
	peertest.Long(t)
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	for len(c.Peers) < 25 {
		c.Add()
	}
	for round := range 3 {
		began := time.Now()
		if round > 0 {
			c.Leader().Kill()
		}
		peertest.Eventually(t, func() error {
			if status := c.Leader().Status(); liveVoters(status) != 5 || time.Since(began) < 2*time.Second {
				return fmt.Errorf("the voters are not five: %+v", status.Members)
			}
			return nil
		})
		t.Logf("%d peers, five live voters after %v", len(c.Live()), time.Since(began).Round(time.Second))
		live := c.Live()
		c.Sh(`echo "$2" > "$1"`, live[len(live)-1].Path("round"), fmt.Sprint(round))
		for _, p := range live {
			if got := c.Sh(`cat "$1"`, p.Path("round")); got != fmt.Sprint(round) {
				t.Errorf("%s has %q in round %d", p.Name, got, round)
			}
		}
		c.Converge()
	}
}

// usage is what a peer holds of each resource.
func usage(t *testing.T, p *peer) map[string]int64 {
	var size, resident, blocks int64
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
	must(t, err)
	_, err = fmt.Sscan(string(statm), &size, &resident)
	must(t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	must(t, err)
	must(t, filepath.Walk(p.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // else it has just been removed
			blocks += info.Sys().(*syscall.Stat_t).Blocks
		}
		return nil
	}))
	return map[string]int64{
		"MiB of memory": resident * int64(os.Getpagesize()) >> 20, "MiB of disk": blocks >> 11, "descriptors": int64(len(descriptors)),
	}
}

func TestMillionWritesLeaveResourcesFlat(t *testing.T) {
	peertest.Long(t)
	const rounds, onWire, onMount = 40, 24_800, 200
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true, ZK: true, Configure: func(i int, p *peer) {
		if i > 0 { // one mount is enough, and each costs time
			p.Mount = ""
		}
	}})
	c.Sh(`umask 0; for i in {0..99}; do : > $M0/$i; done`)
	value, peaks := make([]byte, 100), [2]map[string]int64{{}, {}}
	for round := range rounds {
		conn := dial(t, c.Peers[round%3])
		inParallel(t, 128, onWire/4, func(i int) error {
			path := fmt.Sprint("/", i%100)
			_, _, _, watchErr := conn.GetW(path)
			_, firstErr := conn.Set(path, value, -1)
			_, secondErr := conn.Set(path, value, -1)
			made, err := conn.Create("/lock-", value, zk.FlagEphemeralSequential, openACL)
			return errors.Join(watchErr, firstErr, secondErr, err, conn.Delete(made, -1))
		})
		conn.Close()
		c.Sh(`for ((i = 0; i < $2; i += 4)); do
			echo $i > $1/$((i % 100)); read < $1/$((i % 100)); echo $i >> $1/$((i % 100))
			echo $i > $1/held@ephemeral; echo $i > $1/held; rm $1/held; done`, c.Peers[0].Mount, fmt.Sprint(onMount))
		for _, p := range c.Peers {
			for resource, used := range usage(t, p) {
				half := peaks[2*round/rounds]
				half[resource] = max(half[resource], used)
			}
		}
	}
	c.Converge()
	for resource, first := range peaks[0] {
		second := peaks[1][resource]
		t.Logf("%s: at most %d in the first half, %d in the second", resource, first, second)
		// The slack is one segment of the log, and the phase of the collector.
		if second > first+first/8+4 {
			violation(t, "flat resources", "%s grew from %d to %d", resource, first, second)
		}
	}
}

func TestJoinAtAMillionNodes(t *testing.T) {
	peertest.Long(t)
	c := peertest.Start(t, peertest.Options{Peers: 3, ZK: true})
	conn, value := dial(t, c.Leader()), make([]byte, 100)
	inParallel(t, 2, 1000, func(dir int) error {
		ops := []any{&zk.CreateRequest{Path: fmt.Sprint("/", dir), Acl: openACL}}
		for i := range 999 {
			ops = append(ops, &zk.CreateRequest{Path: fmt.Sprint("/", dir, "/", i), Data: value, Acl: openACL})
		}
		_, err := conn.Multi(ops...)
		return err
	})
	c.Converge()
	writer, began := writeSteadily(t, c.Leader()), time.Now()
	joiner := c.NewPeer()
	joiner.Start()

	// Freezing the joiner shows, at any speed, that writes do not wait for the snapshot.
	peertest.Eventually(t, func() error {
		if staged, _ := filepath.Glob(joiner.DataDir + "/tree.db.*"); len(staged) == 0 {
			return errors.New("no snapshot is arriving")
		}
		return nil
	})
	joiner.Freeze()
	writer.awaitWrites(t, 100)
	joiner.Thaw()
	peertest.Eventually(t, func() error {
		if status := joiner.Status(); !status.Ready {
			return fmt.Errorf("the joiner has %d nodes", status.Nodes)
		}
		return nil
	})
	writer.stop()
	t.Logf("joined in %v, beside %d writes of which the slowest took %v; the joiner uses %v",
		time.Since(began).Round(100*time.Millisecond), writer.writes.Load(), writer.longestPause.Round(time.Millisecond), usage(t, joiner))
	c.Converge()
	if nodes := joiner.Status().Nodes; nodes < 1_000_000 {
		t.Errorf("the joiner has %d nodes", nodes)
	}
}
