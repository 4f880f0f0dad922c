package znode

import (
	"fmt"
	"time"
)

// A driver feeds a tree as the log does, through the encoding of entries.
type driver struct {
	*Tree
	term uint64
	now  int64
}

func newDriver() *driver { return &driver{Tree: New(), term: 1, now: 1.8e18} }

func (d *driver) from(origin OriginID, txn Txn) (result Result, events []string) {
	d.now += int64(time.Millisecond)
	first := Pulse{1, d.Pulse(origin).Count}
	batch, err := DecodeBatch(Batch{Origin: origin, First: first, Received: first.Count, Time: d.now}.Encode([]EncodedTxn{txn.Encode()}))
	if err != nil {
		panic(err)
	}
	d.Apply(d.term, batch, func(emitted []Event) {
		for _, e := range emitted {
			if e.Zxid != d.Zxid() {
				panic("an event lacks its transaction's zxid")
			}
			events = append(events, describe(e))
		}
	})
	return d.Results(origin, first)[0], events
}

// do runs one transaction, which must end in want.
func (d *driver) do(t failer, want error, ops ...Op) Result {
	t.Helper()
	result, _ := d.from(1, Atomically(ops...))
	expect(t, fmt.Sprintf("error of %T", ops[result.Failed]), result.Err, want)
	return result
}

func describe(e Event) string {
	switch e.Type {
	case LockChanged:
		return fmt.Sprint(e.Type, " ", e.Lock)
	case SessionEnded, SessionPlaced:
		return fmt.Sprint(e.Type, " ", e.Session)
	}
	return fmt.Sprint(e.Type, " ", e.Path)
}

func create(path string, data []byte) *Create {
	return &Create{Ref: Path(path), Data: data, ACL: OpenACL}
}

// savedNodes stands for a checkpoint.
type savedNodes map[ID][]byte

func (s savedNodes) flush(tree *Tree) (rest []byte) {
	records, rest := tree.Flush()
	for _, r := range records {
		if s[r.ID] = r.Value; r.Value == nil {
			delete(s, r.ID)
		}
	}
	return rest
}

func (s savedNodes) load(t failer, rest []byte) *Tree {
	var loader Loader
	for _, value := range s {
		_, err := loader.Add(value)
		expect(t, "loading a node", err, nil)
	}
	tree, err := loader.Finish(rest)
	expect(t, "loading", err, nil)
	return tree
}
