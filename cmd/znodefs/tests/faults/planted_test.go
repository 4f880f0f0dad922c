package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

// A bug is one substitution in the product's source. Its check must notice it under some faults.
type bug struct {
	name, check, faults string
	file, right, wrong  string
}

var bugs = []bug{
	{
		"an append is saved like any write", "no lost write", "freeze",
		"fusefs/draft.go", "in.Flags&syscall.O_APPEND != 0", "false",
	},
	{
		"a write that is sent again applies again", "no doubled write", "one-way partition",
		"znode/batch.go", "for i := o.Count - b.First.Count;",
		`for i := range min(o.Count-b.First.Count, uint64(len(b.Txns))) { t.run(b, &b.Txns[i]) }
		for i := o.Count - b.First.Count;`,
	},
	{
		"a write ignores its version", "linearizable writes", "kill",
		"znode/update.go", "err := op.If.Check(n.version); err != nil", "err := op.If.Check(n.version); err != nil && tx.client == nil",
	},
	{
		"the leader does not wait for leases", "no stale read", "partition",
		"cluster/release.go", "if !now.Before(h.until) {", "if true {",
	},
	{
		"exclusive file locks do not block each other", "one holder", "kill",
		"znode/lock.go", "(!r.Shared || !other.Shared)", "r.Shared != other.Shared",
	},
	{
		"lock trusts its session for too long", "one command", "freeze of a lock's holder",
		"cmd/znodefs/lock/lease.go", "asked + safe,", "asked + 10*safe,",
	},
	{
		"a czxid lacks its epoch", "rising tokens", "kill",
		"znode/node.go", "Czxid: n.czxid,", "Czxid: n.czxid & (1<<32 - 1),",
	},
	{
		"a snapshot raises no events for data", "no missed event", "partition",
		"znode/diff.go", "d.each(NodeDataChanged)(path, after)", "d.each(AttrChanged)(path, after)",
	},
	{
		"a watcher is told only once", "no missed event", "partition",
		"session/watches.go", "clear(ws.notified)", "",
	},
	{
		"each event has a goroutine of its own", "event order", "freeze",
		"session/watches.go", "w.Notify(path, event)", "go w.Notify(path, new(*event))",
	},
	{
		"each peer stamps a write with its own clock", "equal digests", "kill",
		"znode/batch.go", "t.advanceZxid(term)", "t.advanceZxid(term); b.Time = time.Now().UnixNano()",
	},
}

// A short run only makes sure that each bug still has its place in the source.
func TestPlantedBugs(t *testing.T) {
	for _, b := range bugs {
		overlay := b.overlay(t)
		t.Run(b.name, func(t *testing.T) {
			peertest.Long(t)
			t.Parallel()
			binary := filepath.Join(t.TempDir(), "znodefs")
			build := peertest.Command(t, "go", "build", "-C", peertest.Root(t), "-buildvcs=false", "-overlay", overlay, "-o", binary, "./cmd/znodefs")
			if result := peertest.Spawn(t, build).WaitFor(5 * peertest.Patience); result.Code != 0 {
				t.Fatal(result.Stderr)
			}
			b.hunt(t, binary)
		})
	}
}

// overlay returns a file for `go build -overlay`.
func (b bug) overlay(t *testing.T) string {
	original, dir := filepath.Join(peertest.Root(t), b.file), t.TempDir()
	source, err := os.ReadFile(original)
	must(t, err)
	if count := strings.Count(string(source), b.right); count != 1 {
		t.Fatalf("%s has %q %d times: plant the bug %q anew", b.file, b.right, count, b.name)
	}
	planted, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(planted, []byte(strings.Replace(string(source), b.right, b.wrong, 1)), 0o644))
	table, err := json.Marshal(map[string]map[string]string{"Replace": {original: planted}})
	must(t, err)
	must(t, os.WriteFile(overlay, table, 0o644))
	return overlay
}

var otherFindings = regexp.MustCompile(`violation \(.*?\)|still after.{0,200}|panic: .*`)

// hunt runs the harness for longer and longer, until the bug's check fails.
func (b bug) hunt(t *testing.T, binary string) {
	harness, err := os.Executable()
	must(t, err)
	for faults := 3; faults < 50; faults *= 2 {
		cmd := peertest.Command(t, harness, "-test.run=^TestFaults$/^3peers$",
			"-only=^"+b.faults+"$", fmt.Sprint("-faults=", faults), fmt.Sprint("-seed=", *seed+uint64(faults)))
		cmd.Env = append(cmd.Env, "ZNODEFS_BINARY="+binary)
		output := peertest.Spawn(t, cmd).WaitFor(10 * peertest.Patience).Stdout
		if _, report, caught := strings.Cut(output, "violation ("+b.check+"): "); caught {
			report, _, _ = strings.Cut(report, "\n")
			t.Logf("%q fails in a run of %d faults: %s", b.check, faults, report)
			return
		}
		t.Logf("a run of %d faults shows only %q", faults, otherFindings.FindAllString(output, 5))
	}
	t.Errorf("%q never failed", b.check)
}
