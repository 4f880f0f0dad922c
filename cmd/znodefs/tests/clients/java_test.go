package clients

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

func zkCli(t *testing.T, server, flags, commands string) string {
	const script = "/usr/share/zookeeper/bin/zkCli.sh"
	peertest.Need(t, script)
	cmd := peertest.Command(t, script, "-server", server)
	cmd.Env, cmd.Stdin = append(cmd.Env, "CLIENT_JVMFLAGS="+quickJVM+" "+flags), strings.NewReader(commands)
	result := peertest.Spawn(t, cmd).Wait()
	return result.Stdout + result.Stderr
}

func TestZkCli(t *testing.T) {
	c := start(t, peertest.Options{})
	output := zkCli(t, c.Peers[0].ZKAddr, "", `create /app first
create -e -s /app/worker- here
ls /app
get -w /app
set -v 0 /app second
set -v 0 /app third
stat /app
create /private
addauth digest amy:secret
setAcl /private auth::cdrwa,ip:127.0.0.0/8:r
getAcl /private
deleteall /app
ls /
quit
`)
	contains(t, output, "Created /app/worker-0000000000", "[worker-0000000000]", "first\n", "type:NodeDataChanged path:/app",
		"version No is not valid : /app", "dataVersion = 1\n", "numChildren = 1\n",
		"'digest,'"+amy+"\n: cdrwa\n'ip,'127.0.0.0/8\n: r\n", "[private, zookeeper]")
}

// curator starts a scenario of Recipes.java. proceed lets it take its next step.
func curator(t *testing.T, args ...string) (_ *peertest.Process, proceed func()) {
	peertest.Need(t, "javac")
	var classPath []string
	for name := range strings.FieldsSeq("curator-recipes curator-framework curator-client zookeeper zookeeper-jute guava slf4j-api slf4j-nop") {
		classPath = append(classPath, jars+name+".jar")
	}
	peertest.Need(t, classPath...)
	argv := append(strings.Fields("java "+quickJVM), "-cp", strings.Join(classPath, ":"), testdata(t, "Recipes.java"))
	cmd := peertest.Command(t, append(argv, args...)...)
	input, err := cmd.StdinPipe()
	z.Must(t, err)
	return peertest.Spawn(t, cmd), func() {
		_, err := io.WriteString(input, "\n")
		z.Must(t, err)
	}
}

func TestCuratorRecipesSurviveALeaderKill(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	leader, followers := c.Leader(), c.Followers()
	others := followers[0].ZKAddr + "," + followers[1].ZKAddr
	java, proceed := curator(t, "failover", leader.ZKAddr+","+others, others)
	java.AwaitOutput("kill the leader")
	leader.Kill()
	proceed()
	java.Output()
}

func TestCuratorMutexAndLockExcludeEachOther(t *testing.T) {
	c := start(t, peertest.Options{Peers: 2, Mount: true})
	c.Sh(`mkdir -m 777 $M0/jobs`)
	java, proceed := curator(t, "mutex", c.Peers[1].ZKAddr, "/jobs")
	java.AwaitOutput("holding")
	z.Expect(t, "the status of a busy lock", c.Script(`znodefs lock --timeout 0 $M0/jobs -- true`).Wait().Code, 75)

	wire := z.Connect(t, c.Peers[1].ZKAddr)
	awaitQueue := func(length int) {
		z.Eventually(t, fmt.Sprint("a queue of ", length), func() bool { return wire.Do(z.Op(z.OpGetChildren, "/jobs", false)).Int() == length })
	}
	lock := c.Script(`znodefs lock $M0/jobs -- sh -c 'echo running; until [ -e finish ]; do sleep 0.05; done'`)
	awaitQueue(2)
	z.Expect(t, "output while Curator holds the lock", lock.Stdout(), "")
	proceed()
	lock.AwaitOutput("running")
	proceed()
	java.AwaitOutput("waiting")
	awaitQueue(2)
	z.Expect(t, "Curator waits", java.Running(), true)
	z.Must(t, os.WriteFile(c.Dir+"/finish", nil, 0o644))
	lock.Output()
	java.Output()
}
