package files

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

// as starts a script as user 1001, who is in the groups 1001 and 2000.
func as(c *peertest.Cluster, script string, args ...string) *peertest.Process {
	return c.Spawn(append([]string{"setpriv", "--reuid=1001", "--regid=1001", "--groups=2000", "bash", "-c", script, "script"}, args...)...)
}

func sharedMounts(t *testing.T) *peertest.Cluster {
	t.Helper()
	peertest.NeedRoot(t)
	peertest.Need(t, "setpriv", "getfattr", "setfattr")
	return mounts(t, 3, "--allow-other")
}

func TestOnlyTheMountingUserGetsInByDefault(t *testing.T) {
	peertest.NeedRoot(t)
	peertest.Need(t, "setpriv")
	c := mounts(t, 1)
	if result := as(c, `ls $M0`).Wait(); !strings.Contains(result.Stderr, "Permission denied") {
		t.Errorf("another user: %+v", result)
	}
}

func TestEachModeIsEnforcedAsOnADisk(t *testing.T) {
	c := sharedMounts(t)
	must(t, os.Mkdir(c.Dir+"/local", 0o777))
	for _, root := range []string{c.Dir + "/local", c.Peers[0].Mount} {
		c.Sh(`cd $1
			for class in 1001:0:%d00 0:2000:0%d0 0:0:00%d; do for bits in 0 1 2 3 4 5 6 7; do
				mode=$(printf ${class##*:} $bits); name=${class%:*}-$mode
				mkdir d$name; echo secret > d$name/in; echo /bin/true > f$name
				chown ${class%:*} ?$name; chmod $mode ?$name
			done; done
			mkdir -m 1777 sticky; touch sticky/roots; mkdir -m 2777 setgid; chgrp 3000 setgid`, root)
	}
	const probe = `cd $1; try() { if (eval "$1") >/dev/null 2>&1; then echo "yes $1"; else echo "no $1"; fi; }
		for f in f*; do try "read < $f"; try "echo >> $f"; try "test -x $f"; try "chown 1001 $f"; done
		for d in d*; do try "ls $d"; try "read < $d/in"; try "echo > $d/new"; done
		try "rm -f sticky/roots"; try "mv sticky/roots sticky/mine"; try "touch sticky/own; rm sticky/own"
		try "chmod 777 sticky/roots"; try "touch -d 2001-01-01 sticky/roots"
		umask 027; mkdir setgid/d; touch setgid/f; stat -c '%n %a %u %g' setgid/*`
	want := strings.Split(as(c, probe, c.Dir+"/local").Output(), "\n")
	peertest.SameLines(t, "permissions", strings.Split(as(c, probe, c.Peers[1].Mount).Output(), "\n"), want)
	peertest.SameLines(t, "tree", peertest.Describe(t, c.Peers[2].Mount), peertest.Describe(t, c.Dir+"/local"))

	// A view, or an attribute, is open to exactly those who can read the node.
	wantOutput(t, as(c, `cd $M1; can() { (eval "$1") >/dev/null 2>&1 && echo yes || echo no; }
		for n in [df]*:*; do
			for view in ": < $n@stat" ": < $n@watch" ": < $n@events" "getfattr -n user.zk.version $n"; do
				[ $(can "$view") = $(can "test -r $n") ] || echo "$view"
			done
		done
		for d in d*:*; do
			[ $(can ": < $d/in@stat") = $(can ": < $d/in") ] || echo $d/in@stat
			[ $(can ": < $d/in@gone") = $(can "stat $d/in") ] || echo $d/in@gone
			[ $(can "echo x > $d/.zdata") = $(can "test -w $d -a -x $d") ] || echo $d/.zdata
			[ $(can "cat $d/.zdata") = no ] || test -r $d || echo read $d/.zdata
		done`).Output(), "")
}

func TestEventsShowNothingThatCannotBeRead(t *testing.T) {
	c := sharedMounts(t)
	c.Sh(`cd $M0; mkdir -p open/closed/deep open/unlisted; chmod 700 open/closed; chmod 711 open/unlisted
		echo > open/private; chmod 600 open/private`)
	watcher := as(c, `cat $M1/@events`)
	watcher.AwaitOutput("SyncConnected")
	c.Sh(`cd $M0/open; echo > closed/deep/hidden; echo > unlisted/hidden; echo changed > private; mkdir closed/hidden
		echo > shown; mv shown closed/deep/hidden2; mv closed moved; rm -r moved; echo > end`)
	watcher.AwaitOutput("/open/end")
	var got []string
	for line := range strings.Lines(watcher.Stdout()) {
		fields := strings.Fields(line)
		got = append(got, fields[0]+" "+fields[3])
	}
	peertest.SameLines(t, "events", got, []string{
		"None /", "NodeCreated /open/shown", "NodeDeleted /open/shown", "NodeDeleted /open/closed",
		"NodeCreated /open/moved", "NodeDeleted /open/moved", "NodeCreated /open/end",
	})
	wantOutput(t, as(c, `readlink $M0/open/@last || echo none`).Output(), "none")
}

func TestModeAndACLAreOneThing(t *testing.T) {
	c := sharedMounts(t)
	const digest = "digest:alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E="
	const show = `show() { echo $(stat -c %a $M1/$1) $(getfattr --only-values -n user.zk.acl $M1/$1 2>/dev/null) \
		$(getfattr --only-values -n user.zk.aversion $M1/$1 2>/dev/null); }; cd $M0; `
	wantOutput(t, c.Sh(show+`echo > f; show f; chmod 600 f; show f; chmod 666 f; show f
		setfattr -n user.zk.acl -v "world:anyone:r, $1:cdrwa" f; show f; chmod o-r f; show f
		mkdir d; chmod 777 d; show d; setfattr -n user.zk.acl -v world:anyone:cra d; show d; chmod o+r d; show d
		cp -a f g; getfattr --only-values -n user.zk.acl g; chmod 666 f`, digest),
		fmt.Sprintf(`644 world:anyone:r 0
600 world:anyone: 1
666 world:anyone:rw 2
664 world:anyone:r,%[1]s:cdrwa 3
660 %[1]s:cdrwa 4
777 world:anyone:cdrw 1
775 world:anyone:cra 2
775 world:anyone:r 3
%[1]s:cdrwa`, digest))
	wantOutput(t, as(c, show+`show f; setfattr -n user.zk.acl -v world:anyone:cdrwa f 2>&1
		echo > own; setfattr -n user.zk.acl -v world:anyone:xyz own 2>&1; true`).Output(),
		"666 world:anyone:rw,digest:alice:x:cdrwa 5\nsetfattr: f: Operation not permitted\nsetfattr: own: Invalid argument")
}
