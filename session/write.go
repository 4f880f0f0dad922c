package session

import (
	"context"
	"time"

	"znodefs/znode"
)

// A Write is a transaction and what to do with its result.
type Write struct {
	Txn znode.Txn
	// Applied, unless nil, is called before Done, with the tree just as Txn left
	// it, or with nil if a snapshot took the peer past that moment. The rules of
	// Observer.Changed hold for it, and Observer.Settle follows.
	Applied func(*znode.Tree, znode.Result)
	// Done, unless nil, is called once the result may be made known, however
	// long that takes. It may read and submit, but must not block.
	Done func(znode.Result)
}

// Submit sends writes without waiting. Each applies exactly once, through any
// number of elections. They apply, and are done, in the order of submission.
// The caller bounds how many it has under way.
func (p *Peer) Submit(writes ...Write) {
	pending := make([]pendingWrite, len(writes))
	for i := range writes {
		pending[i] = pendingWrite{txn: encode(&writes[i].Txn), applied: writes[i].Applied, done: writes[i].Done}
	}
	p.writes.add(pending)
}

// Cork holds all writes back for a moment, keepalives too, so that they share a
// log entry. Calls do not nest.
func (p *Peer) Cork() { p.writes.cork(true) }

// Uncork sends what Cork has held back.
func (p *Peer) Uncork() { p.writes.cork(false) }

// encode turns a transaction that the log would never take into a failure.
// Otherwise it would be sent for ever, with all later ones waiting behind it.
func encode(txn *znode.Txn) znode.EncodedTxn {
	if encoded := txn.Encode(); len(encoded) <= maxTxnBytes {
		return encoded
	}
	return new(znode.Atomically(&znode.Fail{Err: znode.ErrDataTooLarge})).Encode()
}

// Do applies txn and returns its result, with the result's Err as the error.
// It waits up to QuorumWait for a leader, then up to the session timeout.
func (p *Peer) Do(ctx context.Context, txn znode.Txn) (znode.Result, error) {
	if known, _ := p.node.Leader(); !known {
		if err := p.Sync(ctx); err != nil {
			return znode.Result{}, err
		}
	}
	timeout := time.NewTimer(p.timeout)
	defer timeout.Stop()
	return p.await(ctx, txn, timeout.C)
}

// Insist is Do without time limits, for a caller that cannot report an error.
func (p *Peer) Insist(ctx context.Context, txn znode.Txn) (znode.Result, error) {
	return p.await(ctx, txn, nil)
}

func (p *Peer) await(ctx context.Context, txn znode.Txn, timeout <-chan time.Time) (_ znode.Result, err error) {
	done := make(chan znode.Result, 1)
	pending := []pendingWrite{{txn: encode(&txn), done: func(r znode.Result) { done <- r }}}
	p.writes.add(pending)
	select {
	case result := <-done:
		return result, result.Err
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-timeout:
		err = ErrOutcomeUnknown
	case <-p.closed:
		err = ErrOutcomeUnknown
	case <-p.node.Done():
		err = ErrOutcomeUnknown
	}
	p.writes.abandon(&pending[0])
	return znode.Result{}, err
}
