package owner

import (
	"time"

	"znodefs/znode"
)

const orphanCheck = 250 * time.Millisecond

// adoptLocks takes over the file locks of an earlier run. Their descriptors
// went dead with its mount, and the kernel reports no close of those. So the
// session takes no new locks, and ends once its processes have no such descriptor.
func (r *Registry) adoptLocks(tree *znode.Tree, o *owner) {
	r.byID[o.id] = o
	for key, queue := range tree.LockQueues() {
		for _, request := range queue {
			if request.Session == o.id && !request.Held { // its caller has had an error
				r.submit(&znode.Unlock{Key: key, Locker: request.Locker, OnlyWait: true})
			}
		}
	}
	go func() {
		// The mount's session stands for callers that the peer cannot see. Nothing
		// will tell of their end, so they get what a lost peer's would: the timeout.
		if o.isMount() && !r.sleep(r.peer.Timeout()) {
			return
		}
		for _, p := range o.Processes {
			for p.Alive() && p.PID.UsesDeadMount() {
				if !r.sleep(orphanCheck) {
					return
				}
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(o)
	}()
}
