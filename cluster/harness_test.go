package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"znodefs/cluster/datadir"
)

const patient = 30 * time.Second

var testSecret = []byte("the secret of the test cluster")

// Each peer has a loopback address of its own, so no port is ever contended.
var (
	testNetwork = 1 + rand.IntN(250)
	testHosts   atomic.Uint32
)

func newAddress() string {
	host := testHosts.Add(1)
	return fmt.Sprintf("127.%d.%d.%d:17946", testNetwork, 1+host/250, 1+host%250)
}

// TestMain lets the tests, which mostly wait, all run at once.
func TestMain(m *testing.M) {
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=8")
	os.Exit(m.Run())
}

type peer struct {
	*Node
	t       testing.TB
	config  Config
	path    string
	toy     *toy
	prepare func(*peer) // between Open and Start
}

func newPeer(t testing.TB, name string, join ...*peer) *peer {
	p := &peer{t: t, path: t.TempDir(), config: Config{Name: name, Listen: newAddress(), Secret: testSecret}}
	p.config.Logger = slog.New(slog.DiscardHandler)
	if os.Getenv("ZNODEFS_TEST_LOG") != "" {
		p.config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("peer", name)
	}
	p.list(join...)
	t.Cleanup(p.kill)
	return p
}

func newLonePeer(t testing.TB, name string) *peer {
	p := newPeer(t, name)
	p.config.Listen = ""
	return p
}

func (p *peer) list(others ...*peer) {
	p.config.Join = nil
	for _, other := range others {
		address := other.config.Listen
		if other.config.Advertise != "" {
			address = other.config.Advertise
		}
		p.config.Join = append(p.config.Join, address)
	}
}

func (p *peer) tryStart() error {
	dir, err := datadir.Open(p.path)
	if err != nil {
		return err
	}
	if p.toy, err = loadToy(dir); err == nil {
		p.Node, err = Open(p.config, dir, p.toy, p.toy.state.Mark)
	}
	if err != nil {
		dir.Close()
		return err
	}
	p.toy.node = p.Node
	if p.prepare != nil {
		p.prepare(p)
	}
	if err = p.Start(); err != nil {
		p.kill()
	}
	return err
}

func (p *peer) start() *peer {
	p.t.Helper()
	must(p.t, p.tryStart())
	return p
}

func (p *peer) close() {
	if p.Node != nil {
		p.Close()
		p.dir.Close()
	}
}

// kill stops a peer with no hand-over and no last save.
func (p *peer) kill() {
	if p.Node != nil {
		p.stop(errors.New("killed"))
		p.close()
	}
}

// freeze stops a peer's core, and leaves its connections open.
func (p *peer) freeze() (thaw func()) {
	p.turning.Lock()
	thaw = sync.OnceFunc(p.turning.Unlock)
	p.t.Cleanup(thaw)
	return thaw
}

func (p *peer) put(key, value string) {
	p.t.Helper()
	const retry = 3 * time.Second
	for range patient / retry {
		select {
		case <-p.toy.write(key, value):
			return
		case <-time.After(retry):
		}
	}
	p.t.Fatalf("%s: the write of %s never returned: %+v, %v", p.Name(), key, p.Status(), p.Err())
}

func (p *peer) expect(key, want string) {
	p.t.Helper()
	must(p.t, p.Barrier(within(p.t, patient)))
	if got := p.toy.get(key); got != want {
		p.t.Fatalf("%s: %s is %.40q, want %.40q", p.Name(), key, got, want)
	}
}

// awaitMembers waits for exactly these voters and observers.
func (p *peer) awaitMembers(voters, observers int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s sees %d voters and %d observers", p.Name(), voters, observers), func() bool {
		v := p.view.Load()
		return len(v.Voters) == voters && len(v.Members) == voters+observers && len(v.Outgoing) == 0
	})
}

func (p *peer) awaitStop(cause string) {
	p.t.Helper()
	select {
	case <-p.Done():
		wantError(p.t, p.Err(), cause)
	case <-time.After(patient):
		p.t.Fatalf("%s did not stop", p.Name())
	}
}

func newFounders(t testing.TB, count int) []*peer {
	peers := make([]*peer, count)
	for i := range peers {
		peers[i] = newPeer(t, string(rune('a'+i)))
	}
	for _, p := range peers {
		p.list(peers...)
	}
	return peers
}

// found returns a running cluster, its leader first.
func found(t testing.TB, count int) []*peer { return startAll(newFounders(t, count)) }

func startAll(peers []*peer) []*peer {
	for _, p := range peers {
		p.start()
	}
	return leaderFirst(peers)
}

func leaderFirst(peers []*peer) []*peer {
	peers[0].t.Helper()
	leader := -1
	eventually(peers[0].t, "all agree on a leader", func() bool {
		name := peers[0].Status().Leader
		leader = slices.IndexFunc(peers, func(p *peer) bool { return p.Name() == name })
		return leader >= 0 && !slices.ContainsFunc(peers, func(p *peer) bool { return p.Status().Leader != name })
	})
	return slices.Concat(peers[leader:], peers[:leader])
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func within(t testing.TB, duration time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// A wire delays the connections that others dial to a peer.
type wire struct {
	delay time.Duration
}

func (w *wire) lead(p *peer) {
	p.config.Advertise = newAddress()
	listener, err := net.Listen("tcp", p.config.Advertise)
	must(p.t, err)
	p.t.Cleanup(func() { listener.Close() })
	target := p.config.Listen
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go w.carry(near, far)
			go w.carry(far, near)
		}
	}()
}

func (w *wire) carry(from, to net.Conn) {
	type parcel struct {
		data []byte
		due  time.Time
	}
	parcels := make(chan parcel, 4096)
	defer close(parcels)
	go func() {
		defer to.Close()
		for p := range parcels {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		size, err := from.Read(buffer)
		if err != nil {
			return
		}
		parcels <- parcel{slices.Clone(buffer[:size]), time.Now().Add(w.delay)}
	}
}
