package cluster

import (
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func TestFoundingWaitsForAllListed(t *testing.T) {
	t.Parallel()
	peers := newFounders(t, 3)
	peers[0].start()
	peers[1].start()
	wantError(t, peers[0].Barrier(within(t, time.Second)), "deadline")
	if HasState(peers[0].dir) || HasState(peers[1].dir) {
		t.Fatal("two of three founded a cluster")
	}
	peers[2].start().put("k", "v")
	peers[0].awaitMembers(3, 0)
}

func TestFoundingNeedsOneList(t *testing.T) {
	t.Parallel()
	peers := newFounders(t, 3)
	peers[2].list(peers[0])
	for _, p := range peers {
		p.start()
	}
	wantError(t, peers[0].Barrier(within(t, time.Second)), "deadline")
	peers[2].close()
	peers[2].list(peers[0], peers[1]) // it need not name itself
	peers[2].start().put("k", "v")
}

func TestStartIsRefused(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	for cause, spoil := range map[string]func(*peer){
		"secret differs":         func(p *peer) { p.config.Secret = []byte("another secret altogether") },
		"needs --secret-file":    func(p *peer) { p.config.Secret = nil },
		"is in use by":           func(p *peer) { p.config.Name = peers[0].Name() },
		"must name another peer": func(p *peer) { p.list(p) },
		"address already in use": func(p *peer) { p.config.Listen = peers[0].config.Listen },
		"need --listen":          func(p *peer) { p.config.Listen = "" },
		"want a HOST:PORT":       func(p *peer) { p.config.Join = []string{"127.0.0.1:port"} },
		"printable text":         func(p *peer) { p.config.Name = "two\nlines" },
		"a different cluster": func(p *peer) {
			config := p.config
			p.config = Config{}
			p.start().close()
			p.config = config
		},
	} {
		p := newPeer(t, "newcomer", peers...)
		spoil(p)
		wantError(t, p.tryStart(), cause)
	}
	peers[0].awaitMembers(3, 0)
	peers[1].close()
	peers[1].config.Name = peers[0].Name()
	wantError(t, peers[1].tryStart(), "is in use by")
	peers[1].config = Config{}
	wantError(t, peers[1].tryStart(), "cluster of several peers")
}

func TestGreetingsAreRefused(t *testing.T) {
	t.Parallel()
	ours, theirs := found(t, 2)[0], found(t, 2)[0]
	_, err := theirs.request(within(t, patient), ours.Address(), greeting{Purpose: toLink})
	wantError(t, err, "different clusters")
	future := ours.card()
	future.Protocol, future.Oldest = protocol+2, protocol+1
	wantError(t, ours.consider(greeting{card: future, Purpose: toProbe}), "do not work together")
}

func TestGarbageOnThePort(t *testing.T) {
	t.Parallel()
	peers := found(t, 3)
	random := rand.NewChaCha8([32]byte{1})
	for i := range 600 {
		conn, err := net.Dial([]string{"tcp", "udp"}[i%2], peers[0].Address())
		must(t, err)
		defer conn.Close()
		garbage := make([]byte, i%3*i) // some just stay silent
		_, _ = random.Read(garbage)
		_, _ = conn.Write(garbage)
	}
	newPeer(t, "late", peers[0]).start().put("k", "v")
	peers[0].expect("k", "v")
}

func TestParseSecret(t *testing.T) {
	secret := NewSecret()
	got, err := ParseSecret([]byte("\ufeff " + secret + "\r\n\r\n"))
	if err != nil || string(got) != secret {
		t.Fatalf("got %q, %v", got, err)
	}
	for file, cause := range map[string]string{"\r\n": "empty", "hunter2": "too short", "\xff\xfe" + secret: "UTF-16"} {
		_, err := ParseSecret([]byte(file))
		wantError(t, err, cause)
	}
}
