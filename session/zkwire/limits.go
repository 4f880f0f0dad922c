package zkwire

import "time"

const (
	// maxFrame is ZooKeeper's limit on a request. A longer one ends the connection.
	maxFrame = 1<<20 - 1
	// maxHandshake bounds the first frame, which has 45 bytes.
	maxHandshake = 256
	// maxConnections is for one peer. Further ones are closed at once.
	maxConnections = 10_000

	// A connection is not read while it has this much under way or unsent.
	maxRequestsInFlight = 1024
	maxBytesInFlight    = 8 << 20
	pauseAtBacklog      = 1 << 20
	// maxBacklog is the unsent output at which a slow client is disconnected.
	maxBacklog = 64 << 20

	// maxWatchedPaths and maxIdentities are for one connection.
	maxWatchedPaths = 1 << 20
	maxIdentities   = 32
	maxCredential   = 1024
	// maxWatchBytes is for the watches of all connections together.
	maxWatchBytes = 1 << 30
	// maxACLBytes bounds what the scheme "auth" may add to one request.
	maxACLBytes = 4 << 20

	// A session's timeout is clamped as by ZooKeeper with its usual tick.
	tick       = 2 * time.Second
	minTimeout = 2 * tick
	maxTimeout = 20 * tick

	// patience is how long a client may take to say hello, or to take its last reply.
	patience = 10 * time.Second
)
