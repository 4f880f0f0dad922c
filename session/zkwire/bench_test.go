package zkwire

import (
	"bytes"
	"io"
	"strings"
	"testing"

	z "znodefs/session/zkwire/zktest"
)

// BenchmarkPipeline counts in rounds of 64 requests, sent at once.
func BenchmarkPipeline(b *testing.B) {
	value := strings.Repeat("x", 100)
	get, set := z.Get("/app/n").Frame(1), z.Set("/app/n", value).Frame(1)
	for name, pair := range map[string][][]byte{"read": {get, get}, "write": {set, set}, "mixed": {set, get}} {
		b.Run(name, func(b *testing.B) {
			_, address := listen(b)
			c := z.Connect(b, address)
			c.Do(z.Create("/app", "", z.Persistent), z.Create("/app/n", value, z.Persistent))
			requests, size := bytes.Repeat(bytes.Join(pair, nil), 32), 0
			_, err := c.Conn.Write(requests)
			z.Must(b, err)
			for range 64 {
				reply, err := c.ReadFrame()
				z.Must(b, err)
				size += 4 + reply.Len()
			}
			replies := make([]byte, size)
			b.ReportAllocs()
			for b.Loop() {
				_, err := c.Conn.Write(requests)
				z.Must(b, err)
				_, err = io.ReadFull(c.Conn, replies)
				z.Must(b, err)
			}
		})
	}
}
