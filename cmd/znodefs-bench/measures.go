package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"znodefs/cmd/znodefs-bench/load"
	"znodefs/cmd/znodefs-bench/rig"
)

// The ways to take a row's figure.

func latencyRow(name string, kind rig.Kind, c load.Config) row {
	return row{name: name, kind: kind, beside: rig.ZooKeeper, format: elapsed, measure: func(s *site) (float64, error) {
		return inSeconds(s.latency(c))
	}}
}

func throughputRow(name string, kind rig.Kind, c load.Config) row {
	return row{name: name, kind: kind, beside: rig.ZooKeeper, format: perSecond, measure: func(s *site) (float64, error) {
		return s.throughput(c)
	}}
}

func inSeconds(d time.Duration, err error) (float64, error) { return d.Seconds(), err }

func resident(nodes int) func(*site) (float64, error) {
	return func(s *site) (largest float64, err error) {
		if err := s.fill(nodes, 1000); err != nil {
			return 0, err
		}
		time.Sleep(time.Second)
		for _, server := range s.Servers {
			size, err := server.Resident()
			if err != nil {
				return 0, err
			}
			largest = max(largest, float64(size))
		}
		return largest, nil
	}
}

func start(s *site) (float64, error) { return inSeconds(s.untilFirstWrite(s.Servers[0])) }

func pause(signal syscall.Signal) func(*site) (float64, error) {
	return func(s *site) (float64, error) {
		leader, follower, err := s.Roles()
		if err != nil {
			return 0, err
		}
		return inSeconds(load.Pause(s.aim(load.Config{}, follower), func() error { return leader.Signal(signal) }))
	}
}

func idle(s *site) (float64, error) { return rig.Busiest(s.Servers, duration(4*s.seconds)) }

// script times bash, and divides by the number of operations that it does.
func script(text string, operations int) func(*site) (float64, error) {
	return func(s *site) (float64, error) {
		cmd := rig.Command("bash", "-euc", text)
		cmd.Dir = s.lab.Dir
		cmd.Env = append(cmd.Env, "Z="+s.lab.Znodefs, "D="+s.Servers[0].DataDir(), fmt.Sprint("N=", operations))
		for i, server := range s.Servers {
			cmd.Env = append(cmd.Env, fmt.Sprint("M", i, "=", server.Mount))
		}
		took, err := s.lab.Time(cmd)
		return took.Seconds() / float64(operations), err
	}
}

// onTree takes a figure once /tree has that many nodes.
func onTree(nodes, perDirectory int, measure func(*site) (float64, error)) func(*site) (float64, error) {
	return func(s *site) (float64, error) {
		if err := s.fill(nodes, perDirectory); err != nil {
			return 0, err
		}
		rig.Settle(s.Servers)
		return measure(s)
	}
}

// withDescriptors takes a figure while this process has that many more files open.
func withDescriptors(count int, measure func(*site) (float64, error)) func(*site) (float64, error) {
	return func(s *site) (float64, error) {
		for range count {
			file, err := os.Open(filepath.Join(s.lab.Dir, "secret"))
			if err != nil {
				return 0, err
			}
			defer file.Close()
		}
		return measure(s)
	}
}

func restart(s *site) (float64, error) {
	server := s.Servers[0]
	if err := cmp.Or(server.Stop(syscall.SIGKILL), s.Launch(server)); err != nil {
		return 0, err
	}
	return inSeconds(s.untilFirstWrite(server))
}

func join(s *site) (float64, error) {
	server, err := s.Newcomer()
	if err == nil {
		err = s.Launch(server)
	}
	if err != nil {
		return 0, err
	}
	return inSeconds(s.untilFirstWrite(server))
}

// importFromZooKeeper copies a ZooKeeper server's tree of that many nodes.
func importFromZooKeeper(nodes int) func(*site) (float64, error) {
	return func(s *site) (float64, error) {
		source, err := s.open(rig.ZooKeeper, 1)
		if err != nil {
			return 0, err
		}
		defer source.lab.Close()
		if err := source.fill(nodes, 1000); err != nil {
			return 0, err
		}
		return script(`$Z import --data-dir $D `+source.Servers[0].Addr, 1)(s)
	}
}
