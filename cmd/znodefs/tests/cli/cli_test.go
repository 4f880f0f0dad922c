// Package cli tests the commands as real processes.
package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// start runs the test in parallel, on a cluster of its own.
func start(t *testing.T, options peertest.Options) *peertest.Cluster {
	t.Helper()
	t.Parallel()
	return peertest.Start(t, options)
}

// prepare is start for a test that starts the peers itself.
func prepare(t *testing.T, options peertest.Options) *peertest.Cluster {
	t.Helper()
	t.Parallel()
	return peertest.New(t, options)
}

// refused wants an exit status, and one line that names the cause.
func refused(t *testing.T, got peertest.Result, status int, cause string) {
	t.Helper()
	if got.Code != status || !strings.Contains(got.Stderr, cause) || strings.Count(got.Stderr, "\n") != 1 {
		t.Errorf("want status %d and one line with %q, got %+v", status, cause, got)
	}
}

func succeeded(t *testing.T, got peertest.Result) string {
	t.Helper()
	if got.Code != 0 {
		t.Fatalf("failed: %+v", got)
	}
	return got.Stdout
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func awaitEqual[T comparable](t *testing.T, get func() T, want T) {
	t.Helper()
	peertest.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

// alive is false for a zombie too.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
