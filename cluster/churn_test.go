package cluster

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

// No acknowledged write is lost while peers crash, restart and lose their disks, with the log cut short throughout.
func TestChurn(t *testing.T) {
	t.Parallel()
	rounds := 10
	if os.Getenv("ZNODEFS_LONG") != "" {
		rounds = 200
	}
	seed := uint64(time.Now().UnixNano())
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	peers := foundCompacting(t)
	written := 0
	write := func(p *peer) {
		for range random.IntN(20) {
			p.Propose(fmt.Append(nil, "filler=", strings.Repeat("x", random.IntN(4<<10))))
			p.put(fmt.Sprint(written), "written")
			written++
		}
	}
	for range rounds {
		random.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
		victim := peers[0]
		for range 20 { // in flight when the fault comes
			victim.Propose([]byte("unacknowledged=" + strings.Repeat("y", 1<<10)))
		}
		time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
		switch random.IntN(4) {
		case 0:
			for _, p := range peers {
				p.kill()
			}
			peers[1].start()
			peers[2].start()
		case 1:
			victim.close()
		case 2:
			victim.kill()
		case 3:
			victim.kill()
			must(t, os.RemoveAll(victim.path))
		}
		write(peers[1])
		write(victim.start())
		for _, p := range peers {
			eventually(t, "all three vote", func() bool {
				v := p.view.Load()
				return len(v.Members) == 3 && len(v.Outgoing) == 0 && v.votes(victim.ID())
			})
		}
	}
	for _, p := range peers {
		must(t, p.Barrier(within(t, patient)))
		for key := range written {
			if p.toy.get(fmt.Sprint(key)) == "" {
				t.Fatalf("%s has lost write %d of %d", p.Name(), key, written)
			}
		}
	}
}
