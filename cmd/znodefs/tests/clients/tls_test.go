package clients

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

func TestTLS(t *testing.T) {
	peertest.Need(t, "openssl")
	t.Parallel()
	c := peertest.New(t, peertest.Options{ZK: true})
	p, cert, key := c.Peers[0], c.Dir+"/cert.pem", c.Dir+"/key.pem"
	c.Sh(`openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext "subjectAltName=IP:${ZK0%:*}" -out cert.pem -keyout key.pem
		cat key.pem cert.pem > both.pem`)
	p.Flags = []string{"--zk-tls-cert", cert, "--zk-tls-key", key, "--zk-tls-client-ca", cert}
	p.Start()
	c.Converge()

	pem, err := os.ReadFile(cert)
	z.Must(t, err)
	pair, err := tls.LoadX509KeyPair(cert, key)
	z.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	dial := func(own ...tls.Certificate) *z.Client {
		conn, err := tls.Dial("tcp", p.ZKAddr, &tls.Config{RootCAs: roots, Certificates: own})
		z.Must(t, err)
		return z.Over(t, conn)
	}
	var client *z.Client
	peertest.Eventually(t, func() error { client = dial(pair); return client.Hello(z.Session{Timeout: 40_000}) })
	large := strings.Repeat("x", 1e6)
	client.Do(z.Create("/large", large, z.Persistent), z.Op(z.OpGetChildren, "/", true))
	z.Expect(t, "the data is whole", client.Do(z.Get("/large")).Text() == large, true)
	z.Expect(t, "refused without a certificate", dial().Hello(z.Session{}) != nil, true)
	z.Expect(t, "refused without TLS", z.Dial(t, p.ZKAddr).Hello(z.Session{}) != nil, true)

	// Debian's zookeeper.jar names only some of the jars that TLS needs.
	output := zkCli(t, p.ZKAddr, "-cp "+jars+"zookeeper.jar:"+jars+"netty-resolver.jar:"+jars+"netty-codec.jar"+
		" -Dzookeeper.client.secure=true -Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty"+
		" -Dzookeeper.ssl.trustStore.location="+cert+" -Dzookeeper.ssl.keyStore.location="+c.Dir+"/both.pem", "create /java\nquit\n")
	contains(t, output, "Created /java")
	z.Expect(t, "events", client.Events(), []string{"children /"})
}
