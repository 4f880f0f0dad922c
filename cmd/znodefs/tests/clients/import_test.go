package clients

import (
	"os"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

func TestImportFromZooKeeper(t *testing.T) {
	c := start(t, peertest.Options{})
	address, p := startZooKeeper(t), c.Peers[0]
	theirs, ours := z.Connect(t, address), z.Connect(t, p.ZKAddr)
	amys := z.Grant{Perms: 31, Scheme: "digest", ID: amy}
	with := func(path string, acl ...z.Grant) z.Request {
		return z.Op(z.OpCreate, path, "guarded", acl, z.Persistent)
	}
	theirs.Do(
		z.Create("/app", "top\x00\xff", z.Persistent), z.Op(z.OpCreate, "/app/null", []byte(nil), z.Open, z.Persistent),
		with("/app/amy", amys, z.Grant{Perms: 1, Scheme: "ip", ID: "10.0.0.0/8"}),
		z.Op(z.OpCreateContainer, "/app/queue", "", z.Open, z.Container),
		z.Create("/app/queue/n", "", z.Sequential), z.Create("/app/queue/n", "", z.Sequential),
		z.Create("/app/queue/n", "", z.EphemeralSequential), z.Op(z.OpDelete, "/app/queue/n0000000001", -1),
		with("/app/bob", z.Grant{Perms: 31, Scheme: "digest", ID: "bob:unknown"}),
		with("/app/masked", z.Grant{Perms: 1, Scheme: "world", ID: "anyone"}, z.Grant{Perms: 31, Scheme: "digest", ID: "bob:unknown"}),
		with("/app/sasl", amys, z.Grant{Perms: 31, Scheme: "sasl", ID: "carol"}),
	)
	digests := c.Dir + "/digests"
	z.Must(t, os.WriteFile(digests, []byte("\uFEFFamy:secret\r\n"), 0o600))

	result := p.Run("import", address, "--digest-file", digests)
	z.Expect(t, "the status of a partial import", result.Code, 1)
	contains(t, result.Stdout, "Copied 5 nodes", "Skipped 1 ephemeral")
	contains(t, result.Stderr, "/app/bob: the credentials do not allow", "/app/masked: its ACL hides", `/app/sasl: its ACL names "sasl:carol"`)

	ours.Gets(z.NoAuth, z.Get("/app/amy"))
	ours.Do(z.Login("amy:secret"))
	theirs.Do(z.Login("amy:secret"))
	for _, path := range []string{"/app", "/app/null", "/app/amy", "/app/queue", "/app/queue/n0000000000"} {
		z.Expect(t, "the data of "+path, ours.Do(z.Get(path)).Data(), theirs.Do(z.Get(path)).Data())
		z.Expect(t, "the ACL of "+path, ours.Do(z.Op(z.OpGetACL, path)).ACL(), theirs.Do(z.Op(z.OpGetACL, path)).ACL())
	}
	for _, prefix := range []string{"/", "/app/", "/app/queue/"} {
		next := z.Create(prefix, "", z.Sequential)
		z.Expect(t, "the next name", ours.Do(next).Text(), theirs.Do(next).Text())
	}
	contains(t, p.Run("import", address, "/app").Stderr, "overwrites nothing")
}
