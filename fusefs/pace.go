package fusefs

import (
	"maps"
	"time"
)

const (
	firstPause   = 2 * time.Millisecond
	longestPause = 64 * time.Millisecond
	// A name that changes within hotFor of its replay is under constant rewriting.
	hotFor = firstPause / 2
	// recentFor is how long a replayed name counts as one that can wait.
	recentFor = 4 * longestPause
)

// A pace keeps inotify from slowing down the changes that it reports. While names
// change as fast as they are replayed, the helper pauses for longer and longer
// between rounds, so that more changes merge. Any other name ends the pause.
type pace struct {
	replayed map[place]time.Time
	purgeAt  int
	hot      bool // since the last round
	pause    time.Duration
}

// noteChange reports whether the change is news that should not wait.
func (p *pace) noteChange(at place, queued bool) (news bool) {
	age := time.Since(p.replayed[at])
	p.hot = p.hot || queued || age < hotFor
	return !queued && age > recentFor
}

func (p *pace) noteReplay(at place) {
	if len(p.replayed) >= p.purgeAt {
		maps.DeleteFunc(p.replayed, func(_ place, when time.Time) bool { return time.Since(when) > recentFor })
		p.purgeAt = 2*len(p.replayed) + 1024
	}
	p.replayed[at] = time.Now()
}

// nextPause is for after the round that begins now.
func (p *pace) nextPause() time.Duration {
	if p.pause = min(max(2*p.pause, firstPause), longestPause); !p.hot {
		p.pause = 0
	}
	p.hot = false
	return p.pause
}
