package session

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"znodefs/cluster"
	"znodefs/znode"
)

const patience = time.Minute

// TestMain lets the tests, which mostly wait, all run at once.
func TestMain(m *testing.M) {
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=12")
	os.Setenv("ZNODEFS_CHECKPOINT_BYTES", "16384")
	os.Exit(m.Run())
}

// Each peer has a loopback address of its own, so no port is ever contended.
var (
	testNetwork = fmt.Sprintf("127.%d.%d", 1+rand.IntN(250), rand.IntN(250))
	testHosts   atomic.Uint32
)

type testPeer struct {
	*Peer
	t      *testing.T
	config Config
}

func newPeer(t *testing.T) *testPeer {
	p := &testPeer{t: t, config: Config{DataDir: t.TempDir(), Timeout: patience}}
	p.config.Cluster.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	t.Cleanup(p.stop)
	return p
}

// newCluster returns three peers, the leader first.
func newCluster(t *testing.T) []*testPeer {
	peers, addresses := make([]*testPeer, 3), make([]string, 3)
	for i := range peers {
		addresses[i] = fmt.Sprintf("%s.%d:17947", testNetwork, testHosts.Add(1))
	}
	for i := range peers {
		peers[i] = newPeer(t)
		c := &peers[i].config.Cluster
		c.Listen, c.Join, c.Secret = addresses[i], addresses, []byte("the secret of the test cluster")
		peers[i].start()
	}
	for _, p := range peers {
		receive(t, p.Ready())
	}
	eventually(t, "three voters", func() bool {
		return !slices.ContainsFunc(peers, func(p *testPeer) bool { return p.Cluster().Status().Role == cluster.RoleObserver })
	})
	leader := leaderOf(t, peers)
	peers[0], peers[leader] = peers[leader], peers[0]
	return peers
}

func leaderOf(t *testing.T, peers []*testPeer) (leader int) {
	eventually(t, "a leader", func() bool {
		leader = slices.IndexFunc(peers, func(p *testPeer) bool { _, self := p.Cluster().Leader(); return self })
		return leader >= 0
	})
	return leader
}

func (p *testPeer) start() *testPeer {
	var err error
	p.Peer, err = Open(p.config)
	expect(p.t, "opening", err, nil)
	return p
}

func (p *testPeer) stop() {
	if p.Peer != nil {
		expect(p.t, "closing", p.Close(), nil)
		p.Peer = nil
	}
}

func (p *testPeer) do(ops ...znode.Op) znode.Result {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	result, err := p.Insist(ctx, znode.Atomically(ops...))
	expect(p.t, "writing", err, nil)
	return result
}

func (p *testPeer) get(path string) (data string, exists bool) {
	eventually(p.t, "a quorum", func() bool { return p.Fresh(context.Background()) == nil })
	p.Read(func(tree *znode.Tree) {
		if n := tree.Lookup(path); n != nil {
			data, exists = string(n.Data()), true
		}
	})
	return data, exists
}

func (p *testPeer) has(path string) bool {
	_, exists := p.get(path)
	return exists
}

// hold makes an ephemeral node in a new session, which with a password is a client's.
func (p *testPeer) hold(path string, timeout time.Duration, password []byte) znode.SessionID {
	id := NewID()
	p.do(&znode.OpenSession{Session: znode.Session{ID: id, Timeout: timeout, Password: password}}, createWith(path, znode.Ephemeral(id)))
	return id
}

func create(path string) znode.Op { return createWith(path, znode.Persistent) }

func createWith(path string, life znode.Lifetime) znode.Op {
	return &znode.Create{Ref: znode.Path(path), Lifetime: life, ACL: znode.OpenACL}
}

func set(path, data string) znode.Op {
	return &znode.SetData{Ref: znode.Path(path), Data: []byte(data)}
}

func remove(path string) znode.Op { return &znode.Delete{Ref: znode.Path(path)} }

// A recorder is a Watcher.
type recorder struct {
	mu     sync.Mutex
	events []string
}

func (r *recorder) Notify(_ string, e *znode.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, fmt.Sprint(e.Type, " ", e.Path))
}

func (r *recorder) take() (events []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	events, r.events = r.events, nil
	return events
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("waited in vain on a channel")
	}
	return value
}
