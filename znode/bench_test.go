package znode

import (
	"fmt"
	"runtime"
	"testing"
)

var value = make([]byte, 100)

func fill(b *testing.B, dirs, each int) (d *driver, paths []string) {
	d = newDriver()
	for dir := range dirs {
		ops := []Op{create(fmt.Sprint("/d", dir), nil)}
		for i := range each {
			paths = append(paths, fmt.Sprintf("/d%d/n%d", dir, i))
			ops = append(ops, create(paths[len(paths)-1], value))
		}
		d.do(b, nil, ops...)
	}
	return d, paths
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkMillionNodes(b *testing.B)            { benchmarkTree(b, 1000, 1000) }
func BenchmarkHundredThousandChildren(b *testing.B) { benchmarkTree(b, 1, 100_000) }

func benchmarkTree(b *testing.B, dirs, each int) {
	d, paths := fill(b, dirs, each)
	saved := savedNodes{}
	rest := saved.flush(d.Tree)
	step := 0
	scattered := func() string { step++; return paths[step*7919%len(paths)] }
	apply := func(ops ...Op) {
		first := d.Pulse(1)
		d.Apply(1, &Batch{Origin: 1, First: first, Received: first.Count, Txns: []Txn{{Ops: ops}}}, ignore)
		if err := d.Results(1, first)[0].Err; err != nil {
			b.Fatal(err)
		}
	}
	run := func(name string, once func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				once()
			}
		})
	}
	run("Lookup", func() { d.Lookup(scattered()).Stat() })
	run("SetData", func() { apply(&SetData{Ref: Path(scattered()), Data: value}) })
	run("CreateAndDelete", func() { p := scattered() + "x"; apply(create(p, value)); apply(&Delete{Ref: Path(p)}) })
	run("List", func() {
		for child := range d.Lookup("/d0").Children() {
			_ = child.Name()
		}
	})
	run("RenameThereAndBack", func() {
		apply(&Rename{From: Path("/d0"), To: Path("/moved")}, &Rename{From: Path("/moved"), To: Path("/d0")})
	})
	run("Diff", func() { countWatchable(d.Tree, d.Tree) })
	b.Run("Load", func(b *testing.B) {
		before := heapBytes()
		var tree *Tree
		for b.Loop() {
			tree = saved.load(b, rest)
		}
		b.ReportMetric((heapBytes()-before)/float64(tree.Len()), "B/node")
	})
}
