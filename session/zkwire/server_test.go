package zkwire

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	z "znodefs/session/zkwire/zktest"
	"znodefs/znode"
)

// TestMain lets the tests, which mostly wait, all run at once.
func TestMain(m *testing.M) {
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=8")
	os.Exit(m.Run())
}

func listen(t testing.TB) (*Server, string) {
	s, err := Listen(z.Peer(t), Config{Listen: "127.0.0.1:0", Version: "v1.2\nMode: evil"})
	z.Must(t, err)
	t.Cleanup(func() { z.Must(t, s.Close()) })
	return s, s.Addr().String()
}

func start(t *testing.T) (*Server, string, *z.Client) {
	t.Parallel()
	s, address := listen(t)
	return s, address, z.Connect(t, address)
}

func TestHandshake(t *testing.T) {
	_, address, _ := start(t)
	for asked, granted := range map[int]int{-5: 4000, 1: 4000, 9000: 9000, 1 << 30: 40_000} {
		z.Expect(t, "timeout", z.Resume(t, address, z.Session{Timeout: asked}).Timeout, granted)
	}
	for length, readOnly := range map[int][]any{36: nil, 37: {true}} {
		c := z.Dial(t, address)
		_, err := c.Conn.Write(z.Frame(append([]any{0, int64(0), 9000, int64(0), ""}, readOnly...)...))
		z.Must(t, err)
		reply, err := c.ReadFrame()
		z.Must(t, err)
		z.Expect(t, "the reply's length", reply.Len(), length)
	}
	if z.Dial(t, address).Hello(z.Session{Zxid: 1 << 60}) == nil {
		t.Fatal("a client from the future got a session")
	}
}

func TestResumingNeedsThePasswordAndEndsTheEarlierConnection(t *testing.T) {
	_, address, first := start(t)
	first.Do(z.Create("/mine", "", z.Ephemeral))
	expired := z.Session{Password: make([]byte, 16)}
	for _, password := range [][]byte{nil, {}, make([]byte, 16)} {
		thief := z.Resume(t, address, z.Session{ID: first.ID, Password: password})
		z.Expect(t, "the answer to a wrong password", thief.Session, expired)
		thief.AwaitHangUp()
	}
	first.Do(z.Get("/mine"))

	second := z.Resume(t, address, first.Session)
	first.AwaitHangUp()
	z.Expect(t, "ephemerals", second.Do(z.Op(z.OpGetEphemerals, "/")).Texts(), []string{"/mine"})
	second.Do(z.Op(z.OpClose))
	second.AwaitHangUp()
	z.Expect(t, "a closed session's id", z.Resume(t, address, second.Session).ID, 0)
	z.Connect(t, address).Gets(z.NoNode, z.Get("/mine"))
}

func TestOnlyASilentSessionExpires(t *testing.T) {
	_, address, _ := start(t)
	talker, silent := z.Resume(t, address, z.Session{}), z.Resume(t, address, z.Session{})
	talker.Do(z.Create("/talker", "", z.Ephemeral))
	lastHeard := time.Now()
	silent.Do(z.Create("/silent", "", z.Ephemeral))
	z.Eventually(t, "the expiry", func() bool { return talker.Call(z.Get("/silent")).Err == z.NoNode })
	if time.Since(lastHeard) < minTimeout {
		t.Fatal("the session expired before its timeout")
	}
	silent.AwaitHangUp()
	z.Expect(t, "an expired session's id", z.Resume(t, address, silent.Session).ID, 0)
	talker.Do(z.Get("/talker"))
}

func TestClientsAreSentAwayWhileKeepalivesDoNotApply(t *testing.T) {
	s, address, _ := start(t)
	c := z.Resume(t, address, z.Session{})
	s.peer.Read(func(*znode.Tree) { c.AwaitHangUp() }) // nothing can apply meanwhile
}

func TestRefusals(t *testing.T) {
	_, address, c := start(t)
	c.Gets(z.ReconfigDisabled, z.Op(z.OpReconfig, "", "", "", int64(-1)))
	c.Gets(z.Unimplemented, z.Create("/zookeeper/quota/app", "", z.Persistent))
	c.Gets(z.BadArguments, z.Create("/"+strings.Repeat("n", znode.MaxName+1), "", z.Persistent))
	c.Gets(z.BadArguments, z.Op(z.OpExists, strings.Repeat("/n", znode.MaxPath), true))
	c.Gets(z.Marshalling, z.Op(z.OpGetData, 1<<30))
	c.Gets(z.Marshalling, z.Op(z.OpCreate, "/a", "", 1<<30))
	c.Gets(z.Marshalling, z.Op(z.OpSetWatches, int64(0), 1<<30))
	c.Gets(z.Marshalling, z.Multi(z.OpMulti, z.Create("/a", "", z.Persistent), z.Get("/a")))
	c.Gets(z.NoNode, z.Get("/a"))

	for _, final := range []struct {
		request z.Request
		err     int
	}{
		{z.Op(z.OpSASL, ""), z.AuthFailed},
		{z.Op(z.OpAuth, 0, "kerberos", "me"), z.AuthFailed},
		{z.Login(strings.Repeat("x", maxCredential+1)), z.AuthFailed},
		{z.Op(z.OpCheck, "/", -1), z.Unimplemented},
		{z.Op(999), z.Unimplemented},
	} {
		c := z.Connect(t, address)
		c.Gets(final.err, final.request)
		c.AwaitHangUp()
	}
	for i := range maxIdentities {
		c.Do(z.Login(fmt.Sprint("user:", i)), z.Login("user:0"))
	}
	c.Gets(z.AuthFailed, z.Login("one:more"))
}

func TestFrameLimit(t *testing.T) {
	_, address, c := start(t)
	largest := strings.Repeat("x", maxFrame-20-len("/big"))
	c.Do(z.Create("/big", "", z.Persistent), z.Set("/big", largest))
	for _, length := range []int{maxFrame + 1, -1, 0, 7} {
		other := z.Connect(t, address)
		_, err := other.Conn.Write(z.Encode(length))
		z.Must(t, err)
		z.Expect(t, "bytes in answer to a bad length", other.AwaitHangUp(), 0)
	}
	z.Expect(t, "the data is whole", c.Do(z.Get("/big")).Text() == largest, true)

	browser := z.Dial(t, address)
	_, err := browser.Conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	z.Must(t, err)
	z.Expect(t, "bytes in answer to HTTP", browser.AwaitHangUp(), 0)
}

func TestConnectionLimit(t *testing.T) {
	s, address, c := start(t)
	s.mu.Lock()
	others := make([]conn, maxConnections-len(s.conns))
	for i := range others {
		s.conns[&others[i]] = struct{}{}
	}
	s.mu.Unlock()
	refused := z.Dial(t, address).Hello(z.Session{})
	s.mu.Lock()
	for i := range others {
		delete(s.conns, &others[i])
	}
	s.mu.Unlock()
	z.Expect(t, "refused", refused != nil, true)
	c.Do(z.Get("/"))
	z.Must(t, z.Dial(t, address).Hello(z.Session{}))
}

func TestWatchLimit(t *testing.T) {
	if os.Getenv("ZNODEFS_LONG") != "1" {
		t.Skip("a long test: set ZNODEFS_LONG=1")
	}
	_, _, c := start(t)
	paths := make([]string, maxWatchedPaths/32)
	for batch := range 32 {
		for i := range paths {
			paths[i] = fmt.Sprintf("/%d-%d", batch, i)
		}
		c.Do(z.Op(z.OpSetWatches, int64(0), []string{}, paths, []string{}))
	}
	c.Gets(int(codeQuotaExceeded), z.Op(z.OpGetData, "/", true))
	c.Do(z.Get("/"), z.Op(z.OpRemoveWatches, "/0-0", 3), z.Op(z.OpGetData, "/", true))
}

func TestExhaustedCounterIsAnError(t *testing.T) {
	s, _, c := start(t)
	c.Do(z.Create("/q", "", z.Persistent))
	z.Apply(t, s.peer, &znode.RaiseCounter{Ref: znode.Path("/q"), Next: 1<<31 - 2})
	z.Expect(t, "the last name", c.Do(z.Create("/q/n", "", z.Sequential)).Text(), "/q/n2147483646")
	c.Gets(z.BadArguments, z.Create("/q/n", "", z.Sequential))
	c.Gets(z.BadArguments, z.Create("/q/n", "", z.EphemeralSequential))
}

func TestFailedMultiHasAResultForEachOperation(t *testing.T) {
	_, _, c := start(t)
	reply := c.Do(z.Multi(z.OpMulti, z.Create("/a", "", z.Persistent), z.Op(z.OpCheck, "/a", 7), z.Create("/b", "", z.Persistent)))
	z.Expect(t, "the body", reply.Bytes(), z.Encode(-1, false, 0, 0, -1, false, z.BadVersion, z.BadVersion, -1, false, -2, -2, -1, true, -1))
	c.Gets(z.NoNode, z.Get("/a"))

	reply = c.Do(z.Multi(z.OpMulti, z.Op(z.OpCreate2, "/a", "", z.Open, z.Persistent)))
	z.Expect(t, "create2 has a stat", bytes.HasPrefix(reply.Bytes(), z.Encode(z.OpCreate2, false, 0, "/a", reply.Zxid)), true)
}

func TestContainerAndTTLNodesGo(t *testing.T) {
	_, _, c := start(t)
	c.Do(
		z.Op(z.OpCreateContainer, "/unused", "", z.Open, z.Container),
		z.Op(z.OpCreateContainer, "/used", "", z.Open, z.Container), z.Create("/used/child", "", z.Persistent),
		z.Op(z.OpCreateTTL, "/long", "", z.Open, z.TTL, int64(1e9)),
		z.Op(z.OpCreateTTL, "/short", "", z.Open, z.TTL, int64(50)),
		z.Op(z.OpDelete, "/used/child", -1),
	)
	z.Eventually(t, "the sweep", func() bool {
		return slices.Equal(c.Do(z.Op(z.OpGetChildren, "/", false)).Texts(), []string{"long", "unused", "zookeeper"})
	})
}

func TestFourLetterWords(t *testing.T) {
	s, address, c := start(t)
	c.Do(z.Create("/a", "", z.Ephemeral), z.Op(z.OpExists, "/a", true))
	z.Expect(t, "stats", s.Stats(), Stats{Connections: 1, Received: 2, Sent: 2})

	servers, ok := zk.FLWSrvr([]string{address}, z.Patience)
	z.Must(t, servers[0].Error)
	got := servers[0]
	z.Expect(t, "srvr", []any{ok, got.Version, got.Mode, got.NodeCount, got.Received, int64(got.Epoch)<<32 | int64(got.Counter)},
		[]any{true, "3.9.0-znodefs-v1.2-Mode-evil", zk.ModeStandalone, int64(5), int64(2), c.Zxid})
	for word, parts := range map[string][]string{
		"ruok": {"imok"},
		"isro": {"rw"},
		"envi": {"Environment:\nzookeeper.version=3.9.0-"},
		"stat": {"\nClients:\n", fmt.Sprintf(" /%s[1](queued=0,recved=2,sent=2)\n", c.Conn.LocalAddr()), "\nMode: standalone\n"},
		"mntr": {"zk_server_state\tstandalone\n", "zk_znode_count\t5\n", "zk_watch_count\t1\n", "zk_ephemerals_count\t1\n"},
		"conf": {"clientPort=" + strings.TrimPrefix(address, "127.0.0.1:") + "\n", "maxSessionTimeout=40000\n"},
		"dump": {"dump is not executed"},
	} {
		for _, part := range parts {
			if answer := z.Word(t, address, word); !strings.Contains(answer, part) {
				t.Errorf("%s lacks %q:\n%s", word, part, answer)
			}
		}
	}
}

func TestRequestThatSwellsPastTheLogsLimitIsRefused(t *testing.T) {
	_, _, c := start(t)
	c.Do(z.Login(strings.Repeat("u", 900) + ":secret"))
	var creates []z.Request
	for i := range 10_000 {
		creates = append(creates, z.Op(z.OpCreate, fmt.Sprint("/", i), "", []z.Grant{{Perms: 31, Scheme: "auth"}}, z.Persistent))
	}
	c.Do(z.Multi(z.OpMulti, creates...))
	c.Gets(z.NoNode, z.Get("/0"))
	c.Do(creates[0])
}
