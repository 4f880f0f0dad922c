package tuning

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The heap may grow by minHeadroom between collections, or by a share of itself.
	minHeadroom = 32 << 20
	minPercent  = 40
	// Go's smallest goal is 4 MiB times the percentage.
	maxPercent = 100 * minHeadroom / (4 << 20)

	// A peer that allocates less than restingBytes in restingTime is at rest.
	restingTime  = 400 * time.Millisecond
	restingBytes = 256 << 10
)

// followHeap sets the headroom after each collection, and gives memory back once
// a burst of work is over. The heap is mostly a tree that stays: left alone, Go
// would let a large one double, and collect a small one hundreds of times a second.
func followHeap() {
	collected := make(chan struct{}, 1)
	var resting <-chan time.Time
	var allocated, trimmedAt uint64
	for collected <- struct{}{}; ; {
		select {
		case <-collected:
			runtime.AddCleanup(new([16]byte), func(c chan struct{}) { c <- struct{}{} }, collected)
			debug.SetGCPercent(int(min(max(100*minHeadroom/max(read("/gc/heap/live:bytes"), 1), minPercent), maxPercent)))
			if resting != nil {
				continue
			}
		case <-resting:
			if now := read("/gc/heap/allocs:bytes"); now-allocated < restingBytes {
				debug.FreeOSMemory()
				trimmedAt = now
			}
		}
		if allocated, resting = read("/gc/heap/allocs:bytes"), nil; allocated-trimmedAt > minHeadroom/2 {
			resting = time.After(restingTime)
		}
	}
}

func read(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
