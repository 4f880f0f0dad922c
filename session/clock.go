package session

import (
	"time"

	"golang.org/x/sys/unix"
)

// A bootTime is a reading of CLOCK_BOOTTIME. Unlike Go's monotonic clock it
// counts a suspend, during which the other peers go on counting too.
type bootTime time.Duration

func sinceBoot() bootTime {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail for this clock
	return bootTime(now.Nano())
}

func (t bootTime) elapsed() time.Duration { return time.Duration(sinceBoot() - t) }
