package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

type kind string

const (
	write     kind = "write"      // Value to Key; the wire learns Version and Zxid
	swap      kind = "swap"       // the same, if Key is at version If
	read      kind = "read"       // Value from Key, on a mount or after sync
	wireRead  kind = "wire read"  // Value and Zxid from Key, without sync
	appendLog kind = "append"     // Value to Key
	readLog   kind = "read log"   // Size and Sum of Key
	statLog   kind = "stat log"   // Size of Key
	hold      kind = "hold"       // the lock Key with the token Zxid, throughout
	event     kind = "event"      // Value is a line of the stream Session
	watch     kind = "wire watch" // it fired
)

type outcome string

const (
	done     outcome = "done"
	conflict outcome = "conflict" // on another version
	refused  outcome = "refused"  // certainly without effect
	unknown  outcome = "unknown"
	wrong    outcome = "wrong" // an answer that no fault excuses
)

// An op is one thing that a client did, with the times between which it happened.
type op struct {
	Client       string
	Kind         kind
	Key, Value   string `json:",omitzero"`
	Call, Return time.Duration
	Outcome      outcome
	Error        string `json:",omitzero"`

	If, Version   int32  `json:",omitzero"`
	Zxid, Session int64  `json:",omitzero"`
	Size          int    `json:",omitzero"`
	Sum           uint32 `json:",omitzero"`
}

// A history is in the order of the calls.
type history []op

func readHistory(t *testing.T, path string) (h history) {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var o op
		must(t, decoder.Decode(&o))
		h = append(h, o)
	}
	slices.SortStableFunc(h, func(a, b op) int { return cmp.Compare(a.Call, b.Call) })
	return h
}

func (h history) of(kinds ...kind) history {
	return h.where(func(o op) bool { return slices.Contains(kinds, o.Kind) })
}

func (h history) ending(outcomes ...outcome) history {
	return h.where(func(o op) bool { return slices.Contains(outcomes, o.Outcome) })
}

func (h history) where(wanted func(op) bool) (some history) {
	for _, o := range h {
		if wanted(o) {
			some = append(some, o)
		}
	}
	return some
}

func (h history) by(group func(op) string) map[string]history {
	groups := map[string]history{}
	for _, o := range h {
		groups[group(o)] = append(groups[group(o)], o)
	}
	return groups
}

func key(o op) string     { return o.Key }
func session(o op) string { return fmt.Sprint(o.Client, " ", o.Session) }

func (h history) summary() string {
	count := func(kinds ...kind) int { return len(h.of(kinds...).ending(done)) }
	return fmt.Sprintf("%d writes (and %d of unknown outcome), %d reads, %d holds of a lock, %d events",
		count(write, swap, appendLog), len(h.of(write, swap, appendLog).ending(unknown)),
		count(read, wireRead, readLog, statLog), count(hold), count(event, watch))
}
