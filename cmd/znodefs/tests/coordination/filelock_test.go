package coordination

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

// A family takes a whole-file lock, in flock's terms.
type family func(file *os.File, how int) error

var families = map[string]family{
	"flock": func(file *os.File, how int) error { return unix.Flock(int(file.Fd()), how) },
	"fcntl": fcntlLock(unix.F_SETLK, unix.F_SETLKW),
	"ofd":   fcntlLock(unix.F_OFD_SETLK, unix.F_OFD_SETLKW),
}

func fcntlLock(try, wait int) family {
	return func(file *os.File, how int) error {
		command := wait
		if how&unix.LOCK_NB != 0 {
			command = try
		}
		types := map[int]int16{unix.LOCK_SH: unix.F_RDLCK, unix.LOCK_EX: unix.F_WRLCK, unix.LOCK_UN: unix.F_UNLCK}
		return unix.FcntlFlock(file.Fd(), command, &unix.Flock_t{Type: types[how&^unix.LOCK_NB]})
	}
}

// awaitLockWait returns once flock(1) has been in its system call for a while.
// Nothing shows a waiter's place in the queue.
func awaitLockWait(t *testing.T, p *peertest.Process) {
	t.Helper()
	since := time.Now()
	peertest.Eventually(t, func() error {
		call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", p.PID()))
		if !strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_FLOCK, " ")) {
			since = time.Now()
		}
		if time.Since(since) < 300*time.Millisecond {
			return fmt.Errorf("it does not wait in flock: %q %s", call, p.Stderr())
		}
		return nil
	})
}

func TestFileLocksHoldAcrossHosts(t *testing.T) {
	s := mounts(t)
	const shared, exclusive = unix.LOCK_SH | unix.LOCK_NB, unix.LOCK_EX | unix.LOCK_NB
	for name, lock := range families {
		t.Run(name, func(t *testing.T) {
			write(t, s.Peers[0].Path(name), "old")
			a, b, c := open(t, s.Peers[0].Path(name), os.O_RDWR), open(t, s.Peers[1].Path(name), os.O_RDWR), open(t, s.Peers[2].Path(name), os.O_RDONLY)
			must(t, lock(a, shared))
			must(t, lock(b, shared))
			wantError(t, "an upgrade beside a sharer", lock(a, exclusive), syscall.EAGAIN)
			must(t, lock(b, unix.LOCK_UN))
			must(t, lock(a, exclusive))
			wantError(t, "exclusive beside exclusive", lock(b, exclusive), syscall.EAGAIN)
			wantError(t, "shared beside exclusive", lock(c, shared), syscall.EAGAIN)

			for _, handOver := range []struct {
				content string
				release int
			}{{"unlocked", unix.LOCK_UN}, {"downgraded", shared}} {
				must(t, lock(a, unix.LOCK_EX))
				_, err := io.ReadAll(c) // fills the page cache with the old version
				must(t, err)
				granted := make(chan error)
				go func() { granted <- lock(c, unix.LOCK_SH) }()
				_, err = a.WriteAt([]byte(handOver.content), 0)
				must(t, err)
				must(t, lock(a, handOver.release))
				must(t, <-granted)
				content, err := io.ReadAll(io.NewSectionReader(c, 0, 100))
				must(t, err)
				equal(t, string(content), handOver.content)
				must(t, lock(c, unix.LOCK_UN))
			}
			must(t, a.Close())
			must(t, lock(b, unix.LOCK_EX))
		})
	}
}

func TestFcntlReportsTheHolderAndRefusesRanges(t *testing.T) {
	s := mounts(t)
	write(t, s.Peers[0].Path("f"), "content")
	a, b := open(t, s.Peers[0].Path("f"), os.O_RDWR), open(t, s.Peers[1].Path("f"), os.O_RDWR)
	obstacle := func() int16 {
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		must(t, unix.FcntlFlock(b.Fd(), unix.F_GETLK, &lock))
		return lock.Type
	}
	wantError(t, "a range", unix.FcntlFlock(a.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}), syscall.ENOLCK)
	equal(t, obstacle(), unix.F_UNLCK)
	must(t, families["fcntl"](a, unix.LOCK_SH))
	equal(t, obstacle(), unix.F_RDLCK)
	must(t, families["flock"](b, unix.LOCK_EX|unix.LOCK_NB)) // as on a disk, the two do not meet
}

func TestFlockIsFirstComeFirstServed(t *testing.T) {
	s := mounts(t)
	holder := s.hold(s.Peers[0], `exec 9> $1/l; flock -s 9`)
	s.prints(`flock -w 0.2 $M1/l true || flock -sn $M2/l echo the waiter left no trace`, "the waiter left no trace")
	var waiters []*peertest.Process
	for i, mode := range []string{"-x", "-s", "-x", "-x"} {
		waiters = append(waiters, s.Spawn("flock", mode, s.mount(i)+"/l", "sh", "-c", fmt.Sprint("echo ", i, " >> order")))
		awaitLockWait(t, waiters[i])
	}
	waiters[2].Signal(syscall.SIGKILL)
	waiters[2].Wait()
	holder.SignalGroup(syscall.SIGKILL)
	waiters[3].Output()
	s.prints(`cat order`, "0\n1\n3")
}

// The kernel reports a close late, and may give the next open the same lock owner.
func TestAClosedLockNeitherBlocksNorEndsTheNext(t *testing.T) {
	// Not in parallel: another test's fork would hold the descriptor for a moment.
	s := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	for name, lock := range families {
		write(t, s.Peers[0].Path(name), "")
		rival := open(t, s.Peers[1].Path(name), os.O_RDWR)
		for range count(1000) {
			file := open(t, s.Peers[0].Path(name), os.O_RDWR)
			must(t, lock(file, unix.LOCK_EX|unix.LOCK_NB))
			wantError(t, name+" beside a holder", lock(rival, unix.LOCK_EX|unix.LOCK_NB), syscall.EAGAIN)
			must(t, file.Close())
		}
	}
}

func TestALostFlockFailsWritesAndWaits(t *testing.T) {
	s := mountsWithTimeout(t, shortTimeout)
	p, other := s.Followers()[0], s.Leader()
	holder := s.Script(`echo old > $1/f; exec 9<> $1/f; flock 9; echo early >&9`+pause+`echo late >&9`, p.Mount)
	holder.AwaitOutput("paused")
	waiter := s.Spawn("flock", p.Path("f"), "echo", "granted")
	awaitLockWait(t, waiter)
	p.Freeze()
	s.Sh(`flock $1 sh -c 'echo next > $0' $1`, other.Path("f"))
	p.Thaw()
	fails(t, waiter, p.Path("f")) // ENOLCK, or EHOSTDOWN if it has not heard of the expiry yet
	equal(t, waiter.Stdout(), "")
	s.resume()
	fails(t, holder, "No locks available")
	s.prints(`cat $M0/f $M1/f $M2/f | uniq`, "next")
}

func TestThreadsThatShareAPlaceEachGetTheirOwnMode(t *testing.T) {
	peertest.Need(t, "python3", "jq")
	s, lock := mounts(t), families["ofd"]
	awaitQueue := func(want string) {
		t.Helper()
		s.comesToPrint(`znodefs status --data-dir $D0 --json | jq -j '.locks[].claims[] | if .shared then "s" else "x" end, if .held then "+" else "?" end'`, want)
	}
	s.Sh(`: > $M0/f`)
	reader, threads := open(t, s.mount(1)+"/f", os.O_RDWR), open(t, s.mount(0)+"/f", os.O_RDWR)
	must(t, lock(reader, unix.LOCK_SH))
	writer := s.Spawn("python3", "-c", "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX)", s.mount(2)+"/f")
	awaitQueue("s+x?")
	shared, exclusive := make(chan error), make(chan error)
	go func() { shared <- lock(threads, unix.LOCK_SH) }()
	awaitQueue("s+x?s?")
	before := s.Peers[0].Status().Zxid
	go func() { exclusive <- lock(threads, unix.LOCK_EX) }()
	s.comesToPrint(`znodefs status --data-dir $D0 --json | jq ".zxid > $1"`, "true", fmt.Sprint(before))
	writer.Signal(syscall.SIGKILL)
	must(t, <-shared)
	awaitQueue("s+s+x?")
	must(t, lock(reader, unix.LOCK_UN))
	must(t, <-exclusive)
	awaitQueue("x+")
}

func TestALockedFileRenamedOverAnotherStaysLocked(t *testing.T) {
	for name, lock := range families {
		t.Run(name, func(t *testing.T) {
			s := mounts(t)
			s.Sh(`: > $M0/old; : > $M0/new`)
			old, replacement := open(t, s.mount(0)+"/old", os.O_RDWR), open(t, s.mount(0)+"/new", os.O_RDWR)
			must(t, lock(old, unix.LOCK_EX))
			must(t, lock(replacement, unix.LOCK_EX))
			must(t, os.Rename(replacement.Name(), old.Name()))
			must(t, lock(old, unix.LOCK_UN))
			rival := open(t, s.mount(1)+"/old", os.O_RDWR)
			wantError(t, "a rival", lock(rival, unix.LOCK_EX|unix.LOCK_NB), unix.EAGAIN)
			must(t, lock(replacement, unix.LOCK_UN))
			must(t, lock(rival, unix.LOCK_EX|unix.LOCK_NB))
		})
	}
}

func TestOneThreadsRefusalLeavesAnothersWait(t *testing.T) {
	peertest.Need(t, "jq")
	for name, lock := range families {
		t.Run(name, func(t *testing.T) {
			s := mounts(t)
			s.Sh(`: > $M0/f`)
			rival, threads := open(t, s.mount(1)+"/f", os.O_RDWR), open(t, s.mount(0)+"/f", os.O_RDWR)
			must(t, lock(rival, unix.LOCK_EX))
			waited := make(chan error)
			go func() { waited <- lock(threads, unix.LOCK_EX) }()
			s.comesToPrint(`znodefs status --data-dir $D0 --json | jq '.locks[].claims | length'`, "2")
			wantError(t, "the second thread", lock(threads, unix.LOCK_EX|unix.LOCK_NB), unix.EAGAIN)
			must(t, lock(rival, unix.LOCK_UN))
			must(t, <-waited)
			must(t, lock(threads, unix.LOCK_UN))
			must(t, lock(rival, unix.LOCK_EX|unix.LOCK_NB))
		})
	}
}
