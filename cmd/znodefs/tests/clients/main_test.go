// Package clients runs ZooKeeper's clients, and ZooKeeper itself, beside real peers.
package clients

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

const (
	jars = "/usr/share/java/"
	// quickJVM suits a program that runs for seconds on a busy machine.
	quickJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx256m"
)

// TestMain lets the tests, which mostly wait, run side by side.
func TestMain(m *testing.M) {
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=6")
	os.Exit(m.Run())
}

func start(t *testing.T, options peertest.Options) *peertest.Cluster {
	t.Parallel()
	options.ZK = true
	c := peertest.Start(t, options)
	for _, p := range c.Peers {
		z.Eventually(t, p.Name+" to serve", func() bool { return z.Word(t, p.ZKAddr, "isro") == "rw" })
	}
	return c
}

// startZooKeeper returns the address of a real ZooKeeper, with TTL nodes and sasl ACLs on.
func startZooKeeper(t *testing.T) string {
	peertest.Need(t, "java", jars+"zookeeper.jar", jars+"slf4j-simple.jar")
	ensemble, dir := filepath.Join(peertest.Root(t), "cmd/znodefs-bench/zk-ensemble"), peertest.TempDir(t)
	var port string
	peertest.Eventually(t, func() error {
		port = strconv.Itoa(20_000 + rand.IntN(10_000)) // below those that the kernel hands out
		probe, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return probe.Close()
	})
	cmd := peertest.Command(t, ensemble, "start", dir, "1", port)
	cmd.Env = append(cmd.Env, "JVMFLAGS="+quickJVM+" -Dzookeeper.extendedTypesEnabled=true"+
		" -Dzookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider")
	return peertest.Spawn(t, cmd).Output() // the server is in its process group
}

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	z.Must(t, err)
	return path
}

func contains(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}

func seed(t *testing.T) uint64 {
	seed := uint64(1)
	if text := os.Getenv("ZNODEFS_SEED"); text != "" {
		_, err := fmt.Sscan(text, &seed)
		z.Must(t, err)
	}
	t.Logf("ZNODEFS_SEED=%d", seed)
	return seed
}
