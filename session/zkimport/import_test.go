package zkimport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"znodefs/session"
	"znodefs/session/zkwire"
	z "znodefs/session/zkwire/zktest"
	"znodefs/znode"
)

// A scene is two peers. The tests of the command import from ZooKeeper itself.
type scene struct {
	t        *testing.T
	from, to *session.Peer
	server   *zkwire.Server
	source   *z.Client
	options  Options
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{t: t, from: z.Peer(t), to: z.Peer(t)}
	var err error
	s.server, err = zkwire.Listen(s.from, zkwire.Config{Listen: "127.0.0.1:0"})
	z.Must(t, err)
	t.Cleanup(func() { s.server.Close() })
	s.source, s.options.Hosts = z.Connect(t, s.server.Addr().String()), []string{" " + s.server.Addr().String() + ", "}
	return s
}

func create(path, data string) znode.Op {
	return &znode.Create{Ref: znode.Path(path), Data: []byte(data), ACL: znode.OpenACL}
}

// fill makes directories of 1,000 nodes each below /app.
func (s *scene) fill(directories int) {
	z.Apply(s.t, s.from, create("/app", ""))
	for d := range directories {
		ops := []znode.Op{create(fmt.Sprintf("/app/%04d", d), "")}
		for n := range 999 {
			ops = append(ops, create(fmt.Sprintf("/app/%04d/%03d", d, n), "value"))
		}
		z.Apply(s.t, s.from, ops...)
	}
}

func (s *scene) run(progress func()) (Report, error) {
	return Run(s.t.Context(), s.to, s.options, func(int, int) { progress() })
}

func (s *scene) refuses(cause string, progress func()) {
	s.t.Helper()
	if _, err := s.run(progress); err == nil || !strings.Contains(err.Error(), cause) {
		s.t.Fatalf("got %v, want an error with %q", err, cause)
	}
}

func (s *scene) copied() (count int) {
	s.to.Read(func(tree *znode.Tree) { count = tree.Len() - znode.New().Len() })
	return count
}

// whenWriting calls do once, after the import's first transaction.
func (s *scene) whenWriting(do func()) func() {
	done := false
	return func() {
		if !done && s.copied() > 0 {
			done = true
			do()
		}
	}
}

func TestLargeTree(t *testing.T) {
	s, directories := newScene(t), 3
	if os.Getenv("ZNODEFS_LONG") == "1" {
		directories = 1000
	}
	s.fill(directories)
	var done, total int
	report, err := Run(t.Context(), s.to, s.options, func(d, n int) {
		z.Expect(t, "progress goes forward", done <= d && d <= n, true)
		done, total = d, n
	})
	z.Must(t, err)
	z.Expect(t, "report", report, Report{Copied: 1 + 1000*directories, Bytes: int64(5 * 999 * directories)})
	z.Expect(t, "nodes here, and progress left", []int{s.copied(), total - done}, []int{report.Copied, 0})
}

func TestSubtreeBringsItsMissingAncestors(t *testing.T) {
	s := newScene(t)
	z.Apply(t, s.from, create("/a", "theirs"), create("/a/b", "b"), create("/a/b/c", "c"), create("/a/b/c/d", ""), create("/a/b/other", ""))
	z.Apply(t, s.to, create("/a", "ours"))
	s.options.Path = "/a/b/c/"
	report, err := s.run(func() { s.source.Do(z.Create("/a/b/busy", "", z.Sequential)) })
	z.Must(t, err)
	z.Expect(t, "report", report, Report{Copied: 3, Bytes: 2})
	s.to.Read(func(tree *znode.Tree) { z.Expect(t, "/a", string(tree.Lookup("/a").Data()), "ours") })
}

func TestFileAboveTheSubtreeStaysAFile(t *testing.T) {
	s := newScene(t)
	z.Apply(t, s.from, create("/a", ""), create("/a/b", "theirs"))
	z.Apply(t, s.to, &znode.Create{Ref: znode.Path("/a"), Kind: znode.File})
	s.options.Path = "/a/b"
	s.refuses("not a directory", func() {})
	z.Expect(t, "nodes", s.copied(), 1)
}

func TestRootIsCopiedUnlessItHasItsOwn(t *testing.T) {
	s := newScene(t)
	acl := []z.Grant{{Perms: 17, Scheme: "world", ID: "anyone"}}
	s.source.Do(z.Set("/", "theirs"), z.Op(z.OpSetACL, "/", acl, -1))
	z.Apply(t, s.to, &znode.SetData{Ref: znode.Path("/"), Data: []byte("ours")})
	s.refuses("the root has other data", func() {})
	z.Apply(t, s.to, &znode.SetData{Ref: znode.Path("/")})
	_, err := s.run(func() {})
	z.Must(t, err)
	s.to.Read(func(tree *znode.Tree) {
		root := tree.Lookup("/")
		z.Expect(t, "data", string(root.Data()), "theirs")
		z.Expect(t, "ACL", slices.Collect(root.ACL().Grants()), []znode.Grant{{Identity: znode.Anyone, Perms: 17}})
	})
}

func TestChangeOfTheSourceFailsIt(t *testing.T) {
	for name, change := range map[string]z.Request{
		"data":   z.Set("/app", "new"),
		"ACL":    z.Op(z.OpSetACL, "/app", z.Open, -1),
		"create": z.Create("/new", "", z.Persistent),
		"delete": z.Op(z.OpDelete, "/app/leaf", -1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			z.Apply(t, s.from, create("/app", ""), create("/app/leaf", ""))
			_, err := s.run(func() { s.source.Call(change) })
			z.Expect(t, fmt.Sprint(err), errors.Is(err, ErrSourceChanged), true)
			z.Expect(t, "nodes left", s.copied(), 0)
		})
	}
}

func TestLossOfTheSourceFailsIt(t *testing.T) {
	s := newScene(t)
	s.fill(1)
	s.refuses(`reading "/app/0000"`, func() { s.server.Close() })
	z.Expect(t, "nodes left", s.copied(), 0)
}

func TestCancelledImportLeavesNothing(t *testing.T) {
	s := newScene(t)
	s.fill(2)
	ctx, cancel := context.WithCancel(t.Context())
	interrupt := s.whenWriting(cancel)
	_, err := Run(ctx, s.to, s.options, func(int, int) { interrupt() })
	z.Expect(t, fmt.Sprint(err), errors.Is(err, context.Canceled), true)
	z.Expect(t, "nodes left", s.copied(), 0)
}

func TestUndoingSparesWhatOthersWrote(t *testing.T) {
	s := newScene(t)
	s.fill(2)
	s.refuses(`2 copied nodes, such as "/app/0001", are left`, s.whenWriting(func() { z.Apply(t, s.to, create("/app/0001/500", "ours")) }))
	z.Expect(t, "nodes left", s.copied(), 3)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	s := newScene(t)
	s.source.Do(z.Create("/a", "", z.Persistent), z.Create("/b", "", z.Persistent), z.Create("/e", "", z.Ephemeral))
	z.Apply(t, s.to, create("/b", "ours"))
	for path, cause := range map[string]string{
		"": `"/b" exists here`, "/b": `"/b" exists here`, "/c": `the source has no "/c"`, "/e": "is ephemeral",
		"a": "must start with a slash", "/zookeeper/config": "is never imported",
	} {
		s.options.Path = path
		s.refuses(cause, func() {})
	}
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	z.Must(t, err)
	defer closed.Close()
	go func() {
		for conn, err := closed.Accept(); err == nil; conn, err = closed.Accept() {
			conn.Close()
		}
	}()
	for hosts, cause := range map[string]string{"": "no ZooKeeper at", closed.Addr().String(): "no ZooKeeper answers", "127.0.0.1/app": "next argument"} {
		s.options = Options{Hosts: []string{hosts}}
		s.refuses(cause, func() {})
	}
	z.Expect(t, "nodes here", s.copied(), 1)
}

func TestParseDigests(t *testing.T) {
	digests, err := ParseDigests([]byte("\uFEFF# ours\r\n\r\n amy:pass word:2 \r\nbob:#"))
	z.Must(t, err)
	z.Expect(t, "digests", digests, []string{"amy:pass word:2", "bob:#"})
	for file, cause := range map[string]string{"": "no user:password", "a:b\nsecret": "line 2", "\xff\xfea\x00": "not UTF-8", "a:b\rc:secret": "line 1"} {
		if _, err := ParseDigests([]byte(file)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", file, err, cause)
		}
	}
}

func FuzzParseDigests(f *testing.F) {
	f.Add([]byte("\uFEFF# ours\r\n amy:pass word \nbob:x"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if digests, err := ParseDigests(file); err == nil {
			again, err := ParseDigests([]byte("\n" + strings.Join(digests, "\r\n")))
			z.Must(t, err)
			z.Expect(t, "read again", again, digests)
		}
	})
}
