package znode

import "math"

// A Zxid orders transactions: the epoch in the high 32 bits, and a count
// within the epoch in the low 32.
type Zxid int64

// Epoch is 1 at first, and higher with each leader.
func (z Zxid) Epoch() int64 { return int64(z) >> 32 }

func startOfEpoch(epoch int64) Zxid { return Zxid(epoch << 32) }

// Stat has ZooKeeper's fields and meanings. Times are in milliseconds.
type Stat struct {
	Czxid, Mzxid, Pzxid         Zxid
	Ctime, Mtime                int64
	Version, Cversion, Aversion int32
	EphemeralOwner              SessionID
	DataLength, NumChildren     int32
}

// A Lifetime says what ends a node: a delete, its session, its last child or
// time. The encoding is ZooKeeper's.
type Lifetime int64

const (
	// Persistent nodes stay until they are deleted.
	Persistent Lifetime = 0
	// Container nodes go once their last child has.
	Container Lifetime = math.MinInt64
	// MaxTTLMillis is the longest TTL.
	MaxTTLMillis = 1<<40 - 1

	ttlTag Lifetime = -1 << 56
)

// Ephemeral is the lifetime of a session.
func Ephemeral(owner SessionID) Lifetime { return Lifetime(owner) }

// TTL ends a node once it is childless and has been unchanged for that long.
func TTL(millis int64) (Lifetime, error) {
	if millis < 1 || millis > MaxTTLMillis {
		return 0, ErrBadTTL
	}
	return ttlTag | Lifetime(millis), nil
}

// Owner is the session of an ephemeral node, or 0.
func (l Lifetime) Owner() SessionID { return SessionID(max(l, 0)) }

// TTLMillis is the TTL, or 0.
func (l Lifetime) TTLMillis() int64 {
	if l&ttlTag != ttlTag {
		return 0
	}
	return int64(l & MaxTTLMillis)
}

// A Condition is a version check. The zero Condition accepts any version.
type Condition int32

// IfVersion accepts only that version, or any for -1.
func IfVersion(version int32) Condition { return Condition(version + 1) }

// Check returns ErrBadVersion unless the condition accepts version.
func (c Condition) Check(version int32) error {
	if c != 0 && c != IfVersion(version) {
		return ErrBadVersion
	}
	return nil
}
