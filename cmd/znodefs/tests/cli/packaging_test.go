package cli

import (
	"strings"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

// TestPackage installs the package over a private view of /usr.
func TestPackage(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true})
	peertest.NeedRoot(t)
	peertest.Need(t, "dpkg-deb", "man", "chattr", "systemd-analyze")
	deb := c.Sh(`BINARY=$1 "$2/cmd/znodefs/packaging/build-deb" 1.2.3 .`, peertest.Binary(t), peertest.Root(t))
	// The PID namespace ends the daemon with the script.
	got := c.Spawn("unshare", "--mount-proc", "--pid", "--kill-child", "bash", "-euc", `
		export PATH=/usr/sbin:/usr/bin
		dpkg-deb --extract "$0" root
		mount -t overlay -o lowerdir=root/usr:/usr none /usr
		dpkg-deb --field "$0" Version
		man -w znodefs-lock
		bash -n /usr/share/bash-completion/completions/znodefs
		systemd-analyze verify /usr/lib/systemd/system/znodefs.service

		mkdir zk; trap 'chattr -i zk' EXIT
		echo "znodefs $PWD/zk znodefs defaults,_netdev,allow_other,name=boot,data_dir=$PWD/data 0 0" > fstab
		mount --fstab fstab --all
		mount --fstab fstab --all
		echo hello > zk/f; znodefs lock zk/lock -- cat zk/f
		znodefs status --data-dir data | grep -o '^boot'
		umount zk
		mkdir zk/lock 2>&1 | grep -o 'not permitted'
		flock data true

		mount -t znodefs -o ro,data_dir=$PWD/data znodefs zk
		cat zk/f; touch zk/f 2>&1 | grep -o Read-only
		umount zk
		mount -t znodefs -o typo znodefs zk 2>&1 | grep -o 'unknown flag: --typo'`, deb).Output()
	equal(t, got, `1.2.3
/usr/share/man/man1/znodefs-lock.1.gz
hello
boot
not permitted
hello
Read-only
unknown flag: --typo`)
}

func TestPackageBuildsItsProgram(t *testing.T) {
	peertest.Long(t)
	c := prepare(t, peertest.Options{})
	peertest.Need(t, "dpkg-deb")
	build := c.Script(`dpkg-deb --extract "$("$1/cmd/znodefs/packaging/build-deb" 1.2.3 .)" root; root/usr/bin/znodefs --version`, peertest.Root(t))
	equal(t, succeeded(t, build.WaitFor(10*peertest.Patience)), "znodefs version 1.2.3\n")
}

func TestThreePeersExample(t *testing.T) {
	c := prepare(t, peertest.Options{Mount: true})
	example := c.Script(`HOST_ADDRESS=$2 TMPDIR=$PWD exec "$1/examples/three-peers.sh"`, peertest.Root(t), c.NewHost())
	example.AwaitOutput("Ctrl-C")
	equal(t, c.Sh(`cd tmp.*; echo hello > a/greeting; cat b/greeting c/greeting`), "hello\nhello")
	_, advice, _ := strings.Cut(example.Stdout(), "kill")
	c.Sh("kill" + strings.Split(advice, "\n")[0])
	example.Signal(syscall.SIGTERM)
	example.Output()
	equal(t, c.Sh(`ls`), "secret")
}
