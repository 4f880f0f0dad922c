package faults

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
)

// dial returns a connection whose session outlasts any pause of a busy machine.
func dial(t *testing.T, p *peer) *zk.Conn {
	conn := connect(40*time.Second, p.ZKAddr)
	t.Cleanup(conn.Close)
	peertest.Eventually(t, func() error { _, err := conn.Sync("/"); return err })
	return conn
}

func put(t *testing.T, conn *zk.Conn, path, value string) {
	t.Helper()
	_, err := conn.Create(path, []byte(value), 0, openACL)
	must(t, err)
}

func expectValue(t *testing.T, p *peer, path, want string) {
	t.Helper()
	conn := dial(t, p)
	defer conn.Close()
	if got, _, err := conn.Get(path); err != nil || string(got) != want {
		violation(t, "no false answer", "%s has %s as %.40q, %v; want %.40q", p.Name, path, got, err, want)
	}
}

// inParallel calls work with each number below count, and stops at the first error.
func inParallel(t *testing.T, workers, count int, work func(i int) error) {
	t.Helper()
	var next atomic.Int64
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && !t.Failed(); i = int(next.Add(1)) - 1 {
				if err := work(i); err != nil {
					t.Errorf("step %d: %v", i, err)
				}
			}
		})
	}
	if working.Wait(); t.Failed() {
		t.FailNow()
	}
}

// A steadyWriter writes one node over and over, and none of its writes may fail.
type steadyWriter struct {
	writes       atomic.Int64
	longestPause time.Duration
	stop         func()
}

func writeSteadily(t *testing.T, p *peer) *steadyWriter {
	conn, w := dial(t, p), new(steadyWriter)
	put(t, conn, "/steady", "")
	var stopping atomic.Bool
	var working sync.WaitGroup
	working.Go(func() {
		for ; !stopping.Load(); time.Sleep(time.Millisecond) {
			began := time.Now()
			if _, err := conn.Set("/steady", nil, int32(w.writes.Load())); err != nil {
				t.Errorf("a write failed: %v", err)
				return
			}
			w.writes.Add(1)
			w.longestPause = max(w.longestPause, time.Since(began))
		}
	})
	w.stop = func() { stopping.Store(true); working.Wait() }
	t.Cleanup(w.stop)
	return w
}

func (w *steadyWriter) awaitWrites(t *testing.T, count int64) {
	t.Helper()
	goal := w.writes.Load() + count
	peertest.Eventually(t, func() error {
		if left := goal - w.writes.Load(); left > 0 {
			return fmt.Errorf("%d of %d writes have not returned", left, count)
		}
		return nil
	})
}
