package checkpoint

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"znodefs/znode"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a store that knows the digest that goes with each of its marks.
type fixture struct {
	*Store
	tree    *znode.Tree
	digests map[string]uint64
}

func newFixture(t testing.TB) *fixture {
	store, tree, _, err := Open(filepath.Join(t.TempDir(), "tree.db"))
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return &fixture{store, tree, map[string]uint64{}}
}

func (f *fixture) save(t testing.TB, mark string, ops ...znode.Op) {
	t.Helper()
	first := znode.Pulse{Incarnation: 1, Count: f.tree.Pulse(1).Count}
	f.tree.Apply(1, &znode.Batch{Origin: 1, First: first, Received: first.Count, Txns: []znode.Txn{{Ops: ops}}}, func([]znode.Event) {})
	must(t, f.tree.Results(1, first)[0].Err)
	nodes, rest := f.tree.Flush()
	must(t, f.Write(nodes, rest, []byte(mark)))
	f.digests[mark] = f.tree.Digest()
}

func creates(count, size int) (ops []znode.Op) {
	for i := range count {
		ops = append(ops, &znode.Create{Ref: znode.Path(fmt.Sprint("/n", i)), Data: bytes.Repeat([]byte{byte(i)}, size), ACL: znode.OpenACL})
	}
	return ops
}

// smallFixture has had two checkpoints, "first" and "second".
func smallFixture(t testing.TB, nodes int) *fixture {
	f := newFixture(t)
	f.save(t, "first", append(creates(nodes, 40), &znode.SetData{Ref: znode.Path("/n0"), Data: []byte("a secret")})...)
	f.save(t, "second", &znode.Delete{Ref: znode.Path("/n0")},
		&znode.OpenSession{Session: znode.Session{ID: 9}},
		&znode.Create{Ref: znode.Path("/held"), Lifetime: znode.Ephemeral(9), ACL: znode.OpenACL},
		&znode.Lock{Key: znode.LockKey{File: 6}, Locker: znode.Locker{Session: 9}})
	return f
}

func (f *fixture) expect(t testing.TB, mark string, tree *znode.Tree, gotMark []byte) {
	t.Helper()
	if want, known := f.digests[mark]; !known || string(gotMark) != mark || tree.Digest() != want {
		t.Fatalf("got digest %x at mark %q, want %x at %q", tree.Digest(), gotMark, want, mark)
	}
}

func (f *fixture) expectOnDisk(t testing.TB, path, mark string) {
	t.Helper()
	store, tree, gotMark, err := Open(path)
	must(t, err)
	defer store.Close()
	f.expect(t, mark, tree, gotMark)
}

func TestReopenFindsTheLastCheckpointAndClearsLeftovers(t *testing.T) {
	f := smallFixture(t, 100)
	must(t, f.Close())
	must(t, os.WriteFile(f.path+".12345", []byte("half a snapshot"), 0o600))
	f.expectOnDisk(t, f.path, "second")
	expectFiles(t, f.Store, 1)
}

func expectFiles(t *testing.T, s *Store, want int) {
	t.Helper()
	if files, _ := os.ReadDir(filepath.Dir(s.path)); len(files) != want {
		t.Fatalf("the directory holds %v, want %d files", files, want)
	}
}

// A damaged file may also yield the checkpoint before the last, as a torn write
// does. Its mark then makes the peer replay more of the log.
func TestDamagedFileIsRefusedOrHarmless(t *testing.T) {
	f := smallFixture(t, 100)
	must(t, f.Close())
	file, err := os.ReadFile(f.path)
	must(t, err)
	dir, refused, tried := t.TempDir(), 0, 0
	try := func(damage string, content []byte) {
		tried++
		path := filepath.Join(dir, fmt.Sprint(tried))
		must(t, os.WriteFile(path, content, 0o600))
		defer os.Remove(path)
		store, tree, mark, err := Open(path)
		if err != nil {
			refused++
			return
		}
		defer store.Close()
		if want, known := f.digests[string(mark)]; !known || tree.Digest() != want {
			t.Fatalf("%s: served digest %x at mark %q", damage, tree.Digest(), mark)
		}
	}
	page, random := os.Getpagesize(), rand.New(rand.NewPCG(1, 1))
	used := len(bytes.TrimRight(file, "\x00"))
	file = file[:(used/page+1)*page] // bbolt reserves megabytes ahead
	for at := range used {
		for bit := range 8 {
			// A page's first bytes say how to read the rest, so try those most.
			if os.Getenv("ZNODEFS_LONG") != "" || at%page < 48 && random.IntN(3) == 0 || random.IntN(500) == 0 {
				file[at] ^= 1 << bit
				try(fmt.Sprintf("bit %d of byte %d", bit, at), file)
				file[at] ^= 1 << bit
			}
		}
	}
	for length := 0; length < used; length += page / 4 {
		try(fmt.Sprintf("cut to %d bytes", length), file[:length])
	}
	if t.Logf("refused %d of %d", refused, tried); refused == 0 {
		t.Fatal("no damage was noticed")
	}
}
