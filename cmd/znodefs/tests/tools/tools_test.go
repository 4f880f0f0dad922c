// Package tools holds a mount against a local directory, with unmodified tools.
package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestToolsWorkAsOnADisk runs each script of testdata in an empty directory of
// each kind. $SOURCE is a sample tree, and $OUTSIDE an empty local directory.
func TestToolsWorkAsOnADisk(t *testing.T) {
	t.Parallel()
	peertest.Need(t, "rsync", "vim", "patch", "git", "jq", "/usr/bin/python3")
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	c.Sh(`mkdir -p source/{conf.d,empty,'with space'/deep}; cd source
		seq 50 > numbers; echo '{"port": 80}' > conf.d/app.json; echo secret > 'with space/deep/ключ 🔑'; : > blank
		head -c 300000 /dev/urandom > binary; ln -s conf.d/app.json link; ln -s nowhere dangling
		chmod 600 'with space'/deep/*; chmod 750 conf.d; chmod 444 numbers
		[ $UID != 0 ] || chown -h 1001:2000 blank link conf.d
		find -depth -exec touch -hd '2020-02-02 02:02:02.123456789' {} +`)
	scripts, err := filepath.Glob("testdata/*.sh")
	if must(t, err); len(scripts) == 0 {
		t.Fatal("no scripts")
	}
	for _, path := range scripts {
		name := strings.TrimSuffix(filepath.Base(path), ".sh")
		t.Run(name, func(t *testing.T) {
			script, err := os.ReadFile(path)
			must(t, err)
			run := func(dir string) []string {
				must(t, os.Mkdir(dir, 0o755))
				return strings.Split(c.Sh(`exec 2>&1; export SOURCE=$PWD/source OUTSIDE=$2 HOME=$2; cd $1; `+string(script), dir, t.TempDir()), "\n")
			}
			local := filepath.Join(c.Dir, "local-"+name)
			peertest.SameLines(t, "output", run(c.Peers[0].Path(name)), run(local))
			peertest.SameLines(t, "tree", peertest.Describe(t, c.Peers[1].Path(name)), peertest.Describe(t, local))
		})
	}
	if log := c.Peers[0].Log(); strings.Contains(log, "level=ERROR") {
		t.Error(log)
	}
}

func TestSpaceIsReported(t *testing.T) {
	t.Parallel()
	c := peertest.Start(t, peertest.Options{Mount: true})
	got := c.Sh(`used() { df --output=used -BM $M0 | tail -n 1; }; df --output=size,fstype -h $M0 | tail -n 1
		before=$(used); for i in 1 2 3; do head -c 1M /dev/zero > $M0/$i; done; after=$(used)
		echo $((${after%M} - ${before%M})); du -sk $M0 | cut -f 1`)
	peertest.SameLines(t, "df and du", strings.Fields(got), []string{"2.0G", "fuse.znodefs", "3", "3072"})
}
