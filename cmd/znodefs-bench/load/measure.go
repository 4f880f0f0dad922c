package load

import (
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Result describes one run.
type Result struct {
	Workload   string  `json:"workload"`
	Target     string  `json:"target"`
	Workers    int     `json:"workers"`
	Size       int     `json:"size"`
	Ops        int     `json:"ops"`
	OpsPerSec  float64 `json:"ops_per_s"`
	P50        float64 `json:"p50_us"`
	P99        float64 `json:"p99_us"`
	MaxGap     float64 `json:"max_gap_us"`    // longest any worker went without a success
	CPU        float64 `json:"cpu_us_per_op"` // spent by this process, not by the target
	Errors     int     `json:"errors"`
	FirstError string  `json:"first_error,omitempty"`
}

// Latency is the median time that an operation took.
func (r Result) Latency() time.Duration { return time.Duration(r.P50 * float64(time.Microsecond)) }

// measure repeats each op in its own goroutine until d has passed or, if limit
// is positive, that many have been started.
func measure(ops []op, d time.Duration, limit int64) Result {
	var (
		r       Result
		all     []time.Duration
		mu      sync.Mutex
		wg      sync.WaitGroup
		started atomic.Int64
	)
	cpu, start := cpuTime(), time.Now()
	for _, do := range ops {
		wg.Go(func() {
			var took []time.Duration
			var gap, lastOK time.Duration
			for now := time.Duration(0); now < d && (limit <= 0 || started.Add(1) <= limit); {
				t, err := do()
				now = time.Since(start)
				gap = max(gap, now-lastOK)
				if err == nil {
					took, lastOK = append(took, t), now
					continue
				}
				mu.Lock()
				if r.Errors++; r.Errors == 1 {
					r.FirstError = err.Error()
				}
				mu.Unlock()
				time.Sleep(time.Millisecond)
			}
			mu.Lock()
			defer mu.Unlock()
			all = append(all, took...)
			r.MaxGap = max(r.MaxGap, micros(gap))
		})
	}
	wg.Wait()
	elapsed, cpu := time.Since(start), cpuTime()-cpu
	if r.Ops = len(all); r.Ops > 0 {
		slices.Sort(all)
		r.OpsPerSec = float64(int(10*float64(r.Ops)/elapsed.Seconds())) / 10
		r.P50, r.P99 = micros(all[r.Ops/2]), micros(all[r.Ops*99/100])
		r.CPU = micros(cpu / time.Duration(r.Ops))
	}
	return r
}

func micros(d time.Duration) float64 { return float64(d/100) / 10 }

func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // cannot fail with these arguments
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}
