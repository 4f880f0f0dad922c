// Package tuning fits Go's runtime to a peer.
package tuning

import (
	"os"
	"strconv"
	"time"
)

// timerSlack is how late the kernel may end a sleep. Nothing here needs better.
const timerSlack = 2 * time.Millisecond

// Apply is called once, at the start.
func Apply() {
	relaxTimers()
	if os.Getenv("GOGC") == "" {
		go followHeap()
	}
}

// relaxTimers calms the runtime's monitor thread, which each sync of the log sets
// polling every 20 µs: a tenth of a busy peer's time. Later threads and children
// inherit the slack. Only root may set it, and others do without.
func relaxTimers() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		_ = os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, timerSlack.Nanoseconds(), 10), 0)
	}
}
