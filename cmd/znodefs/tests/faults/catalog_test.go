package faults

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

// A fault strikes a settled cluster, and then repairs what it has broken.
type fault struct {
	name   string
	strike func(*lab)
}

// What a peer's disk sees at the moments that matter most.
const (
	syncingLog        = "sync *.wal"
	syncingCheckpoint = "sync tree.db"
	takingSnapshot    = "write tree.db.*"
)

var catalog = []fault{
	{"kill", func(l *lab) { l.kill(l.minority()...) }},
	{"kill all", func(l *lab) { l.kill(l.Peers...) }},
	{"freeze", func(l *lab) { l.freeze(l.minority()...) }},
	{"freeze of a lock's holder", (*lab).freezeHolder},
	{"rolling restart", (*lab).restartAll},

	{"partition", func(l *lab) { l.during(l.split(l.minority()...), l.linger) }},
	{"one-way partition", func(l *lab) { l.during(l.oneWay(l.minority()...), l.linger) }},
	{"broken link", func(l *lab) { l.during(l.brokenLink(), l.linger) }},
	{"loss", func(l *lab) { l.during(l.loss(), l.linger) }},
	{"kill in a partition", func(l *lab) {
		killed := l.minority()
		l.during(l.split(l.minority()...), func() { l.kill(killed...) })
	}},
	{"freeze under loss", func(l *lab) {
		frozen := l.minority()
		l.during(l.loss(), func() { l.freeze(frozen...) })
	}},

	{"new disk", func(l *lab) { l.replaceDisk(l.victim()) }},
	{"new address", func(l *lab) { p := l.victim(); l.readdress(p); l.kill(p) }},
	{"remove and rejoin", (*lab).removeAndRejoin},
	{"kill in a change of voters", (*lab).interruptPromotion},
	{"fault in a snapshot", (*lab).interruptSnapshot},
	{"fault in a checkpoint", (*lab).interruptCheckpoint},

	{"power loss", func(l *lab) { l.cutPower(0, l.Peers...) }},
	{"torn tail", func(l *lab) { l.cutPower(0.5, l.minority()...) }},
	{"failed sync", func(l *lab) { l.failDisk(pick(l.random, []string{syncingLog, syncingCheckpoint}), syscall.EIO) }},
	{"full disk", func(l *lab) { l.failDisk(pick(l.random, []string{"write *.wal", "write tree.db"}), syscall.ENOSPC) }},
	{"flipped bit", (*lab).flipBit},
}

// freezeHolder stops the peer of a command under `znodefs lock` until its session has expired.
func (l *lab) freezeHolder() {
	mount := l.Sh(`: > stay; until [ -e stays ]; do sleep 0.05; done; cat stays; rm stays`)
	p := l.Peers[slices.IndexFunc(l.Peers, func(p *peer) bool { return p.Mount == mount })]
	p.Freeze()
	time.Sleep(2 * sessionTimeout)
	p.Thaw()
}

func (l *lab) kill(peers ...*peer) {
	for _, p := range peers {
		p.Signal(syscall.SIGKILL)
	}
	for _, p := range peers {
		p.Wait()
	}
	l.linger()
	l.start(peers...)
}

func (l *lab) freeze(peers ...*peer) {
	for _, p := range peers {
		p.Freeze()
		defer p.Thaw()
	}
	l.linger()
}

func (l *lab) restartAll() {
	for _, p := range l.Peers {
		p.Stop()
		l.start(p)
		l.settle()
	}
}

func (l *lab) during(rules []string, meanwhile func()) {
	l.network.drop(rules...)
	meanwhile()
	l.network.drop()
}

// cut returns a rule for each direction.
func cut(these, those []*peer) []string {
	ports := func(peers []*peer) (set string) {
		for _, p := range peers {
			set += p.Name + ","
		}
		return "{" + set + "}"
	}
	return []string{
		"iifname " + ports(these) + " oifname " + ports(those),
		"iifname " + ports(those) + " oifname " + ports(these),
	}
}

func (l *lab) split(peers ...*peer) []string { return cut(peers, l.others(peers...)) }

func (l *lab) oneWay(peers ...*peer) []string { return []string{pick(l.random, l.split(peers...))} }

func (l *lab) brokenLink() []string {
	leader := l.Leader()
	return cut([]*peer{leader}, []*peer{pick(l.random, l.others(leader))})
}

func (l *lab) loss() []string {
	return []string{fmt.Sprint("numgen random mod 100 < ", 5+l.random.IntN(30))}
}

func (l *lab) replaceDisk(p *peer) {
	p.Kill()
	l.disks[p].erase()
	l.start(p)
}

func (l *lab) remove(p *peer) {
	through := pick(l.random, l.others(p))
	if result := through.Run("remove", p.Name); result.Code != 0 {
		l.t.Fatalf("cannot remove %s through %s: %s", p.Name, through.Name, result.Stderr)
	}
}

func (l *lab) removeAndRejoin() {
	p := l.victim()
	if l.random.IntN(2) == 0 {
		p.Kill()
	}
	l.remove(p)
	p.Wait()
	l.replaceDisk(p)
}

// interruptPromotion makes peers give up their votes, and strikes about when they get them back.
func (l *lab) interruptPromotion() {
	leaving := l.minority()
	for _, p := range leaving {
		p.Stop()
		p.Flags = append(p.Flags, "--observer")
		l.start(p)
		p.Flags = p.Flags[:len(p.Flags)-1]
	}
	l.awaitVoters(len(l.Peers) - len(leaving))
	killed := l.victim()
	for _, p := range leaving {
		p.Stop()
	}
	l.start(leaving...)
	time.Sleep(time.Duration(l.random.IntN(600)) * time.Millisecond)
	l.kill(killed)
}

// killInTrap ends a peer that waits for its disk. The call never takes effect.
func killInTrap(p *peer, t *trap) {
	p.Signal(syscall.SIGKILL)
	t.answer <- syscall.EIO
	p.Wait()
}

func (l *lab) interruptSnapshot() {
	p := l.victim()
	p.Kill()
	l.disks[p].erase()
	t := l.disks[p].setTrap(takingSnapshot)
	p.Launch()
	l.await(t)
	l.interrupt(p, t)
}

func (l *lab) interruptCheckpoint() {
	p := l.victim()
	t := l.disks[p].setTrap(syncingCheckpoint)
	l.await(t)
	l.interrupt(p, t)
}

// interrupt strikes while p is caught in a trap.
func (l *lab) interrupt(p *peer, t *trap) {
	other := pick(l.random, l.others(p))
	switch l.random.IntN(5) {
	case 0:
		killInTrap(p, t)
		l.disks[p].losePower(l.random, 0.5)
		l.start(p)
	case 1:
		other.Kill()
		t.answer <- 0
		l.start(other)
	case 2:
		l.during(pick(l.random, [][]string{l.split(p), l.oneWay(p), l.loss()}), func() { t.answer <- 0; l.linger() })
	case 3:
		p.Signal(syscall.SIGSTOP) // which takes effect once the call has returned
		t.answer <- 0
		l.freeze(pick(l.random, []*peer{p, other}))
		p.Thaw()
	case 4:
		// The peer may be stuck in the trap as a whole, and must be let out to hear of it.
		time.AfterFunc(time.Second, func() { t.answer <- 0 })
		l.remove(p)
		p.Wait()
		l.replaceDisk(p)
	}
}

// cutPower strikes while the first peer syncs. What was not synced survives with that chance.
func (l *lab) cutPower(chance float64, peers ...*peer) {
	t := l.disks[peers[0]].setTrap(syncingLog)
	l.await(t)
	for _, p := range peers {
		p.Signal(syscall.SIGKILL)
	}
	killInTrap(peers[0], t)
	for _, p := range peers {
		p.Wait()
		l.disks[p].losePower(l.random, chance)
	}
	l.start(peers...)
}

func (l *lab) failDisk(call string, errno syscall.Errno) {
	p := l.victim()
	t := l.disks[p].setTrap(call)
	l.await(t)
	t.answer <- errno
	select {
	case <-p.Done():
	case <-time.After(peertest.Patience):
	}
	if p.Running() || !strings.Contains(p.Stderr(), errno.Error()) {
		violation(l.t, "reports its disk", "%s did not stop with %q after a failed %q:\n%s", p.Name, errno, call, p.Stderr())
		l.t.FailNow()
	}
	l.disks[p].losePower(l.random, 0.5)
	l.start(p)
}

// flipBit leaves it to the other checks to catch a peer that serves the damage.
func (l *lab) flipBit() {
	p := l.victim()
	p.Kill()
	file := l.disks[p].flipBit(l.random)
	tryStart(l.t, p)
	peertest.Eventually(l.t, func() error {
		if status, _ := p.TryStatus(); p.Running() && !status.Ready {
			return fmt.Errorf("%s neither recovers nor stops, with a flip in %s", p.Name, file)
		}
		return nil
	})
	if p.Running() {
		return
	}
	if log := p.Stderr(); !strings.Contains(log, "damaged") && !strings.Contains(log, "newer") {
		violation(l.t, "reports its disk", "%s ended on a flip in %s without saying so:\n%s", p.Name, file, log)
	}
	l.replaceDisk(p)
}
