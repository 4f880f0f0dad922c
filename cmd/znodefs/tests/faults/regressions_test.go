package faults

import (
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

// A daemon that outlived its peer used to keep its locks for as long as it ran.
func TestFlockFromBeforeARestartEndsWithItsDescriptor(t *testing.T) {
	peertest.Need(t, "flock")
	c := peertest.Start(t, peertest.Options{Mount: true})
	daemon := c.Script(`: > $M0/lock; exec 9< $M0/lock; flock 9; echo held
		until [ -e close ]; do sleep 0.05 9<&-; done; exec 9<&-; exec sleep 1000`)
	daemon.AwaitOutput("held")
	c.Peers[0].Kill()
	c.Peers[0].Start()
	if c.Script(`flock --timeout 1 $M0/lock true`).Wait().Code != 1 {
		t.Error("the lock did not survive the restart")
	}
	c.Sh(`touch close; flock $M0/lock true`)
}
