// Package faults runs real peers under faults, records what their clients see,
// and judges that afterwards. docs/testing.md describes it.
package faults

import (
	"flag"
	"os"
	"testing"
)

var (
	seed       = flag.Uint64("seed", 1, "picks the faults")
	faultCount = flag.Int("faults", 0, "the number of faults for each cluster (default: each kind once, or 250 with ZNODEFS_LONG=1)")
	onlyFaults = flag.String("only", "", "a regular expression for the kinds of fault to use")
)

func TestMain(m *testing.M) {
	if name := os.Getenv(clientVariable); name != "" {
		runClients(name, os.Args[1], os.Args[2:])
		return
	}
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
