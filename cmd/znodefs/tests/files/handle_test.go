package files

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestOldHandleGetsNothingOfAPrivateFileRenamedOverIt(t *testing.T) {
	c := sharedMounts(t)
	peertest.Need(t, "flock")
	c.Sh(`cd $M0; echo public > f; chmod 666 f; echo old > g; chgrp 2000 g; chmod 660 g`)
	user := as(c, `exec 3< $M1/f 4>> $M1/f 5<> $M1/f 6<> $M1/g; echo opened; until [ -e go ]; do sleep 0.02; done
		flock -s 3 || echo no lock; cat <&3; echo x >&4 || echo no append; echo x >&5 || echo no write
		flock 6; cat <&6`)
	user.AwaitOutput("opened")
	c.Sh(`(cd $M0; umask 077; echo secret > new; mv new f; sed -i s/old/new/ g); touch go`)
	wantOutput(t, user.Output(), "opened\nno lock\npublic\nno append\nno write\nnew")
	wantContent(t, c.Peers[2].Path("f"), "secret\n")
}

func TestEditsAreNeverMergedIntoAFileRenamedOverTheirs(t *testing.T) {
	c := mounts(t, 3)
	path := c.Peers[0].Path("f")
	write(t, path, "old content")
	early, late := open(t, path, os.O_WRONLY), open(t, path, os.O_WRONLY)
	appender, rewriter := open(t, path, os.O_WRONLY|os.O_APPEND), open(t, path, os.O_WRONLY|os.O_TRUNC)
	put(t, early, "XX")
	c.Sh(`printf new > $M1/g; mv $M1/g $M1/f`)
	_, err := late.WriteString("YY")
	wantErrno(t, err, syscall.ESTALE)
	wantErrno(t, early.Close(), syscall.ESTALE)
	put(t, appender, " and more")
	wantContent(t, path, "new and more")
	put(t, rewriter, "whole")
	must(t, rewriter.Close())
	wantContent(t, path, "whole")
}

func TestSecondOpenOfANewFileSharesItsDraft(t *testing.T) {
	c := mounts(t, 1)
	wantOutput(t, c.Sh(`cd $M0; exec 3> f; echo a >&3; echo b >> f; exec 3>&-; cat f; grep ^version f@stat`), "a\nb\nversion=0")
}

func TestWriteFailsOnceItsNewFileCannotBeMade(t *testing.T) {
	c := mounts(t, 3)
	for _, script := range []string{`rmdir $M1/d`, `mkdir $M1/d/f`} {
		c.Sh(`mkdir -p $M0/d`)
		file := open(t, c.Peers[0].Path("d/f"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		c.Sh(script)
		_, err := file.WriteString("lost")
		wantErrno(t, err, syscall.ESTALE)
	}
}

func TestFailedOpensHoldNothing(t *testing.T) {
	c := mounts(t, 3)
	c.Sh(`head -c 1M /dev/zero | tee $M0/gone > $M0/kept`)
	gone := open(t, c.Peers[0].Path("gone"), os.O_RDWR)
	c.Sh(`rm $M1/gone`)
	for range 1100 { // MiB, which is more than a mount may hold
		_, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", gone.Fd()), os.O_WRONLY|os.O_TRUNC, 0)
		wantErrno(t, err, syscall.ESTALE)
	}
	open(t, c.Peers[0].Path("kept"), os.O_RDONLY)
}

func TestTruncationByNameIsSavedAtOnce(t *testing.T) {
	c := mounts(t, 3)
	open(t, c.Peers[0].Path("f"), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	must(t, os.Truncate(c.Peers[0].Path("f"), 2))
	wantContent(t, c.Peers[1].Path("f"), "\x00\x00")
}
