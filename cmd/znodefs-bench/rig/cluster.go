package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"znodefs/cluster"
)

// A Kind is a way to run servers.
type Kind string

// Every kind answers ZooKeeper's clients.
const (
	ZooKeeper Kind = "ZooKeeper"
	Peers     Kind = "peers"  // znodefs serve
	Mounts    Kind = "mounts" // znodefs mount
)

// A Cluster is servers of one kind, with default settings.
type Cluster struct {
	Servers []*Server
	// Launched is when the latest start of any of them began.
	Launched time.Time

	lab                *Lab
	kind               Kind
	founders, basePort int
}

// Start returns once each of 1 or 3 new servers is serving. A lab has room for one cluster.
func (l *Lab) Start(kind Kind, servers int) (*Cluster, error) {
	basePort, err := l.claimPorts()
	if err != nil {
		return nil, err
	}
	c := &Cluster{lab: l, kind: kind, founders: servers, basePort: basePort}
	for range servers {
		c.add()
	}
	if err := os.WriteFile(c.path("secret"), []byte(cluster.NewSecret()), 0o600); err != nil {
		return nil, err
	}
	return c, c.Launch(c.Servers...)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.lab.Dir, name) }
func (c *Cluster) peerAddr(i int) string   { return loopback(c.basePort + 10 + i) }

// add follows zk-ensemble's layout.
func (c *Cluster) add() *Server {
	i := len(c.Servers)
	s := &Server{index: i, Addr: loopback(c.basePort + i), dir: c.path(strconv.Itoa(i + 1))}
	if c.kind == Mounts {
		s.Mount = filepath.Join(s.dir, "mount")
	}
	c.Servers = append(c.Servers, s)
	return s
}

// Launch starts servers that are down, and returns once they are serving.
func (c *Cluster) Launch(servers ...*Server) error {
	launch := c.launchPeers
	if c.kind == ZooKeeper {
		launch = c.launchZooKeeper
	}
	c.Launched = time.Now()
	if err := launch(servers); err != nil {
		return err
	}
	for _, s := range servers {
		if err := await(patience, s.serving); err != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("%s did not start: %w\n%s", c.kind, err, tail(log))
		}
	}
	return nil
}

func (c *Cluster) launchZooKeeper(servers []*Server) error {
	if _, err := os.Stat("/usr/share/java/zookeeper.jar"); err != nil {
		return fmt.Errorf("install Debian's zookeeper package: %w", err)
	}
	// The script is not waited for, so its process group stays the lab's to kill.
	_, err := c.spawn(servers[0], "bash", c.lab.Ensemble, "start", c.lab.Dir, strconv.Itoa(c.founders), strconv.Itoa(c.basePort))
	for _, s := range servers {
		if err == nil {
			err = await(patience, s.readPID)
		}
	}
	return err
}

func (c *Cluster) launchPeers(servers []*Server) (err error) {
	for _, s := range servers {
		argv := []string{c.lab.Znodefs, "serve"}
		if s.Mount != "" {
			argv = []string{c.lab.Znodefs, "mount", s.Mount}
			if err := c.lab.Defer(func() { _ = exec.Command("fusermount3", "-uz", s.Mount).Run() }); err != nil {
				return err
			}
		}
		argv = append(argv, "--data-dir", s.DataDir(), "--zk-listen", s.Addr)
		if c.founders > 1 {
			join := strings.Join([]string{c.peerAddr(0), c.peerAddr(1), c.peerAddr(2)}, ",")
			argv = append(argv, "--listen", c.peerAddr(s.index), "--join", join, "--secret-file", c.path("secret"))
		}
		if s.process, err = c.spawn(s, argv...); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) spawn(s *Server, argv ...string) (*os.Process, error) {
	var log *os.File
	err := c.lab.acquire(func() (err error) {
		if err = os.MkdirAll(s.dir, 0o755); err == nil {
			log, err = os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		}
		return err
	}, func() { log.Close() })
	if err != nil {
		return nil, err
	}
	cmd := Command(slices.Concat(c.lab.Prefix, argv)...)
	cmd.Stdout, cmd.Stderr = log, log
	err = c.lab.start(cmd)
	return cmd.Process, err
}

// Roles returns the leader, and one follower.
func (c *Cluster) Roles() (leader, follower *Server, err error) {
	err = await(patience, func() error {
		for i, s := range c.Servers {
			if mode, _ := s.report("Mode"); mode == "leader" {
				leader, follower = s, c.Servers[(i+1)%c.founders]
				return nil
			}
		}
		return errors.New("there is no leader")
	})
	return leader, follower, err
}

// Newcomer returns an empty server to Launch: a fourth peer, or in ZooKeeper's
// fixed ensemble a follower that has lost its disk.
func (c *Cluster) Newcomer() (*Server, error) {
	if c.kind != ZooKeeper {
		return c.add(), nil
	}
	_, s, err := c.Roles()
	if err == nil {
		err = s.Stop(syscall.SIGKILL)
	}
	if err != nil {
		return nil, err
	}
	return s, os.RemoveAll(s.DataDir())
}
