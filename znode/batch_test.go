package znode

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func ignore([]Event) {}

// Each origin's transaction i appends the byte i to the origin's node. Batches
// are any window on that stream, so they repeat, overlap and leave gaps.
func TestBatchesApplyExactlyOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, saved := newDriver(), savedNodes{}
		paths := map[OriginID]string{7: "/seven", 8: "/eight"}
		d.do(t, nil, create(paths[7], nil), create(paths[8], nil))
		pulses, received, data := map[OriginID]Pulse{}, map[OriginID]uint64{}, map[OriginID]string{}
		zxids := map[OriginID][]Zxid{}
		t.Repeat(map[string]func(*rapid.T){
			"reload": func(t *rapid.T) { d.Tree = saved.load(t, saved.flush(d.Tree)) },
			"batch": func(t *rapid.T) {
				g := generator{t: t}
				origin := oneOf[OriginID](g, 7, 8)
				pulse := pulses[origin]
				run := max(pulse.Incarnation, 2)
				b := &Batch{Origin: origin, First: Pulse{oneOf(g, run, run, run, run, run-1, run+1), rapid.Uint64Range(0, pulse.Count+2).Draw(t, "first")}}
				b.Received = rapid.Uint64Range(0, b.First.Count).Draw(t, "received")
				if b.First.Incarnation > pulse.Incarnation && b.First.Count == 0 {
					pulse, received[origin], zxids[origin] = b.First, 0, nil
				}
				if b.First.Incarnation == pulse.Incarnation && b.First.Count <= pulse.Count {
					received[origin] = max(received[origin], b.Received)
				}
				for i, zxid := uint64(0), d.Zxid(); i < oneOf[uint64](g, 1, 2, 5); i++ {
					at := Pulse{b.First.Incarnation, b.First.Count + i}
					b.Txns = append(b.Txns, Atomically(&SetData{Ref: Path(paths[origin]), Data: []byte{byte(at.Count)}, Append: true}))
					if at == pulse && b.First.Count <= pulse.Count {
						zxid++
						pulse.Count++
						data[origin] += string([]byte{byte(at.Count)})
						zxids[origin] = append(zxids[origin], zxid)
					}
				}
				pulses[origin] = pulse
				d.Apply(d.term, b, ignore)
			},
			"": func(t *rapid.T) {
				for origin, pulse := range pulses {
					expect(t, "pulse", d.Pulse(origin), pulse)
					expect(t, "data", string(d.Lookup(paths[origin]).Data()), data[origin])
					results := d.Results(origin, Pulse{pulse.Incarnation, received[origin]})
					expect(t, "results not yet received", uint64(len(results)), pulse.Count-received[origin])
					for i, result := range results {
						expect(t, "zxid", result.Zxid, zxids[origin][int(received[origin])+i])
					}
				}
			},
		})
	})
}

func TestReceivedResultsAreDropped(t *testing.T) {
	d := newDriver()
	for range 100 {
		d.do(t, nil, &SetData{Ref: Path("/")})
	}
	expect(t, "results kept", len(d.origins[1].results), 1)
}

func TestKeepaliveMovesOnlyThePulse(t *testing.T) {
	d := newDriver()
	d.from(1, Txn{})
	expect(t, "zxid", d.Zxid(), 0)
	expect(t, "pulse", d.Pulse(1), Pulse{1, 1})

	emptyMulti, _ := d.from(1, Txn{Client: &Client{}})
	expect(t, "an empty multi's zxid", emptyMulti.Zxid, 1<<32|1)
}

func TestRefoundDropsSessionsAndRaisesTheEpoch(t *testing.T) {
	d := newDriver()
	key := LockKey{File: RootID}
	d.do(t, nil, &OpenSession{Session{ID: 1}}, &OpenSession{Session{ID: 2}}, create("/kept", nil),
		&Create{Ref: Path("/held"), Lifetime: Ephemeral(1), ACL: OpenACL},
		&Lock{Key: key, Locker: Locker{1, 1}}, &Lock{Key: key, Locker: Locker{2, 1}, Wait: true})

	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, step := range []struct {
		now   time.Time
		epoch int64
	}{{start.Add(time.Hour), 3600}, {start, 3602}, {time.Unix(0, 0), 3604}} {
		d.Refound(step.now)
		expect(t, "epoch", d.Zxid().Epoch(), step.epoch)
		expect(t, "pulse", d.Pulse(1), Pulse{})
		saved := savedNodes{}
		for _, n := range d.nodes {
			d.markUnsaved(n)
		}
		d.Tree = saved.load(t, saved.flush(d.Tree))
		expect(t, "next epoch", d.do(t, nil, &Check{Ref: Path("/kept")}).Zxid.Epoch(), step.epoch+1)
	}
	d.do(t, ErrNoNode, &Check{Ref: Path("/held")})
	d.do(t, ErrSessionExpired, &CloseSession{2})
	expect(t, "lock queue", len(d.LockQueue(key)), 0)
}

// FuzzDecodeBatch wants whatever decodes to encode to the same batch again, to
// apply without a panic, and to leave a tree that can be saved and loaded.
func FuzzDecodeBatch(f *testing.F) {
	txns := rapid.Custom(func(t *rapid.T) EncodedTxn {
		txn := generator{t: t, m: newModel()}.txn(generator.anyOp)
		return txn.Encode()
	})
	for seed := range 30 {
		f.Add(Batch{Origin: 1, First: Pulse{2, 0}}.Encode([]EncodedTxn{txns.Example(seed), txns.Example(seed + 100)}))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		batch, err := DecodeBatch(entry)
		if err != nil {
			return
		}
		var encoded []EncodedTxn
		for _, txn := range batch.Txns {
			encoded = append(encoded, txn.Encode())
		}
		again, err := DecodeBatch(batch.Encode(encoded))
		expect(t, "decoding again", err, nil)
		expect(t, "batch", again, batch)

		d, saved := newDriver(), savedNodes{}
		d.do(t, nil, &OpenSession{Session{ID: 1}}, create("/a", nil), create("/a/b", []byte("x")), create("/b", []byte("y")))
		d.Apply(1, batch, ignore)
		loaded := saved.load(t, saved.flush(d.Tree))
		expect(t, "digest", loaded.Digest(), d.Digest())
		expect(t, "size", loaded.Size(), d.Size())
		expect(t, "difference", countWatchable(loaded, d.Tree), 0)
	})
}

func countWatchable(before, after *Tree) (count int) {
	for e := range Diff(before, after) {
		if e.Type.Watchable() {
			count++
		}
	}
	return count
}
