package faults

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A state is what is there once all faults have healed and all clients have stopped.
type state struct {
	data     map[string]string
	versions map[string]int32
	// tokens are what the commands under `znodefs lock` wrote, in that order.
	tokens []string
}

// finalState reads each mount, because a digest does not cover what the kernel caches.
func (l *lab) finalState() state {
	s := state{data: map[string]string{}, versions: map[string]int32{}}
	for i := range keys {
		for _, key := range []string{fmt.Sprint("registers/", i), fmt.Sprint("logs/", i)} {
			for _, p := range l.Peers {
				data, version := l.readAtRest(p.Path(key))
				if first, seen := s.data[key]; seen && (first != data || s.versions[key] != version) {
					violation(l.t, "equal data", "%s differs on %s", key, p.Name)
				}
				s.data[key], s.versions[key] = data, version
			}
		}
	}
	tokens, err := os.ReadFile(filepath.Join(l.Dir, "tokens"))
	must(l.t, err)
	s.tokens = strings.Fields(string(tokens))
	return s
}

func (l *lab) readAtRest(path string) (string, int32) {
	data, err := os.ReadFile(path)
	must(l.t, err)
	version, err := statField(path, "version")
	must(l.t, err)
	return string(data), int32(version)
}

// A reporter takes a violation of the check that it names.
type reporter func(check, format string, args ...any)

func (h history) check(t *testing.T, final state) {
	counts := map[string]int{}
	report := func(check, format string, args ...any) {
		if counts[check]++; counts[check] <= 5 {
			violation(t, check, format, args...)
		}
	}
	for _, o := range h.ending(wrong) {
		if o.Kind == watch || o.Kind == event {
			report("no missed event", "%+v", o)
		} else {
			report("no false answer", "%+v", o)
		}
	}
	for key, ops := range h.of(appendLog, readLog, statLog).by(key) {
		ops.checkLog(report, final.data[key])
	}
	for key, ops := range h.of(write, swap, read, wireRead).by(key) {
		ops.checkReads(report)
		if value, isRegister := final.data[key]; isRegister {
			ops.checkLinearizable(report, register{value, final.versions[key]})
		}
	}
	for _, ops := range h.ending(done).where(func(o op) bool { return o.Session != 0 && o.Zxid != 0 }).by(session) {
		ops.checkSessionOrder(report)
	}
	for _, holds := range h.of(hold).by(key) {
		holds.checkLock(report)
	}
	checkTokens(report, final.tokens)
	h.checkEvents(report)
	h.checkCoverage(t)
	if len(counts) > 0 {
		t.Log("violations:", counts)
	}
}

// checkCoverage keeps a check from passing for want of anything to judge.
func (h history) checkCoverage(t *testing.T) {
	for _, k := range []kind{write, swap, read, wireRead, appendLog, readLog, statLog, event, watch} {
		if len(h.of(k).ending(done)) == 0 {
			t.Errorf("no %s ever succeeded", k)
		}
	}
	if locks := h.of(hold).by(key); len(locks) != 2 {
		t.Errorf("only %d of the two locks were ever held", len(locks))
	}
}

func (h history) checkLock(report reporter) {
	for i := 1; i < len(h); i++ {
		switch earlier, later := h[i-1], h[i]; {
		case later.Call < earlier.Return:
			report("one holder", "%+v overlaps %+v", later, earlier)
		case later.Zxid <= earlier.Zxid:
			report("rising tokens", "%+v follows %+v", later, earlier)
		}
	}
}

func checkTokens(report reporter, tokens []string) {
	var last int64
	for _, text := range tokens {
		token, _ := strconv.ParseInt(text, 10, 64)
		if token < max(last, 1) {
			report("one command", "the command with token %q still ran after that with %d", text, last)
		}
		last = token
	}
}

// checkSessionOrder wants a wire session never to see a node go back.
func (h history) checkSessionOrder(report reporter) {
	seen := map[string]op{}
	for _, o := range h {
		if o.Zxid < seen[o.Key].Zxid {
			report("session order", "%+v follows %+v", o, seen[o.Key])
		}
		seen[o.Key] = o
	}
}

type eventLine struct {
	kind, state, path string
	zxid              int64
}

func parseEvent(line string) (e eventLine) {
	_, _ = fmt.Sscan(line, &e.kind, &e.state, &e.zxid, &e.path)
	return e
}

// checkEvents holds each stream against all changes that any client knows of.
func (h history) checkEvents(report reporter) {
	paths := map[int64]string{}
	for _, o := range h.ending(done).of(write, swap) {
		if o.Zxid != 0 {
			paths[o.Zxid] = "/" + o.Key
		}
	}
	changes := slices.Sorted(maps.Keys(paths))
	for name, lines := range h.of(event).ending(done).by(session) {
		s := stream{name: name, report: report, changes: changes, paths: paths, owed: map[string]int64{}}
		for _, line := range lines {
			s.take(parseEvent(line.Value))
		}
	}
}

// A stream follows one reader of @events. Each transaction changes one register,
// so only a net difference may skip zxids, or repeat one.
type stream struct {
	name    string
	report  reporter
	changes []int64
	paths   map[int64]string

	last                  int64
	disconnected, excused bool
	inDifference          bool
	owed                  map[string]int64 // changes that the net difference has yet to name
}

func (s *stream) take(e eventLine) {
	if e.kind == "None" {
		s.last, s.disconnected = cmp.Or(s.last, e.zxid), e.state == "Disconnected"
		s.excused = s.excused || s.disconnected
		return
	}
	if e.zxid > s.last {
		s.advance(e)
	} else if e.zxid < s.last || !s.inDifference {
		s.report("event order", "%s: %+v follows zxid %d", s.name, e, s.last)
	}
	delete(s.owed, e.path)
}

func (s *stream) advance(e eventLine) {
	for path, zxid := range s.owed {
		s.report("no missed event", "%s: the net difference lacks %s, changed at %d", s.name, path, zxid)
	}
	clear(s.owed)
	from, _ := slices.BinarySearch(s.changes, s.last+1)
	to, _ := slices.BinarySearch(s.changes, e.zxid)
	for _, zxid := range s.changes[from:to] {
		if s.excused {
			s.owed[s.paths[zxid]] = zxid
		} else {
			s.report("no missed event", "%s: zxid %d is missing before %+v", s.name, zxid, e)
		}
	}
	s.last, s.inDifference, s.excused = e.zxid, s.excused, s.disconnected
}
