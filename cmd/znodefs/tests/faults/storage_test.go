package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

func TestDamagedPeerSaysSoAndServesNothing(t *testing.T) {
	flip := func(text string) func([]byte) []byte {
		return func(content []byte) []byte {
			return bytes.ReplaceAll(content, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
		}
	}
	cutAt := func(text string) func([]byte) []byte {
		return func(content []byte) []byte { return content[:bytes.Index(content, []byte(text))] }
	}
	for name, damage := range map[string]struct {
		file   string
		change func([]byte) []byte
	}{
		"flip in the checkpoint": {"tree.db", flip("saved early")},
		"cut checkpoint":         {"tree.db", cutAt("saved early")},
		"flip in the log":        {"wal-*/*.wal", flip("saved late")},
		"cut log":                {"wal-*/*.wal", cutAt("saved late")},
		"flip in the identity":   {"identity", flip("p0")},
	} {
		t.Run(name, func(t *testing.T) {
			c := peertest.Start(t, peertest.Options{ZK: true})
			p := c.Peers[0]
			conn := dial(t, p)
			put(t, conn, "/early", "saved early")
			c.Sh(`znodefs backup --data-dir $D0 backup`) // which writes a checkpoint
			put(t, conn, "/late", "saved late")
			writer := writeSteadily(t, p)
			writer.awaitWrites(t, 50)
			writer.stop()
			p.Kill()

			files, _ := filepath.Glob(filepath.Join(p.DataDir, damage.file))
			content, err := os.ReadFile(files[0])
			must(t, err)
			must(t, os.WriteFile(files[0], damage.change(content), 0o600))
			if tryStart(t, p) || !strings.Contains(p.Stderr(), "damaged") {
				violation(t, "reports its disk", "the peer did not refuse to start: %s", p.Stderr())
			}
		})
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	peertest.NeedRoot(t)
	c := peertest.New(t, peertest.Options{ZK: true})
	p := c.Peers[0]
	must(t, os.Mkdir(p.DataDir, 0o700))
	must(t, unix.Mount("tmpfs", p.DataDir, "tmpfs", 0, "size=24m"))
	p.Start()

	conn, written := dial(t, p), 0
	value := func(i int) string { return strings.Repeat(fmt.Sprintf("%9d ", i), 50_000) }
	for ; written < 100; written++ {
		if _, err := conn.Create(fmt.Sprint("/", written), []byte(value(written)), 0, openACL); err != nil {
			break
		}
	}
	if result := p.Wait(); result.Code == 0 || !strings.Contains(result.Stderr, unix.ENOSPC.Error()) || written == 0 {
		t.Fatalf("after %d writes the peer ended with %+v", written, result)
	}
	tryStart(t, p) // a start on the full disk may fail, but must do no harm
	p.Kill()

	must(t, unix.Mount("", p.DataDir, "", unix.MS_REMOUNT, "size=200m"))
	p.Start()
	for i := range written {
		expectValue(t, p, fmt.Sprint("/", i), value(i))
	}
	put(t, dial(t, p), "/more", "room")
}
