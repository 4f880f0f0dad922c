package coordination

import (
	"os"
	"syscall"
	"testing"
	"time"
)

func TestNonsenseIsRefusedAndMakesNothing(t *testing.T) {
	s := mounts(t)
	p := s.Peers[0]
	for name, want := range map[string]error{
		"x@ttl=soon": syscall.EINVAL, "x@ttl=0s": syscall.EINVAL, "x@ttl=1s@ephemeral": syscall.EINVAL,
		"x@ephemeral=me": syscall.EINVAL, "x@ephemeral=2147483647": syscall.ESRCH, "@ephemeral": syscall.EINVAL,
		"x@version=-1": syscall.EINVAL, "x@version=0": syscall.EINVAL, "x@sequential@sequential": syscall.EINVAL,
		"x@stat": syscall.EINVAL, "x@last": syscall.EINVAL, "@last": syscall.EINVAL, "x@sequential@watch": syscall.EINVAL,
	} {
		wantError(t, "mkdir "+name, os.Mkdir(p.Path(name), 0o755), want)
		wantError(t, "write "+name, os.WriteFile(p.Path(name), []byte("x"), 0o644), want)
	}
	for _, view := range []string{"x@watch", "x@events", "x@gone", "@stat"} {
		wantError(t, "write "+view, os.WriteFile(p.Path(view), []byte("x"), 0o644), syscall.EACCES)
		wantError(t, "unlink "+view, syscall.Unlink(p.Path(view)), syscall.EPERM)
	}
	s.prints(`cd $M1; touch user@host logo@2x.png a@ttl b@stat@x; ls`, "a@ttl\nb@stat@x\nlogo@2x.png\nuser@host")
}

func TestSequentialNames(t *testing.T) {
	s := mounts(t)
	s.prints(`cd $M0; mkdir -m 700 d@sequential; stat -c %a @last/; echo one > @sequential; cat @last
		(set -C; echo two > f@sequential); cat @last; echo three > t; mv t m@sequential; cat @last
		mkdir e@sequential@ephemeral; readlink @last; rmdir $(readlink @last)@ephemeral; ls $M1`,
		"700\none\ntwo\nthree\ne0000000005\n0000000001\nd0000000000\nf0000000002\nm0000000004")
	fails(t, s.Script(`cat $M0/@last`), "No such file")
	s.prints(`cd $M0; mkdir a@sequential; mkdir $'\t'@sequential 2>/dev/null || readlink @last || echo none`, "none")
}

func TestATTLNodeGoesOnceItIsChildlessAndUnchanged(t *testing.T) {
	s := mounts(t)
	const ttl = 2 * time.Second
	s.Sh(`mkdir $M0/d@ttl=$1 $M0/d/child; echo a > $M0/f@ttl=$1; sleep 0.5`, ttl.String())
	changed := time.Now()
	s.prints(`echo b > $M1/f; cat $M2/f@gone; ls $M2`, "d")
	if lived := time.Since(changed); lived < ttl {
		t.Errorf("it went %v after a change", lived)
	}
	s.prints(`rmdir $M1/d/child; cat $M2/d@gone; ls $M2`, "")
}

func TestVersionComparesAndSets(t *testing.T) {
	s := mounts(t)
	s.prints(`cd $M0; echo a > f; echo b > t; mv t f@version=0; cat $M1/f@version=1; echo c > t; echo d > $OLDPWD/outside`, "b")
	for script, cause := range map[string]string{
		`cat f@version=0`: "Stale", `mv t f@version=0`: "Stale", `mv f@version=0 g`: "Stale", `mv t missing@version=0`: "Stale",
		`echo x > f@version=1`: "Invalid argument", `rm f@version=1`: "not permitted", `mv $OLDPWD/outside f@version=1`: "not permitted",
	} {
		fails(t, s.Script(`cd $M1; `+script), cause)
	}
	s.prints(`cd $M2; mv f@version=1 g; ls; cat g`, "g\nt\nb")
}
