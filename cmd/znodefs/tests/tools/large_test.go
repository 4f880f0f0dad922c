package tools

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
)

// TestLargeDirectory checks the results; znodefs-bench wide has the times.
func TestLargeDirectory(t *testing.T) {
	t.Parallel()
	children := peertest.Scale(5000)
	if os.Getenv("ZNODEFS_LONG") == "1" {
		children = 100_000
	}
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true, ZK: true})
	c.Sh(`mkdir -m 777 $M0/big`)
	conn, _, err := zk.Connect([]string{c.Peers[0].ZKAddr}, 30*time.Second, zk.WithLogInfo(false))
	must(t, err)
	defer conn.Close()
	var creators sync.WaitGroup
	for first := range 50 {
		creators.Go(func() {
			for i := first; i < children; i += 50 {
				if _, err := conn.Create(fmt.Sprintf("/big/child-%06d", i), []byte("data"), 0, zk.WorldACL(zk.PermAll)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	creators.Wait()
	result := c.Script(`ls $M1/big | uniq | wc -l; ls -l $M1/big | grep -c '^-.* 4 .*child-'; rm -r $M1/big; ls $M2 | wc -l`).WaitFor(10 * time.Minute)
	peertest.SameLines(t, result.Stderr, strings.Fields(result.Stdout), []string{fmt.Sprint(children), fmt.Sprint(children), "0"})
}
