package main

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs-bench/load"
	"znodefs/cmd/znodefs-bench/rig"
)

const compareMethod = `
Three peers beside three ZooKeeper servers warmed for %g s, with default settings and 100 B values.
A figure is the median of %d rounds of %g s. The systems take turns, and each waits until all servers are idle.
One worker runs on each server in turn, its watcher on the next, and the figure is the mean of its three median latencies.
Many workers share %d sessions, or the three mounts. A mount is compared with ZooKeeper's native client.
Memory (one round), starts and pauses are taken on new servers. Memory and CPU are those of the server that uses most.
A pause is the longest wait of a writer on a follower.
`

// A target judges znodefs's figure beside ZooKeeper's.
type target struct {
	text string
	met  func(ours, theirs float64) bool
}

func atMost(ratio float64) target {
	return target{fmt.Sprintf("≤ %g×", ratio), func(ours, theirs float64) bool { return ours <= ratio*theirs }}
}

func atLeast(ratio float64) target {
	return target{fmt.Sprintf("≥ %g×", ratio), func(ours, theirs float64) bool { return ours >= ratio*theirs }}
}

func compareCommand() *cobra.Command {
	var rounds, conns int
	cmd := tableCommand("compare", "Print znodefs beside ZooKeeper, with the targets, as a Markdown table", new(options),
		func(b *bench) error { return b.compare(rounds, conns) })
	cmd.Flags().IntVar(&rounds, "rounds", 3, "measurements behind each median")
	cmd.Flags().IntVar(&conns, "conns", 1, "sessions for each server in the rows with many workers")
	return cmd
}

func (b *bench) compare(rounds, conns int) error {
	if min(rounds, conns) < 1 {
		return errors.New("--rounds and --conns must be positive")
	}
	table := newTable("Work", "znodefs", "ZooKeeper", "Ratio", "Target", "Met")
	err := b.fillTable(table, b.targetRows(conns), rounds, func(r row, ours, theirs float64) []string {
		met := "**no**"
		if r.target.met(ours, theirs) {
			met = "yes"
		}
		return []string{r.format(theirs), times(ours / theirs), r.target.text, met}
	})
	if err == nil {
		_, err = fmt.Fprintf(b.out, "%s"+compareMethod, table, b.warm, rounds, b.seconds, 3*conns)
	}
	return err
}

func (b *bench) targetRows(conns int) []row {
	latency := func(name string, kind rig.Kind, workload string, t target) row {
		return latencyRow(name+": latency", kind, load.Config{Workload: workload}).wants(t)
	}
	throughput := func(name string, kind rig.Kind, workload string, workers int, t target) row {
		return throughputRow(name+": throughput", kind, load.Config{Workload: workload, Workers: workers, Conns: conns}).wants(t)
	}
	nodes := b.scaled(200_000)
	return []row{
		latency("Wire read, one worker", rig.Peers, "read", atMost(0.5)),
		latency("Wire write, one worker", rig.Peers, "write", atMost(0.9)),
		latency("Wire watch, one worker", rig.Peers, "watch", atMost(0.9)),
		throughput("Wire read, 256 workers", rig.Peers, "read", 256, atLeast(2)),
		throughput("Wire write, 256 workers", rig.Peers, "write", 256, atLeast(2)),
		throughput("Wire lock, 256 workers", rig.Peers, "lock", 256, atLeast(2)),
		throughput("Wire create, 256 workers", rig.Peers, "create", 256, atLeast(2)),
		latency("Mount read (open, read, close), one worker", rig.Mounts, "read", atMost(0.5)),
		latency("Mount save, one worker", rig.Mounts, "write", atMost(1.5)),
		throughput("Mount saves, 16 workers", rig.Mounts, "write", 16, atLeast(0.6)),
		latency("Mount lock (`mkdir` and `rmdir` of `@ephemeral`)", rig.Mounts, "lock", atMost(1.5)),
		latency("Mount save to inotify event on another peer", rig.Mounts, "watch", atMost(1.5)),
		{
			name: "Resident memory at " + commas(nodes) + " nodes", kind: rig.Peers, beside: rig.ZooKeeper, fresh: 3, once: true,
			measure: resident(nodes), format: megabytes, target: atMost(0.33),
		},
		{
			name: "Start of one peer to first write", kind: rig.Peers, beside: rig.ZooKeeper, fresh: 1,
			measure: start, format: elapsed, target: atMost(0.2),
		},
		{
			name: "Write pause, leader killed", kind: rig.Peers, beside: rig.ZooKeeper, fresh: 3,
			measure: pause(syscall.SIGKILL), format: elapsed, target: atMost(1),
		},
		{
			name: "Write pause, leader frozen", kind: rig.Peers, beside: rig.ZooKeeper, fresh: 3,
			measure: pause(syscall.SIGSTOP), format: elapsed, target: atMost(0.2),
		},
		{
			name: "Idle CPU of a mounted peer, share of a core", kind: rig.Mounts, beside: rig.ZooKeeper, once: true,
			measure: idle, format: percent, target: target{"< 1%", func(ours, _ float64) bool { return ours < 0.01 }},
		},
	}
}

func (r row) wants(t target) row {
	r.target = t
	return r
}
