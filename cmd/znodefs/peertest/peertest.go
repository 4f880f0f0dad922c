// Package peertest runs real znodefs processes for tests.
//
//	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
//	c.Sh(`echo hello > $M0/greeting`)
//	c.Leader().Kill()
//
// Whatever it starts ends with the test, and a failed test shows the peers' logs.
package peertest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	// Patience is how long anything that should happen may take on a busy machine.
	Patience  = 60 * time.Second
	pollEvery = 20 * time.Millisecond
)

// Eventually fails the test unless check returns nil within Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(pollEvery) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
	}
}

// Need skips the test, or under CI=true fails it, if a program or an absolute path is missing.
func Need(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		_, err := exec.LookPath(tool)
		if strings.HasPrefix(tool, "/") {
			_, err = os.Stat(tool)
		}
		if err != nil {
			Lacks(t, tool)
		}
	}
}

// NeedRoot is Need for root's privileges.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
}

// Lacks skips the test for want of something, or under CI=true fails it.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Long skips the test unless ZNODEFS_LONG=1.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("ZNODEFS_LONG") != "1" {
		t.Skip("a long test: set ZNODEFS_LONG=1")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
