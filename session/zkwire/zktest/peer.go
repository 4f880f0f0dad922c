package zktest

import (
	"log/slog"
	"reflect"
	"testing"
	"time"

	"znodefs/cluster"
	"znodefs/session"
	"znodefs/znode"
)

// Patience is how long anything that should happen may take on a busy machine.
const Patience = time.Minute

// Peer starts a cluster of one inside the test's process.
func Peer(t testing.TB) *session.Peer {
	t.Helper()
	peer, err := session.Open(session.Config{
		DataDir: t.TempDir(), Timeout: Patience, Cluster: cluster.Config{Logger: slog.New(slog.DiscardHandler)},
	})
	Must(t, err)
	t.Cleanup(func() { Must(t, peer.Close()) })
	Eventually(t, "a quorum", peer.Connected)
	return peer
}

// Apply writes to a peer as a mount does.
func Apply(t testing.TB, peer *session.Peer, ops ...znode.Op) {
	t.Helper()
	_, err := peer.Do(t.Context(), znode.Atomically(ops...))
	Must(t, err)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Expect ends the test unless two values are deeply equal.
func Expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Eventually ends the test unless a condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
