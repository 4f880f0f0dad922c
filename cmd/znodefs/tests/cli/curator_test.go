package cli

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/lock"
	"znodefs/cmd/znodefs/peertest"
)

func TestLockAndCuratorExcludeEachOther(t *testing.T) {
	c := start(t, peertest.Options{Mount: true, ZK: true})
	p := c.Peers[0]
	var jars []string
	for _, name := range []string{"curator-recipes", "curator-framework", "curator-client", "zookeeper", "zookeeper-jute", "guava", "slf4j-api", "slf4j-nop"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	peertest.Need(t, append(jars, "java", "javac")...)
	c.Sh(`mkdir -p -m 777 $M0/locks/job`)
	cmd := c.Command("java", "-XX:TieredStopAtLevel=1", "-cp", strings.Join(jars, ":"), peertest.Root(t)+"/cmd/znodefs/tests/cli/testdata/Locker.java", p.ZKAddr, "/locks/job")
	requests, err := cmd.StdinPipe()
	check(t, err)
	curator, asked := peertest.Spawn(t, cmd), 0
	ask := func(verb, kind string) bool {
		fmt.Fprintln(requests, verb, kind)
		asked++
		peertest.Eventually(t, func() error {
			if strings.Count(curator.Stdout(), "\n") < asked {
				return fmt.Errorf("no answer from Curator: %s", curator.Stderr())
			}
			return nil
		})
		return strings.HasSuffix(curator.Stdout(), "true\n")
	}

	for _, theirs := range []string{"mutex", "read", "write"} {
		for _, ours := range []string{"--shared=false", "--shared"} {
			compatible := theirs == "read" && ours == "--shared"
			equal(t, ask("try", theirs), true)
			if result := lockOn(c, p, "true", "--timeout", "0", ours).Wait(); compatible {
				succeeded(t, result)
			} else {
				refused(t, result, lock.StatusBusy, "busy")
			}
			ask("release", theirs)

			h := hold(t, c, p, untilReleased, ours)
			equal(t, ask("try", theirs), compatible)
			if compatible {
				ask("release", theirs)
			}
			h.Signal(syscall.SIGTERM)
			h.Wait()
		}
	}
}
