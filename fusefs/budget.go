package fusefs

import "sync/atomic"

const (
	// maxHeld bounds what callers can make the peer hold: each open file's
	// version, drafts, listings and queued events.
	maxHeld = 1 << 30
	// handleCost is charged for any open file, which bounds their number too.
	handleCost = 4 << 10
)

type budget struct{ held atomic.Int64 }

// A charge is one holder's share of the budget.
type charge int64

// set changes a charge to bytes, unless that is a rise past the limit.
func (b *budget) set(c *charge, bytes int) error {
	rise := int64(bytes) - int64(*c)
	if b.held.Add(rise) > maxHeld && rise > 0 {
		b.held.Add(-rise)
		return errOverBudget
	}
	*c = charge(bytes)
	return nil
}

func (b *budget) free(c *charge) { _ = b.set(c, 0) }
