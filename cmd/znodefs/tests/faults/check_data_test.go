package faults

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

const never = time.Duration(math.MaxInt64)

// over is when an op has certainly had all its effect.
func (o op) over() time.Duration {
	if o.Outcome == done || o.Outcome == conflict {
		return o.Return
	}
	return never
}

// frontier returns a function that gives, for rising times, the op of highest
// rank that had returned by then.
func (h history) frontier(rank func(op) int64) func(time.Duration) op {
	waiting := slices.SortedFunc(slices.Values(h), func(a, b op) int { return cmp.Compare(a.Return, b.Return) })
	var highest op
	return func(at time.Duration) op {
		for ; len(waiting) > 0 && waiting[0].Return < at; waiting = waiting[1:] {
			if rank(waiting[0]) > rank(highest) {
				highest = waiting[0]
			}
		}
		return highest
	}
}

// checkLog has the true order of a log's appends, in its final content.
func (h history) checkLog(report reporter, final string) {
	ends, sums := map[string]int64{}, map[int]uint32{0: 0}
	appends := h.of(appendLog).by(func(o op) string { return o.Value })
	size := 0
	for line := range strings.Lines(final) {
		value := strings.TrimSuffix(line, "\n")
		if ends[value] != 0 {
			report("no doubled write", "%q is there twice", value)
		} else if len(appends[value].ending(done, unknown, wrong)) == 0 {
			report("no refused write", "%q is there: %+v", value, appends[value])
		}
		sums[size+len(line)] = crc32.Update(sums[size], crc32.IEEETable, []byte(line))
		size += len(line)
		ends[value] = int64(size)
	}
	lastBefore := h.of(appendLog).ending(done).frontier(func(o op) int64 { return ends[o.Value] })
	for _, o := range h.ending(done) {
		last := lastBefore(o.Call)
		sum, whole := sums[o.Size]
		switch {
		case o.Kind == appendLog && ends[o.Value] == 0:
			report("no lost write", "%+v", o)
		case o.Kind == appendLog && ends[o.Value] < ends[last.Value]:
			report("linearizable writes", "%+v lies before %+v", o, last)
		case o.Kind == appendLog:
		case !whole || o.Kind == readLog && o.Sum != sum:
			report("no false answer", "%+v is no version of the log", o)
		case int64(o.Size) < ends[last.Value]:
			report("no stale read", "%+v lacks %+v", o, last)
		}
	}
}

// checkReads lets a read see a write that has not returned, but none that a
// returned write had replaced when the read began.
func (h history) checkReads(report reporter) {
	writes := map[string]op{}
	for _, o := range h.of(write, swap).ending(done, unknown, wrong) {
		writes[o.Value] = o
	}
	returned := h.of(write, swap).ending(done)
	latestBefore := returned.frontier(func(o op) int64 { return int64(o.Call) })
	highestBefore := returned.frontier(func(o op) int64 { return o.Zxid })
	for _, o := range h.of(read, wireRead).ending(done) {
		source, written := writes[o.Value]
		if o.Value == "initial" || strings.HasSuffix(o.Value, ".0") {
			source, written = op{Outcome: done}, true
		}
		latest, highest, zxid := latestBefore(o.Call), highestBefore(o.Call), cmp.Or(o.Zxid, source.Zxid)
		switch {
		case !written || source.Call > o.Return:
			report("no false answer", "%+v had not been written", o)
		case o.Kind == wireRead:
		case source.over() < latest.Call:
			report("no stale read", "%+v misses %+v", o, latest)
		case zxid != 0 && zxid < highest.Zxid:
			report("no stale read", "%+v misses %+v", o, highest)
		}
	}
}

type register struct {
	value   string
	version int32
}

// A belief is a register, and how many writes of unknown outcome may yet add to
// its version. Searching for the place of each would take exponential time.
type belief struct {
	register
	doubts int32
}

// at spends doubts to reach a version.
func (b belief) at(version int32) (_ belief, possible bool) {
	spent := version - b.version
	return belief{register{b.value, version}, b.doubts - spent}, 0 <= spent && spent <= b.doubts
}

func (b belief) step(o op) (next belief, possible bool) {
	switch {
	case o.Outcome == conflict:
		return b, b.doubts > 0 || o.If != b.version
	case o.Outcome != done:
		return belief{b.register, b.doubts + 1}, true
	case o.Kind == read:
		next, possible = b.at(o.Version)
		return next, possible && (o.Value == b.value || o.Value == doubtful && o.Version > b.version)
	case o.Kind == swap:
		next, possible = b.at(o.If)
		possible = possible && (o.Zxid == 0 || o.Version == o.If+1)
	case o.Zxid != 0:
		next, possible = b.at(o.Version - 1)
	default: // a save, which does not learn its version
		next, possible = b, true
	}
	return belief{register{o.Value, next.version + 1}, next.doubts}, possible
}

// doubtful stands for the value of any write of unknown outcome.
const doubtful = "?"

var registerModel = porcupine.Model{
	Init: func() any { return belief{register: register{value: "initial"}} },
	Step: func(state, input, _ any) (bool, any) {
		next, possible := state.(belief).step(input.(op))
		return possible, next
	},
}

// checkLinearizable judges a register's writes, with its state at the end.
func (h history) checkLinearizable(report reporter, final register) {
	var operations []porcupine.Operation
	end := op{Kind: read, Outcome: done, Value: final.value, Version: final.version}
	for _, o := range h.of(write, swap).ending(done, conflict, unknown, wrong) {
		if o.over() == never {
			o.Return = o.Call // from when it is in doubt
			if o.Value == final.value {
				end.Value = doubtful
			}
		}
		operations = append(operations, porcupine.Operation{Input: o, Call: int64(o.Call), Return: int64(o.Return)})
	}
	operations = append(operations, porcupine.Operation{Input: end, Call: int64(now()), Return: int64(now())})
	if !porcupine.CheckOperations(registerModel, operations) {
		report("linearizable writes", "no order explains the writes to %s, which end in %+v", h[0].Key, final)
	}
}
