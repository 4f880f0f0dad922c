package peertest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"znodefs/cluster"
)

// Options describe each peer of a cluster.
type Options struct {
	// Peers is the number of founders. A single one, the default, has no
	// --listen until the cluster grows.
	Peers int
	// Mount, ZK and HTTP ask for a mount, --zk-listen and --http-listen.
	Mount, ZK, HTTP bool
	// Flags and Env (NAME=value) are added to each peer's own.
	Flags, Env []string
	// Prefix is a command that execs the peer, such as setpriv. For a network
	// namespace use `nsenter --net=FILE`: `ip netns exec` would hide the mount.
	Prefix []string
	// Configure may change each new peer before its first start.
	Configure func(i int, p *Peer)
}

// A Cluster is peers that share a secret and a range of loopback addresses.
type Cluster struct {
	Peers []*Peer
	// Dir holds the peers' files, and is where scripts run.
	Dir string

	t       testing.TB
	options Options
	subnet  string
	hosts   int
}

// Start founds a cluster, and returns once all its peers agree.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	for _, p := range c.Peers {
		p.Launch()
	}
	for _, p := range c.Peers {
		p.awaitServing()
	}
	c.Converge()
	return c
}

// New prepares a cluster's founders without starting them.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	if options.Mount {
		Need(t, "/dev/fuse")
	}
	c := &Cluster{Dir: TempDir(t), t: t, options: options, subnet: claimSubnet(t)}
	must(t, os.WriteFile(c.secretFile(), []byte(cluster.NewSecret()+"\n"), 0o644))
	for range max(options.Peers, 1) {
		c.NewPeer()
	}
	if founder := c.Peers[0]; len(c.Peers) == 1 {
		founder.Addr = ""
		return c
	}
	for _, p := range c.Peers {
		p.Join = addresses(c.Peers)
	}
	return c
}

// claimSubnet reserves 127.x.y.* against all other tests, by an abstract socket.
func claimSubnet(t testing.TB) (subnet string) {
	t.Helper()
	Eventually(t, func() error {
		subnet = fmt.Sprintf("127.%d.%d", 1+rand.IntN(250), rand.IntN(250))
		claim, err := net.Listen("unix", "@znodefs-test-"+subnet)
		if err == nil {
			t.Cleanup(func() { claim.Close() })
		}
		return err
	})
	return subnet
}

// NewHost returns a loopback IP address that nothing else uses.
func (c *Cluster) NewHost() string {
	c.hosts++
	return fmt.Sprintf("%s.%d", c.subnet, c.hosts)
}

func (c *Cluster) secretFile() string { return filepath.Join(c.Dir, "secret") }

func addresses(peers []*Peer) (all []string) {
	for _, p := range peers {
		if p.Addr != "" {
			all = append(all, p.Addr)
		}
	}
	return all
}

// NewPeer prepares one more peer, named p0, p1 and so on, without starting it.
func (c *Cluster) NewPeer() *Peer {
	i, host, o := len(c.Peers), c.NewHost(), c.options
	p := &Peer{
		Name: fmt.Sprint("p", i), DataDir: fmt.Sprint(c.Dir, "/d", i), SecretFile: c.secretFile(),
		Addr: net.JoinHostPort(host, peerPort), Join: addresses(c.Peers),
		Flags: slices.Clone(o.Flags), Env: slices.Clone(o.Env), Prefix: slices.Clone(o.Prefix), cluster: c,
	}
	if o.Mount {
		p.Mount = fmt.Sprint(c.Dir, "/m", i)
	}
	if o.ZK {
		p.ZKAddr = net.JoinHostPort(host, zkPort)
	}
	if o.HTTP {
		p.HTTPAddr = net.JoinHostPort(host, httpPort)
	}
	if o.Configure != nil {
		o.Configure(i, p)
	}
	c.Peers = append(c.Peers, p)
	return p
}

// Add starts one more peer, and returns once it has caught up. A peer that ran
// alone is first restarted with --listen.
func (c *Cluster) Add(flags ...string) *Peer {
	c.t.Helper()
	if first := c.Peers[0]; first.Addr == "" {
		first.Addr = net.JoinHostPort(c.subnet+".1", peerPort)
		first.Restart()
	}
	p := c.NewPeer()
	p.Flags = append(p.Flags, flags...)
	p.Start()
	Eventually(c.t, func() error {
		if status := p.Status(); !status.Ready {
			return fmt.Errorf("%s has not caught up: %+v", p.Name, status)
		}
		return nil
	})
	return p
}

// Live returns the peers that run and are not frozen.
func (c *Cluster) Live() []*Peer {
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *Peer) bool { return p.Process == nil || !p.Running() || p.frozen })
}

// Leader waits until a live peer leads.
func (c *Cluster) Leader() (leader *Peer) {
	c.t.Helper()
	Eventually(c.t, func() error {
		for _, leader = range c.Live() {
			if status, err := leader.TryStatus(); err == nil && status.Role == cluster.RoleLeader {
				return nil
			}
		}
		return errors.New("there is no leader")
	})
	return leader
}

// Followers returns the live peers other than the leader.
func (c *Cluster) Followers() []*Peer {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(c.Live(), func(p *Peer) bool { return p == leader })
}

// Converge waits until all live peers have one leader and one zxid. It fails
// the test if their digests then differ.
func (c *Cluster) Converge() {
	c.t.Helper()
	Eventually(c.t, func() error {
		leader := c.Leader().Status()
		for _, p := range c.Live() {
			status := p.Status()
			if status.Leader != leader.Name || status.Zxid != leader.Zxid || !status.Ready {
				return fmt.Errorf("%s follows %q at zxid %d, but %s is at %d", p.Name, status.Leader, status.Zxid, leader.Name, leader.Zxid)
			}
			if status.Digest != leader.Digest {
				c.t.Fatalf("at zxid %d %s has digest %s, but %s has %s", status.Zxid, p.Name, status.Digest, leader.Name, leader.Digest)
			}
		}
		return nil
	})
}

// Command is the package's Command, to run in Dir. $M0, $M1… are the mount
// points, $D0… the data directories and $ZK0… the ports for ZooKeeper's clients.
func (c *Cluster) Command(argv ...string) *exec.Cmd {
	c.t.Helper()
	cmd := Command(c.t, argv...)
	cmd.Dir = c.Dir
	for i, p := range c.Peers {
		for prefix, value := range map[string]string{"M": p.Mount, "D": p.DataDir, "ZK": p.ZKAddr} {
			if value != "" {
				cmd.Env = append(cmd.Env, fmt.Sprintf("%s%d=%s", prefix, i, value))
			}
		}
	}
	return cmd
}

// Spawn starts a Command.
func (c *Cluster) Spawn(argv ...string) *Process {
	c.t.Helper()
	return Spawn(c.t, c.Command(argv...))
}

// Script starts a script in `bash -eu`, with args as $1 and so on.
func (c *Cluster) Script(script string, args ...string) *Process {
	c.t.Helper()
	return c.Spawn(append([]string{"bash", "-euc", script, "script"}, args...)...)
}

// Sh runs a Script that must succeed, and returns its Output.
func (c *Cluster) Sh(script string, args ...string) string {
	c.t.Helper()
	return c.Script(script, args...).Output()
}
