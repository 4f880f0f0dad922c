package clients

import (
	"io"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

func TestSessionMovesWithItsWatches(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	before, writer := z.Connect(t, c.Peers[0].ZKAddr), z.Connect(t, c.Peers[2].ZKAddr)
	for _, path := range []string{"/changed", "/deleted", "/parent", "/quiet"} {
		before.Do(z.Create(path, "", z.Persistent))
	}
	before.Do(z.Create("/mine", "", z.Ephemeral))
	c.Peers[0].Stop()
	writer.Do(z.Set("/changed", "1"), z.Set("/changed", "2"), z.Op(z.OpDelete, "/deleted", -1), z.Create("/parent/new", "", z.Persistent))

	after := z.Resume(t, c.Peers[1].ZKAddr, before.Session)
	after.Do(z.Op(z.OpSetWatches2, before.Zxid,
		[]string{"/changed", "/deleted", "/quiet"}, []string{"/parent/new", "/later"}, []string{"/parent"}, []string{"/mine"}, []string{"/later"}))
	z.Expect(t, "missed events", after.Events(), []string{"changed /changed", "deleted /deleted", "created /parent/new", "children /parent"})
	writer.Do(z.Set("/changed", "3"), z.Set("/quiet", ""), z.Create("/later", "", z.Persistent), z.Create("/later/on", "", z.Persistent), z.Set("/mine", ""))
	z.Expect(t, "later events", after.Events(), []string{"changed /quiet", "created /later", "created /later/on", "changed /mine"})

	z.Resume(t, c.Peers[2].ZKAddr, after.Session).Do(z.Get("/mine"))
	after.AwaitHangUp()
}

func TestPeerWithoutQuorumServesNothing(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	p := c.Peers[0]
	client := z.Connect(t, p.ZKAddr)
	client.Do(z.Create("/conf", "real", z.Ephemeral))
	c.Peers[1].Kill()
	c.Peers[2].Kill()
	client.AwaitHangUp()
	refuses := func() {
		z.Expect(t, "refused", z.Dial(t, p.ZKAddr).Hello(client.Session) != nil, true)
		z.Expect(t, "ruok and isro", z.Word(t, p.ZKAddr, "ruok")+" "+z.Word(t, p.ZKAddr, "isro"), "imok null")
		contains(t, z.Word(t, p.ZKAddr, "srvr"), "not currently serving requests")
	}
	refuses()
	p.Restart()
	refuses()
	c.Peers[1].Start()
	z.Expect(t, "data", z.Resume(t, p.ZKAddr, client.Session).Do(z.Get("/conf")).Text(), "real")
}

func TestGoClientSeesItsSessionExpire(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	host, other := c.Followers()[0], z.Connect(t, c.Leader().ZKAddr)
	states := make(chan zk.State, 1000)
	conn, _, err := zk.Connect([]string{host.ZKAddr}, 4*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)),
		zk.WithEventCallback(func(e zk.Event) { states <- e.State }))
	z.Must(t, err)
	defer conn.Close()
	await := func(state zk.State) {
		z.Eventually(t, state.String(), func() bool { return len(states) > 0 && <-states == state })
	}
	await(zk.StateHasSession)
	_, err = conn.Create("/leader", nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
	z.Must(t, err)
	other.Do(z.Op(z.OpSync, "/"))
	host.Freeze()
	z.Eventually(t, "the node to go", func() bool { return other.Call(z.Get("/leader")).Err == z.NoNode })
	await(zk.StateDisconnected)
	host.Thaw()
	await(zk.StateExpired)
}

func TestZxidsRiseAfterRestoreAndRecover(t *testing.T) {
	c := start(t, peertest.Options{})
	p := c.Peers[0]
	c.Sh(`znodefs backup --data-dir $D0 early`)
	for _, command := range []string{"restore --force " + c.Dir + "/early", "recover"} {
		p.Restart() // into an epoch that the backup has not seen
		old := z.Connect(t, p.ZKAddr)
		old.Do(z.Create("/n", "", z.EphemeralSequential))
		p.Stop()
		z.Expect(t, command, p.Run(strings.Fields(command)...).Code, 0)
		p.Start()
		z.Expect(t, "the old session's id", z.Resume(t, p.ZKAddr, old.Session).ID, 0)
		fresh := z.Resume(t, p.ZKAddr, z.Session{Zxid: old.Zxid})
		z.Expect(t, "a later zxid", fresh.Do(z.Set("/", "")).Zxid > old.Zxid, true)
	}
}
