package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs-bench/rig"
)

// A table is Markdown text.
type table struct{ strings.Builder }

func newTable(heads ...string) *table {
	t := new(table)
	t.add(heads...)
	t.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
	return t
}

func (t *table) add(cells ...string) { fmt.Fprintf(t, "| %s |\n", strings.Join(cells, " | ")) }

// rounded keeps three significant digits.
func rounded(x float64) string {
	switch {
	case x >= 99.95:
		return commas(int(math.Round(x)))
	case x >= 9.995:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

func elapsed(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return rounded(seconds*1e6) + " µs"
	case seconds < 1:
		return rounded(seconds*1e3) + " ms"
	}
	return rounded(seconds) + " s"
}

func perSecond(rate float64) string  { return rounded(rate) + "/s" }
func megabytes(bytes float64) string { return rounded(bytes/1e6) + " MB" }
func percent(share float64) string   { return rounded(100*share) + "%" }
func times(ratio float64) string     { return rounded(ratio) + "×" }

func list(figures []float64, format func(float64) string) (texts []string) {
	for _, figure := range figures {
		texts = append(texts, format(figure))
	}
	return texts
}

func (b *bench) describeMachine() error {
	sync, err := syncTime(b.lab.Dir)
	if err != nil {
		return err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return err
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	processors, _ := os.ReadFile("/proc/cpuinfo")
	model, err := rig.Field(processors, "model name")
	if err != nil {
		model = runtime.GOARCH
	}
	software := "Linux " + strings.TrimSpace(string(kernel))
	if b.zkVersion != "" {
		software += ", ZooKeeper " + b.zkVersion
	}
	_, err = fmt.Fprintf(b.out, "\nServers and clients share %d cores (%s), %.0f GiB and a disk that syncs in %s. %s.\n",
		runtime.NumCPU(), model, float64(system.Totalram)*float64(system.Unit)/(1<<30), elapsed(sync), software)
	return err
}

// syncTime is the median time to overwrite and sync one block.
func syncTime(dir string) (float64, error) {
	file, err := os.OpenFile(filepath.Join(dir, "sync"), os.O_WRONLY|os.O_CREATE|unix.O_DSYNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	took, block := make([]float64, 51), make([]byte, 4096)
	for i := range took {
		start := time.Now()
		if _, err := file.WriteAt(block, 0); err != nil {
			return 0, err
		}
		took[i] = time.Since(start).Seconds()
	}
	return median(took), nil
}
