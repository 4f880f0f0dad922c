package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

// Each directory in testdata/formats was written by the version that brought in
// a format. Later versions must read them all, so none is ever rewritten.
const formats = "testdata/formats"

var newFormat = flag.String("write-format", "", "write a data directory and a backup to a new directory of this `name` in "+formats)

// describeTree lists all that a mount shows of the nodes in "kept", but for who holds their locks.
func describeTree(t *testing.T, c *peertest.Cluster) []string {
	t.Helper()
	attributes := c.Sh(`cd $M0; find kept | LC_ALL=C sort | while read -r path; do
		echo "$(TZ=UTC stat -c '%n %y' "$path")" $(head -n 11 "$path@stat") $(test -L "$path" || getfattr --only-values -n user.zk.acl "$path")
	done`)
	return append(peertest.Describe(t, c.Peers[0].Path("kept")), strings.Split(attributes, "\n")...)
}

// fillEveryKind makes each kind of node, by each kind of write, below kept/name and held/name.
func fillEveryKind(c *peertest.Cluster, wire *z.Client, name string) {
	c.Sh(`umask 022; mkdir -m 777 $M0/kept/$1 $M0/held/$1; cd $M0/kept/$1
		echo first > saved; echo second > saved; echo more >> saved; : > empty
		printf "$(printf '\\%03o' {0..255})" > bytes; echo text > 'naïve name'
		mkdir -m 700 private; echo data > private/.zdata; mkdir -m 1777 sticky
		echo secret > private/key; chown 12:34 private/key; chmod 640 private/key; touch -d @1000000000.5 private/key
		ln -s private/key link; ln -s /nowhere dangling
		echo acl > granted; setfattr -n user.zk.acl -v ip:192.0.2.0/24:rw,world:anyone:r granted
		mkdir queue; echo a > queue/job-@sequential; echo b > queue/job-@sequential; rm queue/job-0000000001
		mkdir old; echo moved > old/file; mv old renamed; echo new > draft; mv draft renamed/file
		echo lasting > lasting@ttl=250000h; flock empty true`, name)
	kept, held := "/kept/"+name, "/held/"+name
	wire.Do(z.Op(z.OpSync, "/"), z.Login("amy:secret"),
		z.Op(z.OpCreate, kept+"/null", []byte(nil), z.Open, z.Persistent),
		z.Op(z.OpCreate, kept+"/digest", "amy's", []z.Grant{{Perms: 31, Scheme: "auth"}}, z.Persistent),
		z.Op(z.OpCreateContainer, kept+"/container", "", z.Open, z.Container),
		z.Multi(z.OpMulti, z.Op(z.OpCheck, kept+"/null", 0), z.Create(kept+"/container/child", "", z.Persistent), z.Set(kept, "data")),
		z.Create(held+"/client", "here", z.Ephemeral))
	c.Script(`cd $M0; mkdir held/$1/script@ephemeral; exec 9< kept/$1/saved; flock 9; echo holding; sleep 1000`, name).AwaitOutput("holding")
}

func TestWriteFormat(t *testing.T) {
	if *newFormat == "" {
		t.Skip("only with -write-format")
	}
	c := start(t, peertest.Options{Mount: true, ZK: true})
	dir, err := filepath.Abs(filepath.Join(formats, *newFormat))
	check(t, err)
	check(t, os.Mkdir(dir, 0o755))
	keep := func(name string, lines ...string) {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	wire := z.Connect(t, c.Peers[0].ZKAddr)
	c.Sh(`mkdir -m 755 $M0/kept $M0/held`)
	fillEveryKind(c, wire, "checkpointed")
	c.Sh(`znodefs backup --data-dir $D0 "$1/backup"`, dir) // which writes a checkpoint
	keep("backup.txt", describeTree(t, c)...)

	fillEveryKind(c, wire, "logged")
	c.Sh(`cd $M0/kept/checkpointed; echo later >> bytes; rm dangling`)
	keep("data.txt", describeTree(t, c)...)
	session, err := json.Marshal(wire.Session)
	check(t, err)
	keep("session.json", string(session))
	c.Peers[0].Kill()
	c.Sh(`tar -C $D0 --numeric-owner --exclude=control.sock --exclude='*.tmp' -czf "$1/data.tar.gz" .`, dir)
}

func TestKeptFormatsAreRead(t *testing.T) {
	t.Parallel()
	peertest.NeedRoot(t) // who owns the nodes that clients made
	peertest.Need(t, "getfattr", "flock")
	all, err := os.ReadDir(formats)
	check(t, err)
	for _, format := range all {
		dir, err := filepath.Abs(filepath.Join(formats, format.Name()))
		check(t, err)
		const unpack = `mkdir $D0; tar -C $D0 -xzf "$1/data.tar.gz"; `
		for name, way := range map[string]struct {
			script, content string
			sessionsLast    bool
		}{
			"start":   {unpack, "data.txt", true},
			"recover": {unpack + `znodefs recover --data-dir $D0`, "data.txt", false},
			"restore": {`znodefs restore --data-dir $D0 "$1/backup"`, "backup.txt", false},
		} {
			t.Run(format.Name()+"/"+name, func(t *testing.T) {
				c := prepare(t, peertest.Options{Mount: true, ZK: true})
				c.Sh(way.script, dir)
				c.Peers[0].Start()
				wantSessions(t, c, dir, way.sessionsLast)
				peertest.SameLines(t, way.content, describeTree(t, c), strings.Split(c.Sh(`cat "$1/$2"`, dir, way.content), "\n"))
				wantWorkingTree(t, c)
			})
		}
	}
}

// wantSessions expects the script's nodes to go in any case, since its process has.
func wantSessions(t *testing.T, c *peertest.Cluster, dir string, lasted bool) {
	t.Helper()
	var session z.Session
	check(t, json.Unmarshal([]byte(c.Sh(`cat "$1/session.json"`, dir)), &session))
	wire := z.Resume(t, c.Peers[0].ZKAddr, session)
	equal(t, wire.ID == session.ID, lasted)
	want := "[]"
	if lasted {
		want = "[held/checkpointed/client held/logged/client]"
		equal(t, len(wire.Do(z.Op(z.OpGetEphemerals, "/")).Texts()), 2)
	}
	awaitEqual(t, func() string { return fmt.Sprint(strings.Fields(c.Sh(`cd $M0; shopt -s nullglob; echo held/*/*`))) }, want)
}

// wantWorkingTree checks what shows only in use: locks, counters, passwords and containers.
func wantWorkingTree(t *testing.T, c *peertest.Cluster) {
	t.Helper()
	equal(t, c.Sh(`cd $M0/kept/checkpointed; flock saved rm -r container/child; cat container@gone
		echo c > queue/job-@sequential; echo queue/*`), "queue/job-0000000000 queue/job-0000000002")
	wire := z.Connect(t, c.Peers[0].ZKAddr)
	wire.Gets(z.NoAuth, z.Get("/kept/checkpointed/digest"))
	equal(t, wire.Do(z.Login("amy:secret"), z.Get("/kept/checkpointed/digest")).Text(), "amy's")
	equal(t, wire.Do(z.Get("/kept/checkpointed/null")).Data() == nil, true)
}
