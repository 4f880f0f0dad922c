package main

import (
	"cmp"
	"slices"
	"time"

	"znodefs/cmd/znodefs-bench/load"
	"znodefs/cmd/znodefs-bench/rig"
)

// local is the kind of a site that is only a directory on the disk.
const local rig.Kind = "local directory"

// A site is one system under measurement, in a lab of its own.
type site struct {
	*bench
	*rig.Cluster
	lab  *rig.Lab
	kind rig.Kind
}

// open starts new servers, each through the command in prefix. The caller closes the site's lab.
func (b *bench) open(kind rig.Kind, servers int, prefix ...string) (*site, error) {
	lab, err := b.lab.Sub()
	if err != nil {
		return nil, err
	}
	s := &site{bench: b, lab: lab, kind: kind}
	b.settle()
	if kind == local {
		s.Cluster = &rig.Cluster{Servers: slices.Repeat([]*rig.Server{{Mount: lab.Dir}}, servers)}
		return s, nil
	}
	lab.Prefix = prefix
	if s.Cluster, err = lab.Start(kind, servers); err != nil {
		lab.Close()
		return nil, err
	}
	if kind == rig.ZooKeeper && b.zkVersion == "" {
		b.zkVersion = s.Servers[0].Version()
	}
	return s, nil
}

// aim points a workload at the servers' mounts, or if they have none at their ports.
func (s *site) aim(c load.Config, servers ...*rig.Server) load.Config {
	for _, server := range servers {
		if server.Mount != "" {
			c.FS = append(c.FS, server.Mount)
		} else {
			c.ZK = append(c.ZK, server.Addr)
		}
	}
	c.LockSuffix, c.Duration = "@ephemeral", cmp.Or(c.Duration, duration(s.seconds))
	return c
}

// drive runs a workload in which every operation must succeed.
func (s *site) drive(c load.Config, servers []*rig.Server) (load.Result, error) {
	r, err := load.Run(s.aim(c, servers...))
	return r, cmp.Or(err, r.Err())
}

// throughput counts operations a second, with the workers spread over all servers.
func (s *site) throughput(c load.Config) (float64, error) {
	r, err := s.drive(c, s.Servers)
	return r.OpsPerSec, err
}

// latency puts one worker on each server in turn, and averages its medians. So
// the leader has the same weight in each system, wherever the election put it.
func (s *site) latency(c load.Config) (mean time.Duration, err error) {
	turns := time.Duration(len(s.Servers))
	c.Duration = duration(s.seconds) / turns
	for i := range s.Servers {
		r, err := s.drive(c, slices.Concat(s.Servers[i:], s.Servers[:i]))
		if err != nil {
			return 0, err
		}
		mean += r.Latency() / turns
	}
	return mean, nil
}

// fill makes /tree, with nodes of 100 B, and returns once every server has them.
func (s *site) fill(nodes, perDirectory int) error {
	c := load.Config{Root: "tree"}
	if s.kind == local {
		return load.Fill(s.aim(c, s.Servers...), nodes, perDirectory)
	}
	for _, server := range s.Servers {
		c.ZK = append(c.ZK, server.Addr)
	}
	err := load.Fill(c, nodes, perDirectory)
	for _, server := range s.Servers {
		if err == nil {
			err = server.AwaitNodes(nodes)
		}
	}
	return err
}

// untilFirstWrite is the time from the latest launch until a new client has written through server.
func (s *site) untilFirstWrite(server *rig.Server) (time.Duration, error) {
	written, err := load.FirstWrite(s.aim(load.Config{}, server))
	return written.Sub(s.Launched), err
}
