package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

// What a misdirected client might open with, ahead of random bytes.
var openings = []string{
	"", "\x00\x00\x00\x00", "\xff\xff\xff\xff", "\x7f\xff\xff\xff", "\x00\x00\x00\x2c", "\x00\x0f\xff\xff",
	"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "\x16\x03\x01\x02\x00\x01", "SSH-2.0-x\r\n",
}

func TestGarbageOnEachPortHarmsNothing(t *testing.T) {
	c := peertest.Start(t, peertest.Options{Peers: 3, ZK: true, HTTP: true})
	target := c.Leader()
	writer := writeSteadily(t, target)
	put(t, dial(t, target), "/kept", "value")
	before := usage(t, target)["descriptors"]

	source := rand.NewChaCha8([32]byte{byte(*seed)})
	random := rand.New(source)
	var lingering []net.Conn
	for _, port := range [][2]string{{"tcp", target.Addr}, {"udp", target.Addr}, {"tcp", target.ZKAddr}, {"tcp", target.HTTPAddr}} {
		for i := range 200 {
			noise := make([]byte, pick(random, []int{0, 1, 44, 1400, 60_000}))
			if _, _ = source.Read(noise); i%7 == 0 {
				noise = bytes.Repeat([]byte{0}, len(noise))
			}
			conn, err := net.Dial(port[0], port[1])
			must(t, err)
			must(t, conn.SetDeadline(time.Now().Add(time.Second)))
			_, _ = conn.Write(slices.Concat([]byte(pick(random, openings)), noise)) // the peer may have hung up
			if i%10 == 0 {
				lingering = append(lingering, conn)
			} else {
				conn.Close()
			}
		}
	}
	writer.awaitWrites(t, 20)
	expectValue(t, target, "/kept", "value")
	expectValue(t, c.Add(), "/kept", "value")
	for _, conn := range lingering {
		conn.Close()
	}
	peertest.Eventually(t, func() error {
		if after := usage(t, target)["descriptors"]; after > before+5 { // the new peer has a link
			return fmt.Errorf("%d descriptors have become %d", before, after)
		}
		return nil
	})
	writer.stop()
	c.Converge()
	if lines := bytes.Count([]byte(target.Log()), []byte("\n")); lines > 50 {
		t.Errorf("800 pieces of garbage filled the log with %d lines", lines)
	}
}
