package owner

import (
	"maps"
	"sync"

	"znodefs/fusefs/procfs"
	"znodefs/znode"
)

// Last remembers the last sequential node that each shell made in a directory.
// The zero Last is ready to use.
type Last struct {
	mu      sync.Mutex
	made    map[lastKey]*memory
	purgeAt int
}

type lastKey struct {
	process procfs.Process
	dir     znode.ID
}

// A memory is what one process knows. What its subshell made counts as its own
// only once that has ended without asking, as $(mkdir …) does.
type memory struct {
	own  *Attempt
	lent *Attempt
	by   procfs.Process
}

// An Attempt is a sequential create. It hides older names even if it fails.
type Attempt struct {
	last  *Last
	name  string
	asked bool
}

// Begin records that a lineage is about to make a sequential node in dir.
func (l *Last) Begin(lineage procfs.Lineage, dir znode.ID) *Attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.made) >= l.purgeAt {
		if l.made == nil {
			l.made = map[lastKey]*memory{}
		}
		maps.DeleteFunc(l.made, func(k lastKey, _ *memory) bool { return k.process.Reaped() })
		l.purgeAt = 2*len(l.made) + 1024
	}
	attempt := &Attempt{last: l}
	var subshell procfs.Process
	for _, step := range lineage {
		k := lastKey{step.Process, dir}
		if l.made[k] == nil {
			l.made[k] = new(memory)
		}
		if m := l.made[k]; subshell.PID == 0 {
			*m = memory{own: attempt}
		} else {
			*m = memory{own: m.latest(), lent: attempt, by: subshell}
		}
		if step.Background {
			break
		}
		if step.Subshell {
			subshell = step.Process
		}
	}
	return attempt
}

func (m *memory) latest() *Attempt {
	if m.lent != nil && !m.lent.asked && !m.by.Alive() {
		return m.lent
	}
	return m.own
}

// Succeed gives the attempt its name. It is safe on nil.
func (a *Attempt) Succeed(name string) {
	if a != nil {
		a.last.mu.Lock()
		defer a.last.mu.Unlock()
		a.name = name
	}
}

// Name returns what the nearest process of a lineage last made in dir, or "".
func (l *Last) Name(lineage procfs.Lineage, dir znode.ID) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, step := range lineage {
		if m := l.made[lastKey{step.Process, dir}]; m != nil {
			if *m = (memory{own: m.latest()}); m.own == nil {
				return ""
			}
			m.own.asked = true
			return m.own.name
		}
	}
	return ""
}
