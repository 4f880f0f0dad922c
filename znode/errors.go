package znode

import "fmt"

// An Error is why a transaction failed. The numbers are stored: add to the end.
type Error uint8

// The errors of the data model.
const (
	ErrNoNode Error = iota + 1
	ErrNodeExists
	ErrNotEmpty
	ErrBadVersion
	ErrNoAuth
	ErrInvalidACL
	ErrEphemeralParent
	ErrSessionExpired
	ErrSessionMoved
	ErrBadArguments
	ErrBadName
	ErrNameTooLong
	ErrBadTTL
	ErrDataTooLarge
	ErrTreeFull
	ErrCounterExhausted
	ErrBuiltIn
	ErrIsDirectory
	ErrNotDirectory
	ErrMovesEphemeral
	ErrMovesIntoItself
	ErrLockBusy
	ErrLockLost
	ErrDeadlock
	ErrUnimplemented
)

var errorTexts = map[Error]string{
	ErrNoNode:           "no such node",
	ErrNodeExists:       "the node exists",
	ErrNotEmpty:         "the node has children",
	ErrBadVersion:       "the node is at another version",
	ErrNoAuth:           "not permitted",
	ErrInvalidACL:       "invalid ACL",
	ErrEphemeralParent:  "an ephemeral node cannot have children",
	ErrSessionExpired:   "the session has ended",
	ErrSessionMoved:     "the session has moved to another peer",
	ErrBadArguments:     "bad arguments",
	ErrBadName:          "a name must be UTF-8 without control characters, and not . or ..",
	ErrNameTooLong:      "a name holds at most 255 bytes, and a path 4096",
	ErrBadTTL:           "a TTL must be between 1 ms and 34 years",
	ErrDataTooLarge:     "a node holds at most 1 MiB",
	ErrTreeFull:         "the tree has reached 2 GiB",
	ErrCounterExhausted: "the directory has run out of sequence numbers",
	ErrBuiltIn:          "the root and /zookeeper are built in",
	ErrIsDirectory:      "the node is a directory",
	ErrNotDirectory:     "the node is not a directory",
	ErrMovesEphemeral:   "an ephemeral node cannot move",
	ErrMovesIntoItself:  "a directory cannot move into itself",
	ErrLockBusy:         "the lock is taken",
	ErrLockLost:         "the lock was lost with its session",
	ErrDeadlock:         "two holders of a shared lock wait to make it exclusive",
	ErrUnimplemented:    "not implemented",
}

func (e Error) Error() string {
	if text, ok := errorTexts[e]; ok {
		return text
	}
	return fmt.Sprintf("error %d", uint8(e))
}
