// Package queue reads and names the nodes of a lock's queue, as Curator's
// InterProcessMutex and InterProcessReadWriteLock do.
package queue

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/google/uuid"
)

const (
	readMarker  = "__READ__"
	writeMarker = "__WRIT__"
)

var placeName = regexp.MustCompile(`(?:(__READ__|__WRIT__)(\d{10}-lock-)?|lock-)(\d{10})$`)

// A Place is one node in a queue.
type Place struct {
	Name   string
	Number int64
	Shared bool
	// readWrite marks a node of Curator's read-write lock.
	readWrite bool
}

// A Queue is places in the order of their numbers.
type Queue []Place

// Parse picks the places out of a directory's names.
func Parse(names []string) (q Queue) {
	for _, name := range names {
		if parts := placeName.FindStringSubmatch(name); parts != nil {
			number, _ := strconv.ParseInt(parts[3], 10, 64) // ten digits
			q = append(q, Place{Name: name, Number: number, Shared: parts[1] == readMarker, readWrite: parts[1] != "" && parts[2] == ""})
		}
	}
	slices.SortFunc(q, func(a, b Place) int { return cmp.Compare(a.Number, b.Number) })
	return q
}

// Holders is how many places, from the front, hold the lock.
func (q Queue) Holders() int {
	if i := slices.IndexFunc(q, func(p Place) bool { return !p.Shared }); i >= 0 {
		return max(i, 1)
	}
	return len(q)
}

// Blocker returns the nearest earlier place that q[i] must wait for.
func (q Queue) Blocker(i int) (Place, bool) {
	for _, earlier := range slices.Backward(q[:i]) {
		if !earlier.Shared || !q[i].Shared {
			return earlier, true
		}
	}
	return Place{}, false
}

// A Ticket is what a newcomer knows before its node has a number.
//
// Curator's mutex sorts nodes by what follows "lock-", and its read-write lock
// by what follows __READ__ or __WRIT__. To be in order for both, a name has the
// node's own number after the first, and a lower bound of it after the second.
type Ticket struct {
	// Prefix is the node's name without its number.
	Prefix string
	bound  int64
}

// NewTicket prepares to join the end of q.
func (q Queue) NewTicket(shared bool) Ticket {
	marker, bound := writeMarker, int64(0)
	if shared {
		marker = readMarker
	}
	if len(q) > 0 {
		bound = q[len(q)-1].Number + 1
	}
	return Ticket{fmt.Sprintf("_c_%s-%s%010d-lock-", uuid.NewString(), marker, bound), bound}
}

// Overtakes reports whether a client of the read-write lock slipped in ahead
// of q[i] after t was made. Each would then wait for the other, so the holder
// of t must queue again.
func (t Ticket) Overtakes(q Queue, i int) bool {
	return slices.ContainsFunc(q[:i], func(p Place) bool { return p.readWrite && p.Number >= t.bound })
}
