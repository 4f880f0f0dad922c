package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs-bench/load"
	"znodefs/cmd/znodefs-bench/rig"
)

const wideMethod = `
One measurement each, on three servers unless the row says otherwise. Rows beside ZooKeeper are taken as in the comparison.
Rows beside a local directory run the same command on the disk that holds the data, where nothing is synced or replicated.
`

// slowDisk holds each sync of a server for 2 ms.
var slowDisk = []string{
	"strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null",
	"--trace=fsync,fdatasync", "--inject=fsync,fdatasync:delay_exit=2000",
}

func wideCommand() *cobra.Command {
	return tableCommand("wide", "Print every feature's time, at small and large sizes, as a Markdown table", new(options), (*bench).wide)
}

func (b *bench) wide() error {
	table := newTable("Work", "znodefs", "Beside", "Ratio")
	rows := slices.Concat(sizeRows(), b.crowdRows(), b.scriptRows(), b.treeRows(), b.operationRows())
	err := b.fillTable(table, rows, 1, func(r row, ours, theirs float64) []string {
		if r.beside == "" {
			return []string{"", ""}
		}
		return []string{fmt.Sprintf("%s, %s", r.beside, r.format(theirs)), times(ours / theirs)}
	})
	if err == nil {
		_, err = fmt.Fprint(b.out, table, wideMethod)
	}
	return err
}

var doors = []struct {
	name string
	kind rig.Kind
}{{"Wire", rig.Peers}, {"Mount", rig.Mounts}}

func sizeRows() (rows []row) {
	for _, door := range doors {
		for _, workload := range []string{"read", "write"} {
			name := door.name + " " + workload
			for _, size := range []int{10, 10_000, 1_000_000} {
				rows = append(rows, latencyRow(name+", "+commas(size)+" B", door.kind, load.Config{Workload: workload, Size: size}))
			}
			rows = append(rows, latencyRow(name+", depth 20", door.kind, load.Config{Workload: workload, Depth: 20}))
		}
		rows = append(rows, latencyRow(door.name+" listing, 1,000 names", door.kind, load.Config{Workload: "list"}))
	}
	return rows
}

func (b *bench) crowdRows() (rows []row) {
	many := b.scaled(1000)
	save := latencyRow("Mount save, "+commas(10*many)+" open descriptors", rig.Mounts, load.Config{Workload: "write"})
	save.measure = withDescriptors(10*many, save.measure)
	rows = append(rows, save, throughputRow("Wire write, "+commas(many)+" connections", rig.Peers,
		load.Config{Workload: "write", Workers: many, Conns: (many + 2) / 3}))
	for _, door := range doors {
		rows = append(rows, latencyRow(door.name+" write to the last of "+commas(many)+" watchers", door.kind,
			load.Config{Workload: "watch", Watchers: many, WatchSuffix: "@watch"}))
	}
	for _, r := range []row{
		latencyRow("Wire write, 2 ms sync", rig.Peers, load.Config{Workload: "write"}),
		throughputRow("Wire write, 2 ms sync, 256 workers", rig.Peers, load.Config{Workload: "write", Workers: 256}),
	} {
		r.fresh, r.prefix = 3, slowDisk
		rows = append(rows, r)
	}
	return rows
}

// contended has twelve scripts on three mounts share N turns.
func contended(turn string) string {
	return `: > $M0/file; for M in $M0 $M1 $M2; do for _ in 1 2 3 4; do
		bash -euc 'M=$1; for ((i = 0; i < N / 12; i++)); do ` + turn + `; done' - $M &
	done; done; for job in $(jobs -p); do wait $job; done`
}

func (b *bench) scriptRows() []row {
	each := func(name, text string, beside rig.Kind, operations int) row {
		return row{name: name, kind: rig.Mounts, beside: beside, fresh: 3, format: elapsed, measure: script(text, 12*b.scaled(operations/12))}
	}
	repeat := func(command string) string {
		return `: > $M0/file; for ((i = 0; i < N; i++)); do ` + command + `; done`
	}
	return []row{
		each("`echo > file` in bash", repeat(`echo $i > $M0/file`), local, 1200),
		each("`echo >> file` in bash", repeat(`echo $i >> $M0/file`), local, 1200),
		each("`getfattr` of one stat field, each file", `: > $M0/file; yes $M0/file | head -n $N | xargs getfattr -n user.zk.version`, "", 12_000),
		each("`flock`, 12 rivals, each turn", contended(`flock $M/file true`), local, 600),
		each("`mkdir` lock, 12 rivals, each turn",
			contended(`until mkdir $M/lock@ephemeral 2>&-; do cat $M/lock@gone; done; rmdir $M/lock@ephemeral`), "", 600),
		each("`znodefs lock`, 12 rivals, each turn", contended(`$Z lock $M/lock -- true`), "", 240),
		each("`znodefs status`", repeat(`$Z status --data-dir $D`), "", 60),
	}
}

func (b *bench) treeRows() (rows []row) {
	for _, command := range []struct{ name, text string }{
		{"ls -l", `ls -l $M0/tree/d0`},
		{"find", `find $M0/tree`},
		{"cp -a", `cp -a $M0/tree $M0/copy`},
		{"rm -r", `rm -r $M0/tree`},
	} {
		for _, nodes := range []int{b.scaled(1000), b.scaled(100_000)} {
			rows = append(rows, row{
				name: fmt.Sprintf("`%s`, %s files in one directory", command.name, commas(nodes)), kind: rig.Mounts, beside: local,
				fresh: 3, format: elapsed, measure: onTree(nodes, nodes, script(command.text, 1)),
			})
		}
	}
	return rows
}

func (b *bench) operationRows() (rows []row) {
	for _, nodes := range []int{b.scaled(100_000), b.scaled(1_000_000)} {
		add := func(name string, beside rig.Kind, servers int, measure func(*site) (float64, error)) {
			rows = append(rows, row{
				name: name + ", " + commas(nodes) + " nodes", kind: rig.Peers, beside: beside, fresh: servers, format: elapsed, measure: measure,
			})
		}
		add("Restart of one server after `kill -9`", rig.ZooKeeper, 1, onTree(nodes, 1000, restart))
		add("Join of an empty server", rig.ZooKeeper, 3, onTree(nodes, 1000, join))
		add("`znodefs backup` of one peer", "", 1, onTree(nodes, 1000, script(`$Z backup --data-dir $D backup`, 1)))
		add("`znodefs import` into one peer", "", 1, importFromZooKeeper(nodes))
	}
	return rows
}
