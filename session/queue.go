package session

import (
	"sync"
	"time"

	"znodefs/cluster"
	"znodefs/znode"
)

const (
	// While this many batches are under way, further writes gather into one.
	maxBatchesUnderWay = 2
	// A batch ends with the transaction that takes it past this size.
	batchBytes  = 512 << 10
	maxTxnBytes = cluster.MaxProposal - 2*batchBytes
	// resendAfter is how long without progress means that a batch has vanished.
	resendAfter = 500 * time.Millisecond
)

var keepalive = new(znode.Txn).Encode()

type pendingWrite struct {
	txn       znode.EncodedTxn
	applied   func(*znode.Tree, znode.Result)
	done      func(znode.Result)
	submitted bootTime
	result    znode.Result
	index     uint64 // of the log entry that brought the result
}

func (w *pendingWrite) tellApplied(tree *znode.Tree, result znode.Result) {
	if tell := w.applied; tell != nil {
		w.applied = nil
		tell(tree, result)
	}
}

// A writeQueue numbers this peer's writes, proposes them until they have
// applied, and answers them in order.
type writeQueue struct {
	origin  znode.OriginID
	propose func([]byte)

	mu        sync.Mutex
	pulse     znode.Pulse     // before unapplied[0]
	unapplied []*pendingWrite // of which the first sent are under way
	sent      int
	corked    bool
	batchEnds []uint64 // the pulse's count after each batch under way
	waiting   bootTime // since when there has been no progress
	patience  time.Duration
	confirmed bootTime // when the last write that applied was submitted

	unanswered        []*pendingWrite
	released, settled uint64
	answering         bool
}

func (q *writeQueue) init(origin znode.OriginID, incarnation uint64, propose func([]byte)) {
	q.origin, q.pulse.Incarnation, q.propose, q.patience = origin, incarnation, propose, resendAfter
}

func (q *writeQueue) add(writes []pendingWrite) {
	now := sinceBoot()
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.unapplied) == 0 {
		q.waiting = now
	}
	for i := range writes {
		writes[i].submitted = now
		q.unapplied = append(q.unapplied, &writes[i])
	}
	q.send()
}

func (q *writeQueue) cork(corked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.corked = corked
	q.send()
}

func (q *writeQueue) send() {
	for !q.corked && q.sent < len(q.unapplied) && len(q.batchEnds) < maxBatchesUnderWay {
		batch := znode.Batch{Origin: q.origin, First: q.pulse, Received: q.pulse.Count, Time: time.Now().UnixNano()}
		batch.First.Count += uint64(q.sent)
		txns := make([]znode.EncodedTxn, 0, len(q.unapplied)-q.sent)
		for size := 0; q.sent < len(q.unapplied) && size < batchBytes; q.sent++ {
			txns = append(txns, q.unapplied[q.sent].txn)
			size += len(q.unapplied[q.sent].txn)
		}
		q.batchEnds = append(q.batchEnds, q.pulse.Count+uint64(q.sent))
		q.propose(batch.Encode(txns))
	}
}

// resend proposes everything again. What has applied already is skipped.
func (q *writeQueue) resend() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sent, q.batchEnds, q.waiting, q.patience = 0, nil, sinceBoot(), resendAfter
	q.send()
}

// resendIfStalled backs off, so as not to bury a cluster that is merely slow.
func (q *writeQueue) resendIfStalled() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.unapplied) > 0 && q.waiting.elapsed() > q.patience {
		q.sent, q.batchEnds, q.waiting, q.patience = 0, nil, sinceBoot(), min(2*q.patience, 4*resendAfter)
		q.send()
	}
}

// abandon keeps a write that its caller has given up from being sent again, so
// that it does not surprise anyone long after. Its number must still be used.
func (q *writeQueue) abandon(w *pendingWrite) {
	q.mu.Lock()
	defer q.mu.Unlock()
	w.txn = keepalive
}

// upcoming returns the writes that apply next, and the pulse before them. They
// stay so until the next collect.
func (q *writeQueue) upcoming() ([]*pendingWrite, znode.Pulse) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unapplied, q.pulse
}

// collect takes the results that the tree has for this peer.
func (q *writeQueue) collect(tree *znode.Tree, index uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	results := tree.Results(q.origin, q.pulse)
	if len(results) == 0 {
		return
	}
	applied := q.unapplied[:len(results)]
	for i, w := range applied {
		w.txn, w.result, w.index, q.confirmed = nil, results[i], index, w.submitted
	}
	q.unanswered = append(q.unanswered, applied...)
	clear(applied)
	q.unapplied, q.sent = q.unapplied[len(applied):], max(q.sent-len(applied), 0)
	q.pulse.Count += uint64(len(applied))
	for len(q.batchEnds) > 0 && q.batchEnds[0] <= q.pulse.Count {
		q.batchEnds = q.batchEnds[1:]
	}
	if q.patience = resendAfter; len(q.unapplied) > 0 {
		q.waiting = sinceBoot()
		q.send()
	}
}

// release says that other peers' reads reflect index, and settle that ours do.
func (q *writeQueue) release(index uint64) { q.answer(&q.released, index) }
func (q *writeQueue) settle(index uint64)  { q.answer(&q.settled, index) }

func (q *writeQueue) answer(bound *uint64, index uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	*bound = max(*bound, index)
	if q.answering {
		return // that goroutine will see the new bound, and keeps the order
	}
	q.answering = true
	for due := q.takeDue(); len(due) > 0; due = q.takeDue() {
		q.mu.Unlock()
		for _, w := range due {
			if w.done != nil {
				w.done(w.result)
			}
		}
		clear(due)
		q.mu.Lock()
	}
	q.answering = false
}

func (q *writeQueue) takeDue() []*pendingWrite {
	n := 0
	for n < len(q.unanswered) && q.unanswered[n].index <= min(q.released, q.settled) {
		n++
	}
	due := q.unanswered[:n:n]
	q.unanswered = q.unanswered[n:]
	return due
}

// lastConfirmed is the latest time since which the cluster has heard from us,
// and whether a write is under way that will move it on.
func (q *writeQueue) lastConfirmed() (_ bootTime, busy bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.confirmed, len(q.unapplied) > 0
}
