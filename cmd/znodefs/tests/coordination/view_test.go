package coordination

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

// events starts a reader of path@events, and returns once it is armed.
func (s site) events(path string) *peertest.Process {
	s.t.Helper()
	reader := s.Spawn("cat", path+"@events")
	reader.AwaitOutput("None SyncConnected")
	return reader
}

// reader starts a reader of a view, and returns once that is open.
func (s site) reader(view string) *peertest.Process {
	s.t.Helper()
	reader := s.Script(`exec < $1; echo open >&2; exec cat`, view)
	reader.AwaitOutput("open")
	return reader
}

var zxids = regexp.MustCompile(` \d+ /`)

// withoutZxids returns event lines as "TYPE STATE PATH".
func withoutZxids(events string) []string {
	return strings.Split(zxids.ReplaceAllString(strings.TrimSuffix(events, "\n"), " /"), "\n")
}

func TestStatShowsTheFieldsAndTheHolder(t *testing.T) {
	s := mounts(t)
	holder := s.hold(s.Peers[0], `echo abc > $1/e@ephemeral; echo abcd > $1/e`)
	var want string
	for field := range strings.FieldsSeq("czxid mzxid pzxid ctime mtime version cversion aversion ephemeralOwner dataLength numChildren") {
		want += fmt.Sprintf("%s=%d\n", field, peertest.StatField(t, s.Peers[1].Path("e"), field))
	}
	want += fmt.Sprintf("host=p0\npid=%d\ncommand=bash", holder.PID())
	s.prints(`diff <(sort $M2/e@stat) <(sort <<< "$1"); grep -c = $M2/@stat`, "11", want)
	fails(t, s.Script(`cat $M0/missing@stat`), "No such file")
}

func TestWatchGivesTheFirstEventAfterItsOpen(t *testing.T) {
	s := mounts(t)
	for _, step := range []struct{ view, change, event, field string }{
		{"d@watch", `mkdir d`, "NodeCreated SyncConnected %d /d\n", "czxid"},
		{"d/@watch", `echo a > d/f`, "NodeChildrenChanged SyncConnected %d /d\n", "pzxid"},
		{"d@watch", `echo b > d/f; echo a > d/.zdata; chmod 700 d`, "NodeDataChanged SyncConnected %d /d\n", "mzxid"},
	} {
		watch := open(t, s.Peers[1].Path(step.view), os.O_RDONLY)
		s.Sh(`cd $M0; ` + step.change)
		line, err := io.ReadAll(watch)
		must(t, err)
		equal(t, string(line), fmt.Sprintf(step.event, peertest.StatField(t, s.Peers[2].Path("d"), step.field)))
	}
	reader := s.reader(s.Peers[1].Path("d/f@watch"))
	s.Sh(`rm $M0/d/f; touch $M0/d/f`)
	peertest.SameLines(t, "the watch", withoutZxids(reader.Output()), []string{"NodeDeleted SyncConnected /d/f"})
}

func TestGoneWaitsForTheNodeThatWasThereAtItsOpen(t *testing.T) {
	s := mounts(t)
	s.prints(`cat $M0/missing@gone; mkdir $M0/d`, "")
	fails(t, s.Script(`cat $M0/missing/x@gone`), "No such file")
	reader := s.reader(s.Peers[1].Path("d@gone"))
	s.prints(`mkdir $M0/d/c; rmdir $M0/d/c; timeout 0.3 cat $M1/d@gone || echo $?`, "124")
	equal(t, reader.Running(), true)
	s.Sh(`rmdir $M0/d; mkdir $M0/d`)
	equal(t, reader.Output(), "")
}

func TestASignalDoesNotEndAWait(t *testing.T) {
	s := mounts(t)
	holder := s.hold(s.Peers[0], `exec 9> $1/f; flock 9; mkdir $1/d`)
	waiters := []*peertest.Process{s.reader(s.Peers[1].Path("d@gone")), s.reader(s.Peers[1].Path("d@watch")), s.Spawn("flock", s.Peers[1].Path("f"), "true")}
	awaitLockWait(t, waiters[2])
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		for _, waiter := range waiters {
			waiter.Signal(signal)
		}
		time.Sleep(200 * time.Millisecond)
	}
	for _, waiter := range waiters {
		equal(t, waiter.Running(), true)
	}
	s.Sh(`rmdir $M0/d`)
	holder.SignalGroup(syscall.SIGKILL)
	for _, waiter := range waiters {
		waiter.Output()
	}
}

func TestEveryShellReadsEventsALineAtATime(t *testing.T) {
	peertest.Need(t, "dash", "zsh", "busybox")
	s := mounts(t)
	for name, shell := range shells {
		script := `exec 3< $M1/$0@events; read a b <&3; mkdir $M0/$0 $M0/$0/x; read c d <&3; read e f g h <&3; echo $a $c $e $h`
		equal(t, s.Spawn(append(shell, "-ec", script, name)...).Output(), "None NodeCreated NodeCreated /"+name+"/x")
	}
}

func TestViewsTellOfALostQuorum(t *testing.T) {
	s := mountsWithTimeout(t, shortTimeout)
	p := s.Peers[0]
	events, watch := s.events(p.Path("d")), s.reader(p.Path("d@watch"))
	leader := s.Script(`mkdir $M0/l@ephemeral; exec < $M0/l@ephemeral@gone; echo open; cat`)
	leader.AwaitOutput("open")
	s.Peers[1].Kill()
	s.Peers[2].Kill()
	peertest.SameLines(t, "the watch", withoutZxids(watch.Output()), []string{"None Disconnected /d"})
	equal(t, leader.Output(), "open")
	s.Peers[1].Start()
	s.Converge()
	s.comesToPrint(`grep -c SyncConnected /proc/$1/fd/1`, "2", fmt.Sprint(events.PID()))
	s.Sh(`mkdir $M1/d`)
	events.AwaitOutput("NodeCreated")
	peertest.SameLines(t, "the events", withoutZxids(events.Stdout()),
		[]string{"None SyncConnected /d", "None Disconnected /d", "None SyncConnected /d", "NodeCreated SyncConnected /d"})
}

func TestAReaderThatFallsTooFarBehindGetsAnError(t *testing.T) {
	s := mounts(t)
	dir := s.Peers[0].Path(strings.Repeat(strings.Repeat("x", 250)+"/", 14))
	must(t, os.MkdirAll(dir+"/a", 0o755))
	s.Sh(`cd $1/a; mkdir $(seq 100)`, dir)
	events := open(t, s.Peers[1].Path("@events"), os.O_RDONLY)
	for range 13 { // 1.4 MB of lines each
		must(t, os.Rename(dir+"/a", dir+"/b"))
		must(t, os.Rename(dir+"/b", dir+"/a"))
	}
	s.Converge()
	lines, err := io.ReadAll(events)
	wantError(t, "the read", err, syscall.ENOBUFS)
	equal(t, strings.HasSuffix(string(lines), "\n"), true)
}

func TestNothingHangsOnceThePeerIsGone(t *testing.T) {
	for how, stop := range map[string]func(*peertest.Peer){"killed": (*peertest.Peer).Kill, "stopped": (*peertest.Peer).Stop} {
		t.Run(how, func(t *testing.T) {
			s := mounts(t)
			p := s.Peers[0]
			s.hold(s.Peers[1], `mkdir $1/busy; exec 9> $1/f; flock 9`)
			watcher := s.inotifywait(p.Path("busy"))
			locker := s.Spawn("flock", p.Path("f"), "true")
			waiting := []*peertest.Process{s.events(p.Path("f")), s.reader(p.Path("f@watch")), s.reader(p.Path("f@gone")), locker}
			awaitLockWait(t, locker)
			s.Script(`while :; do echo x > $M1/busy/f; rm $M1/busy/f; done`)
			watcher.AwaitOutput("DELETE")
			helper := helperOf(t, p)
			stop(p)
			for _, caller := range waiting {
				if result := caller.Wait(); result.Code == 0 {
					t.Errorf("a caller ended without an error: %+v", result)
				}
			}
			s.comesToPrint(`grep -qs '^State:.[^Z]' /proc/$1/status || echo gone`, "gone", fmt.Sprint(helper))
		})
	}
}
