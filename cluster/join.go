package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"znodefs/cluster/transport"
)

const (
	firstJoinPause = 50 * time.Millisecond
	maxJoinPause   = time.Second
	// quietWait is how long joining may take before the log says why.
	quietWait = 3 * time.Second
)

// founding is what an empty peer shares between its rounds and its port.
type founding struct {
	mu    sync.Mutex
	ids   []uint64
	heard map[uint64]string
	news  chan struct{} // another round is worth it now
}

func (f *founding) founders() []uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ids
}

// setFounders asks for another round if the others have yet to hear of them.
func (f *founding) setFounders(ids []uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.ids, ids) {
		f.ids = ids
		f.signal()
	}
}

func (f *founding) hear(c card) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.heard == nil || len(f.heard) > maxMembers {
		f.heard = map[uint64]string{}
	}
	if state := fmt.Sprint(c.Cluster, c.Founders); f.heard[c.ID] != state {
		f.heard[c.ID] = state
		f.signal()
	}
}

func (f *founding) signal() {
	select {
	case f.news <- struct{}{}:
	default:
	}
}

// startJoining makes the first round, and leaves the rest to the background.
func (n *Node) startJoining() error {
	err := n.joinRound()
	if err == nil || isRefusal(err) || errors.Is(err, transport.ErrWrongSecret) {
		return err
	}
	n.workers.start(n.keepJoining)
	return n.Err()
}

func (n *Node) keepJoining() {
	began := time.Now()
	for pause := firstJoinPause; ; pause = min(2*pause, maxJoinPause) {
		select {
		case <-n.ctx.Done():
			return
		case <-n.founding.news:
		case <-time.After(pause):
		}
		switch err := n.joinRound(); {
		case err == nil:
			return
		case isRefusal(err):
			n.stop(err)
		case time.Since(began) > quietWait && n.ctx.Err() == nil:
			n.warn("waiting to join or found a cluster", n.self.Address, err)
		}
	}
}

func isRefusal(err error) bool {
	var refused refusal
	return errors.As(err, &refused) || errors.Is(err, ErrRemoved)
}

// probeListed returns the answers of the other listed peers, and the gravest failure.
func (n *Node) probeListed() (answers []answer, failure error) {
	var mu sync.Mutex
	var probes sync.WaitGroup
	for _, address := range n.listedOthers() {
		probes.Go(func() {
			reply, err := n.request(n.ctx, address, greeting{Purpose: toProbe})
			mu.Lock()
			defer mu.Unlock()
			known := func(a answer) bool { return a.ID == reply.ID }
			switch {
			case err == nil && reply.ID != n.self.ID && !slices.ContainsFunc(answers, known):
				answers = append(answers, reply)
			case err != nil && (failure == nil || isRefusal(err) || errors.Is(err, transport.ErrWrongSecret)):
				failure = fmt.Errorf("--join %s: %w", address, err)
			}
		})
	}
	probes.Wait()
	return answers, failure
}

// joinRound returns nil once this peer is a member.
func (n *Node) joinRound() error {
	answers, failure := n.probeListed()
	if len(answers) == 0 {
		return cmp.Or[error](failure, refusal(errNobodyToJoin.Error()))
	}
	var guide *answer // a member that knows its leader
	for _, a := range answers {
		if a.Origin != nil {
			return n.become(*a.Origin)
		}
		if a.Leader == "" {
			continue
		}
		if guide != nil && guide.Cluster != a.Cluster {
			return refusal(fmt.Sprintf("--join: %s and %s belong to different clusters", guide.Address, a.Address))
		}
		guide = &a
	}
	if guide != nil {
		return n.join(guide.Leader)
	}
	if i := slices.IndexFunc(answers, func(a answer) bool { return a.Cluster != 0 }); i >= 0 {
		return later(fmt.Sprintf("the cluster of %s has no leader", answers[i].Address))
	}
	if failure != nil { // others accept this peer, so the fault lies with that one
		return later(failure.Error())
	}
	return n.found(answers)
}

func (n *Node) join(leader string) error {
	reply, err := n.request(n.ctx, leader, greeting{Purpose: toJoin})
	if err != nil {
		return fmt.Errorf("joining through %s: %w", leader, err)
	}
	if err := n.become(mark{Cluster: reply.Cluster}); err != nil {
		return err
	}
	n.connect(leader, reply.ID)
	return nil
}

// found starts a cluster, if all listed peers agree on the list and this one is the lowest.
func (n *Node) found(others []answer) error {
	founders, ids := []member{n.self}, []uint64{n.self.ID}
	for _, other := range others {
		if other.Name == n.self.Name {
			return refusal(nameInUse(other.member))
		}
		if slices.ContainsFunc(founders, func(m member) bool { return m.Name == other.Name || m.Address == other.Address }) {
			return later(fmt.Sprintf("two founders have the name %q or advertise %s", other.Name, other.Address))
		}
		founders, ids = append(founders, other.member), append(ids, other.ID)
	}
	slices.Sort(ids)
	n.founding.setFounders(ids)
	for _, other := range others {
		if !slices.Equal(other.Founders, ids) {
			return later(fmt.Sprintf("the peer at %s has another --join list, or cannot reach all on it", other.Address))
		}
	}
	slices.SortFunc(founders, func(a, b member) int {
		return cmp.Or(cmp.Compare(bit(a.Observer), bit(b.Observer)), compareAddresses(a.Address, b.Address))
	})
	switch lowest := founders[0]; {
	case lowest.Observer:
		return refusal("every founder has --observer, so none could vote")
	case lowest.ID != n.self.ID:
		return later(fmt.Sprintf("the peer at %s is to found the cluster", lowest.Address))
	}
	return n.become(newOrigin(founders))
}

// compareAddresses puts names first, and then numeric addresses in numeric order.
func compareAddresses(a, b string) int {
	numericA, _ := netip.ParseAddrPort(a)
	numericB, _ := netip.ParseAddrPort(b)
	return cmp.Or(numericA.Compare(numericB), cmp.Compare(a, b))
}

func (n *Node) become(start mark) error {
	_, err := ask(n.ctx, n, func() bool {
		err := n.enter(start)
		if err == nil {
			err = n.startRaft()
		}
		if err != nil {
			n.stop(err)
		}
		return true
	})
	return cmp.Or(n.Err(), err)
}

// checkNotForeign catches a peer that has run alone and is now told to join
// others: it would otherwise go on serving a tree of its own.
func (n *Node) checkNotForeign() error {
	v := n.view.Load()
	if len(v.Members) != 1 || n.identity.Refounded {
		return nil
	}
	answers, _ := n.probeListed()
	for _, a := range answers {
		if a.Cluster != 0 && a.Cluster != v.cluster {
			return fmt.Errorf("--join: the peer at %s belongs to a different cluster, and %s holds a tree of its own: to join, empty that directory", a.Address, n.dir.Path(""))
		}
	}
	return nil
}
