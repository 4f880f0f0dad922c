package znode

// An EventType says what happened.
type EventType uint8

// The first four are what watchers see, with ZooKeeper's numbers.
const (
	NodeCreated EventType = iota + 1
	NodeDeleted
	NodeDataChanged
	NodeChildrenChanged

	// AttrChanged is a change of owner, mode, ACL or times.
	AttrChanged
	// NodeMoved sums up a rename, ahead of the events that watchers see of it.
	NodeMoved
	// LockChanged is a change to the lock queues of the file Event.Lock.
	LockChanged
	// SessionEnded follows the deletes that the end of Event.Session caused.
	SessionEnded
	// SessionPlaced says that Event.Session is new, or was taken up again.
	SessionPlaced
)

// Watchable reports whether the type is one of ZooKeeper's.
func (t EventType) Watchable() bool { return t <= NodeChildrenChanged }

func (t EventType) String() string {
	return [...]string{
		"None", "NodeCreated", "NodeDeleted", "NodeDataChanged", "NodeChildrenChanged",
		"AttrChanged", "NodeMoved", "LockChanged", "SessionEnded", "SessionPlaced",
	}[t]
}

// A Cause refines an event's type.
type Cause uint8

// The causes.
const (
	Plainly Cause = iota
	ByAppend
	ByRename
)

// An Event is one effect of a transaction. Its nodes are valid until the tree
// next changes.
type Event struct {
	Type  EventType
	Cause Cause
	Zxid  Zxid
	Path  string
	// Node is as the transaction left it or, if deleted, as it last was.
	Node *Node
	// From is a moved node as it was. Its id is not Node's if it was renamed
	// over a file, which keeps its own.
	From    *Node
	Lock    LockKey
	Session SessionID
	// Origin and Tag are those of the transaction. Events of Diff have none.
	Origin OriginID
	Tag    Tag
}
