package clients

import (
	"regexp"
	"strconv"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

func TestKazooSuite(t *testing.T) {
	const modules = "/usr/lib/python3/dist-packages/"
	peertest.Need(t, modules+"kazoo/tests", modules+"pytest", modules+"mock", modules+"objgraph.py")
	c := start(t, peertest.Options{Peers: 3})
	var runs []*peertest.Process
	// Each test works below a path of its own, so they can share a cluster.
	for i, files := range [][]string{
		{"test_client.py"},
		{"test_lock.py", "test_election.py", "test_queue.py", "test_party.py", "test_barrier.py", "test_counter.py"},
		{"test_watchers.py", "test_cache.py", "test_lease.py", "test_partitioner.py"},
	} {
		runs = append(runs, c.Spawn(append([]string{testdata(t, "kazoo-suite"), c.Peers[i].ZKAddr}, files...)...))
	}
	passed := 0
	for _, run := range runs {
		result := run.WaitFor(5 * peertest.Patience)
		if result.Code != 0 {
			t.Fatalf("%s%s", result.Stdout, result.Stderr)
		}
		count, err := strconv.Atoi(regexp.MustCompile(`(\d+) passed`).FindStringSubmatch(result.Stdout)[1])
		z.Must(t, err)
		passed += count
	}
	t.Logf("%d tests passed", passed)
	if passed < 214 { // in kazoo 2.8
		t.Fatalf("only %d tests ran", passed)
	}
}
