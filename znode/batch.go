package znode

import "time"

// An OriginID names a peer that proposes transactions.
type OriginID uint64

// A Pulse is how far an origin has come: which run of the peer it is, and how
// many transactions of that run have been applied.
type Pulse struct{ Incarnation, Count uint64 }

// A Batch is one entry of the log: consecutive transactions of one origin.
// Only an origin's next transaction applies, so a batch may be sent any number
// of times, and a later one never overtakes a lost one.
type Batch struct {
	Origin OriginID
	// First is the origin's pulse before the first transaction.
	First Pulse
	// Received is how many results of this run the origin has collected.
	Received uint64
	// Time is the origin's clock, in nanoseconds since 1970.
	Time int64
	Txns []Txn
}

// origin keeps results until their peer has them, which may be by snapshot.
type origin struct {
	Pulse
	results []Result // of its last transactions
}

// Apply runs the transactions of b that are due, and calls observe after each
// that had effects. term is that of the log entry; a new one starts an epoch.
func (t *Tree) Apply(term uint64, b *Batch, observe func([]Event)) {
	o := t.origins[b.Origin]
	if o == nil || o.Incarnation < b.First.Incarnation {
		if b.First.Count != 0 {
			return
		}
		o = &origin{Pulse: b.First}
		t.origins[b.Origin] = o
	}
	if o.Incarnation != b.First.Incarnation || o.Count < b.First.Count {
		return
	}
	if kept := o.Count - min(b.Received, o.Count); kept < uint64(len(o.results)) {
		received := len(o.results) - int(kept)
		clear(o.results[:received])
		o.results = o.results[received:]
	}
	for i := o.Count - b.First.Count; i < uint64(len(b.Txns)); i++ {
		var result Result
		var events []Event
		if txn := &b.Txns[i]; !txn.keepalive() {
			t.advanceZxid(term)
			result, events = t.run(b, txn)
		}
		o.Count++
		o.results = append(o.results, result)
		if len(events) > 0 {
			observe(events)
		}
	}
}

func (t *Tree) advanceZxid(term uint64) {
	if term != t.term {
		t.term, t.zxid = term, startOfEpoch(t.zxid.Epoch()+1)
	}
	t.zxid++
}

// Pulse says how far an origin has come. Any change of it is a keepalive for
// all the sessions that the origin hosts.
func (t *Tree) Pulse(id OriginID) Pulse {
	if o := t.origins[id]; o != nil {
		return o.Pulse
	}
	return Pulse{}
}

// Results returns the results of the transactions that an origin proposed
// from that pulse on, as far as they have been applied.
func (t *Tree) Results(id OriginID, from Pulse) []Result {
	o := t.origins[id]
	if o == nil || o.Incarnation != from.Incarnation || o.Count <= from.Count {
		return nil
	}
	return o.results[len(o.results)-int(o.Count-from.Count):]
}

// Refound makes the tree fit to start a new cluster. It drops all sessions,
// and moves to an epoch that the old cluster is not going to have reached.
func (t *Tree) Refound(now time.Time) {
	sinceStart := int64(now.Sub(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)) / time.Second)
	t.term, t.zxid = 0, startOfEpoch(max(t.zxid.Epoch()+1, sinceStart))
	var ops []Op
	for id := range t.sessions {
		ops = append(ops, &CloseSession{ID: id})
	}
	t.run(&Batch{Time: now.UnixNano()}, &Txn{Ops: ops})
	clear(t.origins)
}
