package cluster

import "io"

// An Entry is one committed position of the log.
type Entry struct {
	Term, Index uint64
	// Data is what was proposed, or nil for the cluster's own entries.
	Data []byte
}

// A Machine is the state that the log replicates.
//
// Apply, Checkpoint and Staged.Install are called one at a time. The other
// methods may be called at any moment. Any method may call the Node's
// non-blocking methods.
//
// A mark is the cluster's own record of a log position and the membership
// there. The machine stores it with each checkpoint and never looks inside.
type Machine interface {
	// Apply takes the next committed entries, without gaps. It does not block.
	// An error stops the peer.
	Apply(entries []Entry) error
	// Release says that proposals up to index may be answered, once applied
	// here: every other peer with a read lease has settled them.
	Release(index uint64)
	// LeaderChanged says that a leader has become reachable, or has been lost.
	// Proposals that have not been applied yet may have vanished.
	LeaderChanged()
	// Checkpoint captures the state as of the last entry applied. The function
	// it returns makes that durable, beside later calls of Apply. It returns
	// before the next Checkpoint or Install.
	Checkpoint(mark []byte) (write func() error)
	// Snapshot opens the last durable checkpoint, for another peer's Receive.
	Snapshot() (Snapshot, error)
	// Receive verifies and stores another peer's snapshot without using it yet.
	// It reads the stream to its end.
	Receive(stream io.Reader) (Staged, error)
}

// A Snapshot is a checkpoint on its way out.
type Snapshot interface {
	Mark() []byte
	io.WriterTo
	io.Closer
}

// Staged is a snapshot that has arrived. One of Install and Discard is called.
type Staged interface {
	Mark() []byte
	// Install atomically and durably makes it the checkpoint and the state.
	Install() error
	Discard()
}
