package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"os"
	"slices"
	"strings"
	"testing"

	"znodefs/znode"
)

func (f *fixture) stream(t testing.TB) []byte {
	snapshot, err := f.Snapshot()
	must(t, err)
	return drain(t, snapshot)
}

func drain(t testing.TB, snapshot *Snapshot) []byte {
	defer snapshot.Close()
	var stream bytes.Buffer
	written, err := snapshot.WriteTo(&stream)
	must(t, err)
	if written != int64(stream.Len()) {
		t.Fatalf("counted %d bytes, wrote %d", written, stream.Len())
	}
	return stream.Bytes()
}

func parse(stream []byte) (*znode.Tree, []byte, error) {
	return read(bytes.NewReader(stream), func([]znode.Record, []byte, []byte) error { return nil })
}

func TestSnapshotReplacesAnotherStore(t *testing.T) {
	source, target := newFixture(t), smallFixture(t, 30)
	source.save(t, "big", creates(stagingBytes/znode.MaxData+2, znode.MaxData)...)
	snapshot, err := source.Snapshot()
	must(t, err)
	source.save(t, "later", &znode.Delete{Ref: znode.Path("/n1")})
	outgoing, err := target.Snapshot()
	must(t, err)

	staged, err := target.Receive(bytes.NewReader(drain(t, snapshot)))
	must(t, err)
	source.expect(t, "big", staged.Tree, staged.Mark())
	must(t, staged.Install())
	tree, mark, err := parse(drain(t, outgoing))
	must(t, err)
	target.expect(t, "second", tree, mark)

	target.tree = staged.Tree
	target.save(t, "on top", &znode.Delete{Ref: znode.Path("/n2")})
	must(t, target.Close())
	target.expectOnDisk(t, target.path, "on top")
	expectFiles(t, target.Store, 1)
}

func TestStreamHoldsNothingDeleted(t *testing.T) {
	if bytes.Contains(smallFixture(t, 3).stream(t), []byte("a secret")) {
		t.Fatal("a deleted node's data is in the stream")
	}
}

func TestAnyDamageToAStreamIsRefused(t *testing.T) {
	stream := smallFixture(t, 2).stream(t)
	for at := range stream {
		if _, _, err := parse(stream[:at]); err == nil {
			t.Fatalf("accepted the first %d bytes", at)
		}
		for bit := range 8 {
			flipped := slices.Clone(stream)
			flipped[at] ^= 1 << bit
			if _, _, err := parse(flipped); err == nil {
				t.Fatalf("accepted a flip of bit %d of byte %d", bit, at)
			}
		}
	}
}

func TestRefusedStreamSaysWhyAndLeavesTheStoreAlone(t *testing.T) {
	f := smallFixture(t, 3)
	stream := string(f.stream(t))
	for input, want := range map[string]string{
		"":                       "not a znodefs backup",
		"a file of another sort": "not a znodefs backup",
		"znodefs tree 2\n":       "newer format",
		stream[:100]:             "cut short",
		stream + "\n":            "damaged",
	} {
		if _, err := f.Receive(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", input, err, want)
		}
	}
	expectFiles(t, f.Store, 1)
	must(t, f.Close())
	f.expectOnDisk(t, f.path, "second")
}

func TestDamageAfterOpeningIsNotPassedOn(t *testing.T) {
	f := newFixture(t)
	f.save(t, "only", &znode.Create{Ref: znode.Path("/f"), Data: []byte("precious"), ACL: znode.OpenACL})
	content, err := os.ReadFile(f.path)
	must(t, err)
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("P"), int64(bytes.Index(content, []byte("precious"))))
	must(t, err)

	snapshot, err := f.Snapshot()
	must(t, err)
	defer snapshot.Close()
	var stream bytes.Buffer
	_, sendErr := snapshot.WriteTo(&stream)
	if _, _, readErr := parse(stream.Bytes()); sendErr == nil || readErr == nil {
		t.Fatalf("the sender says %v and the receiver %v; want two errors", sendErr, readErr)
	}
}

// FuzzStream gives each input the right final checksum, to reach what lies behind that.
func FuzzStream(f *testing.F) {
	stream := smallFixture(f, 3).stream(f)
	f.Add(stream[:len(stream)-sha256.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := sha256.Sum256(body)
		tree, _, err := parse(slices.Concat(body, sum[:]))
		if err != nil {
			return
		}
		if reached := countBelow(tree.Lookup("/")); reached != tree.Len() {
			t.Fatalf("%d of %d nodes hang from the root", reached, tree.Len())
		}
	})
}

func countBelow(n *znode.Node) int {
	count := 1
	for child := range n.Children() {
		count += countBelow(child)
	}
	return count
}
