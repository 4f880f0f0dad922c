package cli

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/control"
	"znodefs/cmd/znodefs/peertest"
)

func TestStopsCleanlyWhileBusy(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			c := start(t, peertest.Options{Mount: true})
			p := c.Peers[0]
			user := c.Script(`cd $M0; echo kept > f; exec 3< f; cat @events`)
			user.AwaitOutput("SyncConnected")
			p.Signal(signal)
			succeeded(t, p.Wait())
			user.Wait()
			equal(t, len(peertest.MountsBelow(c.Dir)), 0)
			c.Sh(`test ! -e $M0 && test ! -e $D0/control.sock`)
			p.Start()
			equal(t, c.Sh(`cat $M0/f`), "kept")
		})
	}
}

// adoptDaemon returns the daemon's pid, and kills it when the test ends.
func adoptDaemon(t *testing.T, dataDir string) int {
	t.Helper()
	status, err := control.Client{DataDir: dataDir}.Status(t.Context())
	check(t, err)
	process, err := os.FindProcess(status.PID)
	check(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	return status.PID
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	awaitEqual(t, func() bool { return alive(pid) }, false)
}

func TestDaemonServesAtOnceAndEndsWithUmount(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true})
	// $(…) would hang if the daemon kept its starter's output.
	const mount = `said=$(znodefs mount m0 --daemon --data-dir d0 --log-level debug 2>&1); printf %s "$said"; `
	equal(t, c.Sh(mount+`echo hello > m0/f`), "")
	pid := adoptDaemon(t, c.Peers[0].DataDir)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	awaitEnd(t, pid)

	equal(t, c.Sh(mount+`cat m0/f`), "hello")
	pid = adoptDaemon(t, c.Peers[0].DataDir)
	c.Sh(`fusermount3 -u m0`)
	awaitEnd(t, pid)
	contains(t, c.Sh(`cat d0/log`), "level=DEBUG")
}

func TestDaemonsFoundAClusterOneAfterAnother(t *testing.T) {
	c := prepare(t, peertest.Options{Peers: 3, Mount: true, Flags: []string{"--daemon"}})
	for _, p := range c.Peers {
		succeeded(t, p.Launch().Wait())
		adoptDaemon(t, p.DataDir)
	}
	awaitEqual(t, func() bool { return c.Peers[0].Status().Ready && c.Peers[2].Status().Ready }, true)
	equal(t, c.Sh(`echo hello > $M0/f; cat $M2/f`), "hello")
}

func TestOrdinaryUserMountsThroughFusermount(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true})
	peertest.NeedRoot(t)
	peertest.Need(t, "fusermount3", "setpriv")
	// Some machines keep /dev/fuse for root, so the user gets one in a namespace.
	got := c.Spawn("unshare", "--mount", "bash", "-euc", `
		mkdir dev; mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
		cp "$(command -v znodefs)" .
		exec setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$PWD/home" XDG_STATE_HOME= bash -euc "$0"`, `
		./znodefs mount zk &
		until ./znodefs status >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
		echo hello > zk/f; ./znodefs lock zk/lock -- cat zk/f; stat -c %U zk/f
		exec 3< zk/f
		kill $!; wait $!
		test ! -e zk; ls home/.local/state`).Output()
	equal(t, got, "hello\nnobody\nznodefs")
}

func TestSystemdHearsOnceTheMountServes(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true})
	systemd, err := net.ListenPacket("unixgram", c.Dir+"/notify")
	check(t, err)
	defer systemd.Close()
	c.Peers[0].Env = []string{"NOTIFY_SOCKET=" + c.Dir + "/notify"}
	c.Peers[0].Launch()
	check(t, systemd.SetDeadline(time.Now().Add(peertest.Patience)))
	message := make([]byte, 100)
	n, _, err := systemd.ReadFrom(message)
	check(t, err)
	equal(t, string(message[:n]), "READY=1")
	equal(t, c.Sh(`findmnt -no FSTYPE $M0`), "fuse.znodefs")
}

func TestStalledLogAndWatcherAndClientStallNothing(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true, ZK: true, HTTP: true, Flags: []string{"--log-level", "debug"}})
	p := c.Peers[0]
	reader, full, err := os.Pipe()
	check(t, err)
	defer full.Close()
	size, err := unix.FcntlInt(full.Fd(), unix.F_GETPIPE_SZ, 0)
	check(t, err)
	_, err = full.Write(make([]byte, size))
	check(t, err)
	cmd := c.Command(append([]string{"znodefs"}, p.Args()...)...)
	cmd.Stderr = full
	p.Process = peertest.Spawn(t, cmd)
	awaitEqual(t, func() bool { status, _ := p.TryStatus(); return status.Ready }, true)

	for _, address := range []string{p.ZKAddr, p.HTTPAddr} {
		silent, err := net.Dial("tcp", address)
		check(t, err)
		defer silent.Close()
		fmt.Fprint(silent, "\x00")
	}
	equal(t, c.Sh(`exec 3< $M0/@events; for i in {1..100}; do echo $i > $M0/f; done; cat $M0/f`), "100")
	reader.Close() // the next line gets EPIPE
	equal(t, c.Sh(`echo alive > $M0/f; cat $M0/f`), "alive")
	p.Stop()
}
