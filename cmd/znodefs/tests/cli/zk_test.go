package cli

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"os"
	"testing"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/peertest"
)

func connect(t *testing.T, p *peertest.Peer) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect([]string{p.ZKAddr}, peertest.Patience, zk.WithLogInfo(false))
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestImport(t *testing.T) {
	c := start(t, peertest.Options{ZK: true})
	source := peertest.Start(t, peertest.Options{ZK: true}).Peers[0]
	conn := connect(t, source)
	open, private := zk.WorldACL(zk.PermAll), zk.DigestACL(zk.PermAll, "ann", "pass word")
	for _, node := range []zk.CreateRequest{
		{Path: "/a", Acl: open}, {Path: "/a/private", Acl: private}, {Path: "/a/member", Acl: open, Flags: zk.FlagEphemeral},
		{Path: "/b", Acl: open}, {Path: "/b/private", Acl: private},
	} {
		_, err := conn.Create(node.Path, []byte("data"), node.Flags, node.Acl)
		check(t, err)
	}
	p := c.Peers[0]
	c.Sh(`printf '\xef\xbb\xbfann:pass word\r\n' > passwords`)
	contains(t, succeeded(t, p.Run("import", source.ZKAddr, "/a", "--digest-file", c.Dir+"/passwords")), "Copied 2 nodes", "Skipped 1 ephemeral")
	refused(t, p.Run("import", source.ZKAddr, "/a"), 1, "overwrites nothing")
	partial := p.Run("import", source.ZKAddr, "/b")
	equal(t, partial.Code, 1)
	contains(t, partial.Stderr, "/b/private: ", "left out")

	copied := connect(t, p)
	check(t, copied.AddAuth("digest", []byte("ann:pass word")))
	data, _, err := copied.Get("/a/private")
	check(t, err)
	equal(t, string(data), "data")
}

func TestZooKeeperPortOverTLS(t *testing.T) {
	c := prepare(t, peertest.Options{ZK: true})
	peertest.Need(t, "openssl")
	c.Sh(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=peer -addext subjectAltName=DNS:peer -keyout key -out cert`)
	p, cert, key := c.Peers[0], c.Dir+"/cert", c.Dir+"/key"
	p.Flags = []string{"--zk-tls-cert", cert, "--zk-tls-key", key, "--zk-tls-client-ca", cert}
	p.Start()

	pem, err := os.ReadFile(cert)
	check(t, err)
	config := &tls.Config{ServerName: "peer", RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(pem)
	ask := func() string {
		conn, err := tls.Dial("tcp", p.ZKAddr, config)
		check(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, "ruok")
		answer, _ := io.ReadAll(conn)
		return string(answer)
	}
	equal(t, ask(), "")
	identity, err := tls.LoadX509KeyPair(cert, key)
	check(t, err)
	config.Certificates = []tls.Certificate{identity}
	equal(t, ask(), "imok")
}
