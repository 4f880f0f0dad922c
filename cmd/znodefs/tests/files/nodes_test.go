package files

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

func TestStatFields(t *testing.T) {
	c := mounts(t, 3)
	peertest.Need(t, "getfattr")
	there := c.Peers[1]
	wantOutput(t, c.Sh(`ls -A $M0; mkdir $M0/d; echo a > $M0/d/f; echo b > $M0/d/g; rm $M0/d/g; echo cc > $M0/d/f
		getfattr -d $M1/d/f 2>/dev/null | grep -c ^user.zk`), "12")
	created := peertest.StatField(t, there.Path("d"), "czxid")
	if created>>32 != 1 {
		t.Errorf("the first epoch is %d", created>>32)
	}
	for field, want := range map[string]int64{"mzxid": created, "pzxid": created + 3, "cversion": 3, "numChildren": 1, "version": 0} {
		wantField(t, there.Path("d"), field, want)
	}
	for field, want := range map[string]int64{"czxid": created + 1, "mzxid": created + 4, "version": 1, "dataLength": 3, "ephemeralOwner": 0, "aversion": 0} {
		wantField(t, there.Path("d/f"), field, want)
	}
	wantErrno(t, unix.Setxattr(there.Path("d/f"), "user.zk.version", []byte("9"), 0), syscall.ENOTSUP)

	c.Sh(`sed -i s/cc/ddd/ $M0/d/f`)
	wantContent(t, there.Path("d/f"), "ddd\n")
	wantField(t, there.Path("d/f"), "czxid", created+1)
	wantField(t, there.Path("d/f"), "version", 2)

	c.Leader().Restart()
	write(t, there.Path("later"), "")
	if epoch := peertest.StatField(t, there.Path("later"), "czxid") >> 32; epoch != 2 {
		t.Errorf("the epoch of the second leader is %d", epoch)
	}
}

func TestDirectoryData(t *testing.T) {
	c := mounts(t, 3)
	peertest.Need(t, "rsync")
	wantOutput(t, c.Sh(`mkdir $M0/d; ls -A $M1/d; echo one > $M0/d/.zdata; echo two >> $M2/d/.zdata; ls -A $M1/d; cat $M1/d/.zdata`), ".zdata\none\ntwo")
	wantField(t, c.Peers[1].Path("d"), "dataLength", 8)
	wantField(t, c.Peers[1].Path("d"), "numChildren", 0)
	wantOutput(t, c.Sh(`cp -a $M0/d local; cp -a local $M0/cp; rsync -a local/ $M0/rsync; mkdir $M0/tar; tar cC $M0/d . | tar xC $M0/tar
		sed -i /two/d $M0/d/.zdata; cd $M1; cat {cp,rsync,tar,d}/.zdata | paste -s; ls -A d`), "one\ttwo\tone\ttwo\tone\ttwo\tone\n.zdata")
	wantErrno(t, os.Chmod(c.Peers[0].Path("d/.zdata"), 0o600), syscall.EPERM)
	wantOutput(t, c.Sh(`rm $M0/cp/.zdata; rmdir $M0/d $M0/tar; rm -r $M0/rsync; cd $M1; find`), ".\n./cp")
}

func TestBadInputGetsItsErrnoAndLosesNothing(t *testing.T) {
	c := mounts(t, 1)
	p := c.Peers[0]
	full := strings.Repeat("x", 1<<20)
	write(t, p.Path("f"), full)
	wantErrno(t, os.WriteFile(p.Path("f"), []byte(full+"y"), 0o644), syscall.EFBIG)
	wantErrno(t, os.WriteFile(p.Path("new"), []byte(full+"y"), 0o644), syscall.EFBIG)
	wantErrno(t, os.Truncate(p.Path("f"), 1<<20+1), syscall.EFBIG)
	_, err := open(t, p.Path("f"), os.O_WRONLY|os.O_APPEND).WriteString("y")
	wantErrno(t, err, syscall.EFBIG)
	_, err = open(t, p.Path("f"), os.O_WRONLY).WriteAt([]byte("y"), 1<<62)
	wantErrno(t, err, syscall.EFBIG)
	wantContent(t, p.Path("f"), full)
	wantField(t, p.Path("f"), "version", 0)

	for name, want := range map[string]syscall.Errno{
		"new\nline": syscall.EINVAL, "\xff": syscall.EINVAL, strings.Repeat("n", 256): syscall.ENAMETOOLONG, "zookeeper": syscall.EPERM,
	} {
		wantErrno(t, os.Mkdir(p.Path(name), 0o755), want)
		_, err := os.Create(p.Path(name))
		wantErrno(t, err, want)
		wantErrno(t, os.Rename(p.Path("f"), p.Path(name)), want)
	}
	wantErrno(t, os.Link(p.Path("f"), p.Path("link")), syscall.EPERM)
	wantErrno(t, unix.Mkfifo(p.Path("fifo"), 0o644), syscall.EPERM)
	wantOutput(t, c.Sh(`ls -A $M0`), "f")
	p.AwaitOutput(`path=/new`)
	p.AwaitOutput(`a node holds at most 1 MiB`)
	p.AwaitOutput(`path="/new\nline"`)

	result := c.Script(`cd $M0; n=$(printf %0200d 0); while mkdir $n; do cd -P $n; done`).Wait()
	if !strings.Contains(result.Stderr, "File name too long") {
		t.Errorf("a path past the limit: %+v", result)
	}
}

func TestEveryByteSurvives(t *testing.T) {
	c := mounts(t, 3)
	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
	}
	for _, value := range []string{string(all), strings.Repeat("x", 21), "abc", ""} {
		write(t, c.Peers[0].Path("naïve 文字 🦓@2x.png"), value)
		wantContent(t, c.Peers[1].Path("naïve 文字 🦓@2x.png"), value)
	}
}

func TestWorkingDirectoryChangedByAnotherHost(t *testing.T) {
	c := mounts(t, 3)
	wantOutput(t, c.Sh(`mkdir $M0/d; cd $M0/d; mv $M1/d $M1/e; echo x > f; cat $M1/e/f
		rm -r $M1/e; mkdir $M1/e; ls; stat -c %h .; touch g 2>&1 || true; ls $M1/e; cd $M0/e; touch h; ls $M1/e`),
		"x\n0\ntouch: cannot touch 'g': No such file or directory\nh")
}

func TestCallerInAContainer(t *testing.T) {
	c := mounts(t, 3)
	peertest.NeedRoot(t)
	peertest.Need(t, "unshare")
	wantOutput(t, c.Sh(`mkdir volume; touch single; echo first > $M0/bound
		unshare --pid --fork --mount-proc sh -ec '
			mount --bind $M0 volume; mount --bind $M0/bound single
			{ echo a; /bin/echo b; } > volume/f; cat $M1/f
			mkdir volume/script@ephemeral volume/named@ephemeral=$$; ls $M1 | paste -s; rmdir volume/named@ephemeral=1
			echo second > single; cat $M1/bound single'
		cat $M1/script@gone`), "a\nb\nbound\tf\tnamed\tscript\nsecond\nsecond")
	wantField(t, c.Peers[1].Path("f"), "version", 0)
}

func TestPeerInAContainerServesCallersOutsideIt(t *testing.T) {
	t.Parallel()
	peertest.NeedRoot(t)
	peertest.Need(t, "unshare", "inotifywait")
	c := peertest.Start(t, peertest.Options{Mount: true, Prefix: []string{"unshare", "--pid", "--fork", "--kill-child"}})
	wantOutput(t, c.Sh(`echo a > $M0/f; echo b > $M0/f; cat $M0/f; : > $M0/f; wc -c < $M0/f
		mkdir $M0/l@ephemeral 2>&1 | sed 's/.*: //'; mkdir $M0/l@ephemeral=mount`), "b\n0\nNo such process")
	watcher := c.Spawn("inotifywait", "-e", "close_write", c.Peers[0].Path("f"))
	peertest.Eventually(t, func() error {
		if c.Sh(`echo again > $M0/f`); watcher.Running() {
			return errors.New("a watch on the file has not fired")
		}
		return nil
	})
	watcher.Output()
}

func TestReadOnlyMount(t *testing.T) {
	t.Parallel()
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true, Configure: func(i int, p *peertest.Peer) {
		if i == 0 {
			p.Flags = append(p.Flags, "--read-only")
		}
	}})
	c.Sh(`mkdir $M1/d; echo x > $M1/f`)
	for _, script := range []string{`echo y > f`, `echo y >> f`, `touch g`, `rm f`, `rmdir d`, `mkdir e`, `mv f g`, `chmod 600 f`, `ln -s f l`} {
		if result := c.Script(`cd $M0; ` + script).Wait(); !strings.Contains(result.Stderr, "Read-only file system") {
			t.Errorf("%s: %+v", script, result)
		}
	}
	wantOutput(t, c.Sh(`cd $M0; ls; cat f; grep " $M0 " /proc/mounts | grep -o nosuid,nodev`), "d\nf\nx\nnosuid,nodev")
}
