package faults

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"znodefs/cluster"
	"znodefs/cmd/znodefs/control"
	"znodefs/cmd/znodefs/peertest"
)

const sessionTimeout = 3 * time.Second

type peer = peertest.Peer

// A lab is a cluster whose network and disks can be made to fail.
type lab struct {
	*peertest.Cluster
	t       *testing.T
	random  *rand.Rand
	network *network
	disks   map[*peer]*disk
	digests map[int64]string // by zxid
}

func newLab(t *testing.T, peers int) *lab {
	l := &lab{
		t: t, random: rand.New(rand.NewPCG(*seed, uint64(peers))), network: newNetwork(t, 0),
		disks: map[*peer]*disk{}, digests: map[int64]string{},
	}
	l.Cluster = peertest.Start(t, peertest.Options{
		Peers: peers, Mount: true, ZK: true,
		Flags: []string{"--session-timeout", sessionTimeout.String()},
		Env:   []string{"ZNODEFS_CHECKPOINT_BYTES=65536"},
		Configure: func(i int, p *peer) {
			l.network.attach(i, p)
			l.disks[p] = mountDisk(t, p.DataDir)
		},
	})
	l.settle()
	return l
}

func (n *network) attach(host int, p *peer) {
	p.SetHost(hostAddress(host, 0))
	p.Prefix = n.addHost(host, p.Name).enter()
}

// violation is how each check fails, so that a planted bug can be held to its check.
func violation(t *testing.T, check, format string, args ...any) {
	t.Helper()
	t.Errorf("violation (%s): %s", check, fmt.Sprintf(format, args...))
}

// status also compares the digest with every other seen at that zxid.
func (l *lab) status(p *peer) (control.Status, error) {
	if !p.Running() {
		violation(l.t, "stays up", "%s ended: %s", p.Name, p.Stderr())
		l.t.FailNow()
	}
	status, err := p.TryStatus()
	if err != nil {
		return status, err
	}
	if other, seen := l.digests[status.Zxid]; seen && other != status.Digest {
		violation(l.t, "equal digests", "at zxid %#x %s has %s, but another peer had %s", status.Zxid, p.Name, status.Digest, other)
		l.t.FailNow()
	}
	l.digests[status.Zxid] = status.Digest
	return status, nil
}

// settle waits until each peer has a quorum and a vote.
func (l *lab) settle() {
	l.t.Helper()
	l.awaitVoters(len(l.Peers))
}

func (l *lab) awaitVoters(count int) {
	l.t.Helper()
	peertest.Eventually(l.t, func() error {
		for _, p := range l.Peers {
			status, err := l.status(p)
			if err != nil {
				return err
			}
			if !status.Ready || liveVoters(status) != count {
				return fmt.Errorf("%s has not recovered: ready %v, %+v", p.Name, status.Ready, status.Members)
			}
		}
		return nil
	})
}

func liveVoters(status control.Status) (count int) {
	for _, m := range status.Members {
		if m.Alive && m.Role != cluster.RoleObserver {
			count++
		}
	}
	return count
}

// victim is the leader half of the time.
func (l *lab) victim() *peer {
	if p := pick(l.random, l.Peers); l.random.IntN(2) == 0 {
		return p
	}
	return l.Leader()
}

// minority is a victim and perhaps, among five, one more.
func (l *lab) minority() []*peer {
	first := l.victim()
	second := pick(l.random, l.others(first))
	return []*peer{first, second}[:1+l.random.IntN(len(l.Peers)/2)]
}

func (l *lab) others(than ...*peer) []*peer {
	return slices.DeleteFunc(slices.Clone(l.Peers), func(p *peer) bool { return slices.Contains(than, p) })
}

// linger lets a fault last: mostly about as long as a lease or an election, and
// sometimes until sessions expire.
func (l *lab) linger() {
	if l.random.IntN(12) == 0 {
		time.Sleep(2 * sessionTimeout)
	} else {
		time.Sleep(time.Duration(l.random.IntN(1600)) * time.Millisecond)
	}
}

// tryStart reports whether the peer came up.
func tryStart(t *testing.T, p *peer) bool {
	p.Launch()
	peertest.Eventually(t, func() (err error) {
		if _, err = p.TryStatus(); !p.Running() {
			return nil
		}
		return err
	})
	return p.Running()
}

func (l *lab) start(peers ...*peer) {
	for _, p := range peers {
		if !tryStart(l.t, p) {
			violation(l.t, "starts again", "%s: %s", p.Name, p.Stderr())
			l.t.FailNow()
		}
	}
}

func (l *lab) readdress(p *peer) {
	host := slices.Index(l.Peers, p)
	old, port, _ := net.SplitHostPort(p.Addr)
	if p.Addr = net.JoinHostPort(hostAddress(host, 0), port); old == hostAddress(host, 0) {
		p.Addr = net.JoinHostPort(hostAddress(host, 1), port)
	}
	p.Join[host] = p.Addr
	for _, other := range l.Peers {
		other.Join = p.Join
	}
}

// await returns once a call is caught in the trap.
func (l *lab) await(t *trap) {
	l.t.Helper()
	select {
	case <-t.sprung:
	case <-time.After(peertest.Patience):
		t.answer <- 0
		l.t.Fatalf("the disk saw no %q", t.pattern)
	}
}
