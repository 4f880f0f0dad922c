package cli

import (
	"os"
	"strconv"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

const fillTree = `mkdir $M0/app; echo port=8080 > $M0/app/conf; chmod 600 $M0/app/conf; ln -s app/conf $M0/link
	mkdir $M0/lock@ephemeral=mount; `

func wantFilledTree(t *testing.T, c *peertest.Cluster, p *peertest.Peer) {
	t.Helper()
	equal(t, c.Sh(`cd "$1"; echo *; cat link; stat -c %a app/conf`, p.Mount), "app link\nport=8080\n600")
}

func TestBackupAndRestore(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true})
	equal(t, c.Sh(fillTree+`znodefs backup copy --data-dir $D1; stat -c %a copy; echo later > $M0/later`), "600")
	c.Converge()
	p := c.Peers[0]
	issued := p.Status().Zxid
	refused(t, p.Run("restore", c.Dir+"/copy", "--force"), 1, "in use")
	p.Stop()
	refused(t, p.Run("restore", c.Dir+"/copy"), 1, "--force")

	backup, err := os.ReadFile(c.Dir + "/copy")
	check(t, err)
	flipped := append([]byte{}, backup...)
	flipped[len(flipped)/2] ^= 1
	before := c.Sh(`find $D0 -type f | sort | xargs cksum`)
	for _, damaged := range [][]byte{nil, backup[:len(backup)-1], flipped} {
		check(t, os.WriteFile(c.Dir+"/damaged", damaged, 0o600))
		refused(t, p.Run("restore", c.Dir+"/damaged", "--force"), 1, "cannot use the backup")
	}
	equal(t, c.Sh(`find $D0 -type f | sort | xargs cksum`), before)

	contains(t, succeeded(t, p.Run("restore", c.Dir+"/copy", "--force")), "a new cluster of one")
	p.Join = nil
	p.Start()
	wantFilledTree(t, c, p)
	c.Sh(`echo new > $M0/new; test "$(sed -n s/^czxid=//p $M0/new@stat)" -gt "$1"`, strconv.FormatInt(issued, 10))
	equal(t, c.Sh(`ls $M1 | xargs`), "app later link lock")
	equal(t, len(p.Status().Members), 1)
}

func TestBackupThroughAPipe(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	restored := c.NewPeer()
	restored.Addr = ""
	c.Sh(fillTree + `set -o pipefail; znodefs backup - --data-dir $D0 | znodefs restore - --data-dir $D1`)
	restored.Start()
	wantFilledTree(t, c, restored)
}

func TestFailedBackupKeepsTheOldFile(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	c.Sh(`mkdir out; echo old > out/copy; znodefs backup out/copy --force --data-dir $D0; cp out/copy good; ! grep -qx old good`)
	c.Peers[1].Kill()
	c.Peers[2].Kill()
	refused(t, c.Peers[0].Run("backup", c.Dir+"/out/copy", "--force"), 1, "no quorum")
	equal(t, c.Sh(`cmp good out/copy; ls -A out`), "copy")
}

func TestRecoverOutlivesTheOldPeersComingBack(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true})
	c.Sh(fillTree)
	c.Converge()
	survivor, old := c.Peers[0], c.Peers[1:]
	issued := survivor.Status().Zxid
	for _, p := range c.Peers {
		p.Kill()
	}
	succeeded(t, survivor.Run("recover"))
	survivor.Start()
	wantFilledTree(t, c, survivor)
	c.Sh(`echo new > $M0/app/new`)
	after := survivor.Status()
	equal(t, after.Zxid>>32 > issued>>32, true)

	for _, p := range old {
		p.Launch()
	}
	awaitEqual(t, func() bool { status, _ := old[0].TryStatus(); return status.Ready || !old[0].Running() }, true)
	for _, p := range old {
		p.Kill()
		check(t, os.RemoveAll(p.DataDir))
	}
	equal(t, survivor.Status().Digest, after.Digest)
	equal(t, len(survivor.Status().Members), 1)
	for _, p := range old {
		p.Start()
	}
	c.Converge()
	equal(t, c.Sh(`cat $M2/app/new`), "new")
}
