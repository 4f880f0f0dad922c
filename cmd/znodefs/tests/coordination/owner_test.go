package coordination

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

// holdEveryWay has each shell, and Python, own a node in each way. It returns
// the owners by the name of their node.
func (s site) holdEveryWay(p *peertest.Peer) map[string]*peertest.Process {
	s.t.Helper()
	peertest.Need(s.t, "dash", "zsh", "busybox", "python3")
	owners := map[string]*peertest.Process{}
	for shell, argv := range shells {
		for way, take := range map[string]string{
			"mkdir": `mkdir "$0"`, "substitution": `x=$(mkdir "$0")`, "timeout": `timeout 60 mkdir "$0"`,
			"hostname": `hostname > "$0"`, "applet": `busybox mkdir "$0"`, "pipeline": `echo x | tee "$0" | cat`,
		} {
			name := shell + "-" + way
			owners[name] = s.Spawn(slices.Concat(argv, []string{"-ec", take + stay, p.Path(name + "@ephemeral")})...)
		}
	}
	owners["python"] = s.Spawn("python3", "-uc", `import os, sys, threading, time
thread = threading.Thread(target=os.mkdir, args=sys.argv[1:]); thread.start(); thread.join()
print("ready"); time.sleep(600)`, p.Path("python@ephemeral"))
	for _, owner := range owners {
		owner.AwaitOutput("ready")
	}
	return owners
}

func listing(owners map[string]*peertest.Process) string {
	return strings.Join(slices.Sorted(maps.Keys(owners)), "\n")
}

func TestKillingAScriptFreesItsNodeAndNoOther(t *testing.T) {
	s := mounts(t)
	owners := s.holdEveryWay(s.Peers[0])
	sessions := map[int64]bool{}
	for name := range owners {
		sessions[peertest.StatField(t, s.Peers[1].Path(name), "ephemeralOwner")] = true
	}
	equal(t, len(sessions), len(owners))
	for name, owner := range owners {
		s.prints(`sed -n s/^pid=//p $M2/$1@stat`, strconv.Itoa(owner.PID()), name)
		owner.Signal(syscall.SIGKILL)
		delete(owners, name)
		s.prints(`cat $M1/$1@gone; { ls $M0; ls $M1; ls $M2; } | sort | uniq -c | sed -n 's/^ *3 //p'; test ! -e $M2/$1`, listing(owners), name)
	}
}

func TestALostPeerFreesItsLocksAfterTheTimeoutAndNotBefore(t *testing.T) {
	for how, lose := range map[string]func(*peertest.Peer){"killed": (*peertest.Peer).Kill, "frozen": (*peertest.Peer).Freeze} {
		t.Run(how, func(t *testing.T) {
			s := mountsWithTimeout(t, shortTimeout)
			lost, other := s.Followers()[0], s.Leader()
			owners := s.holdEveryWay(lost)
			s.hold(lost, `exec 9> $1/file; flock 9`)
			watcher := s.inotifywait(other.Mount)
			waiters := []*peertest.Process{s.Spawn("flock", other.Path("file"), "date", "+%s%N")}
			for name := range owners {
				waiters = append(waiters, s.Script(`cat $1@gone; date +%s%N`, other.Path(name)))
			}
			lostAt := time.Now()
			lose(lost)
			for _, waiter := range waiters {
				freedAt, err := strconv.ParseInt(waiter.Output(), 10, 64)
				must(t, err)
				if after := time.Unix(0, freedAt).Sub(lostAt); after < shortTimeout {
					t.Errorf("freed after only %v", after)
				}
			}
			s.prints(`ls $1`, "file", other.Mount)
			watcher.AwaitOutput("DELETE,ISDIR python\n")
			watcher.AwaitOutput("DELETE bash-hostname\n")
		})
	}
}

func TestAnElectionFreesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out a session timeout")
	}
	s := mountsWithTimeout(t, 2*shortTimeout)
	leader, followers := s.Leader(), s.Followers()
	owners := s.holdEveryWay(followers[0])
	owners["other"] = s.hold(followers[1], `exec 9> $1/other; flock 9`)
	leader.Kill()
	s.Converge()
	time.Sleep(2*shortTimeout + 2*time.Second)
	s.prints(`ls $1; flock -n $1/other echo freed || :`, listing(owners), followers[0].Mount)
}

func TestARestartedPeerTakesBackLivingOwnersAndEndsTheRest(t *testing.T) {
	for how, stop := range map[string]func(*peertest.Peer){"killed": (*peertest.Peer).Kill, "stopped": (*peertest.Peer).Stop} {
		t.Run(how, func(t *testing.T) {
			s := mounts(t)
			p := s.Peers[0]
			s.Sh(`mkdir $M0/n $M0/n/mount@ephemeral=mount`)
			lives := s.Script(`mkdir $M0/n/lives@ephemeral $M0/n/returned@ephemeral; exec 8> $M0/n/unsaved@ephemeral` + pause + `rmdir $M0/n/returned@ephemeral` + stay)
			lives.AwaitOutput("paused")
			locks := s.hold(p, `exec 9> $1/held; flock 9`)
			dies := s.hold(p, `mkdir $1/n/dies@ephemeral; exec 9> $1/dropped; flock 9`)
			stop(p)
			dies.SignalGroup(syscall.SIGKILL)
			dies.Wait()
			p.Start()

			s.Sh(`cat $M1/n/dies@gone; flock $M1/dropped true`)
			s.Sh(`cat $M1/n/unsaved@gone; echo free > $M1/n/unsaved@ephemeral; rm $M1/n/unsaved`)
			s.resume()
			lives.AwaitOutput("ready")
			s.prints(`ls $M1/n; flock -n $M0/held echo freed || :`, "lives\nmount")

			lives.Signal(syscall.SIGKILL)
			locks.SignalGroup(syscall.SIGKILL)
			s.prints(`cat $M2/n/lives@gone; flock $M2/held ls $M2/n`, "mount")
		})
	}
}

func TestAnOwnerWhoseSessionExpiredIsToldAndCanStartAgain(t *testing.T) {
	s := mountsWithTimeout(t, shortTimeout)
	p, other := s.Followers()[0], s.Leader()
	events := s.events(p.Path("l"))
	owner := s.Script(`mkdir $1/l@ephemeral`+pause+`rmdir $1/l@ephemeral || mkdir $1/again@ephemeral`+stay, p.Mount)
	owner.AwaitOutput("paused")
	p.Freeze()
	s.hold(other, `cat $1/l@gone; mkdir $1/l@ephemeral`)
	p.Thaw()
	events.AwaitOutput("None Expired")
	s.resume()
	owner.AwaitOutput("ready")
	s.prints(`ls $1`, "again\nl", other.Mount)
}

func TestOnlyTheOwnerUsesTheEphemeralName(t *testing.T) {
	// GNU mv 9.1 words this refusal from a stat that it never filled in.
	peertest.Need(t, "busybox")
	s := mounts(t)
	s.hold(s.Peers[0], `mkdir $1/d@ephemeral; echo a > $1/f@ephemeral; echo b > $1/f; (cat $1/f@ephemeral@stat)`)
	for _, mount := range []string{s.mount(0), s.mount(1)} {
		for script, cause := range map[string]string{
			`rmdir d@ephemeral`: "No such file", `rm f@ephemeral`: "No such file", `cat f@ephemeral@stat`: "No such file",
			`mkdir d@ephemeral`: "File exists", `echo c > f@ephemeral`: "File exists", `: > t; busybox mv t f@ephemeral`: "File exists",
			`mkdir d/child`: "not permitted", `mv f g`: "busy",
		} {
			fails(t, s.Script(`cd $1; `+script, mount), cause)
		}
	}
	s.prints(`cat $M2/f; rmdir $M2/d; ls $M2`, "b\nf\nt")
}

func TestAnEphemeralFileIsReservedAtOpenAndShowsOnceSaved(t *testing.T) {
	s := mounts(t)
	file, err := os.Create(s.Peers[0].Path("f@ephemeral"))
	must(t, err)
	s.prints(`ls $M1`, "")
	fails(t, s.Script(`echo rival > $M1/f@ephemeral`), "File exists")
	_, err = file.WriteString("first")
	must(t, err)
	must(t, file.Close())
	s.prints(`cat $M1/f`, "first")
}

func TestANodeCanLiveForAnotherProcessOrForTheMount(t *testing.T) {
	s := mounts(t)
	owner := s.Spawn("sleep", "600")
	s.Sh(`mkdir $M0/pid@ephemeral=$1 $M0/mount@ephemeral=mount; echo x > $M0/t; mv $M0/t $M0/moved@ephemeral=$1; mkdir $M0/own@ephemeral; :`, fmt.Sprint(owner.PID()))
	s.prints(`cat $M1/own@gone; ls $M1`, "mount\nmoved\npid")
	owner.Signal(syscall.SIGKILL)
	s.prints(`cat $M1/pid@gone; ls $M1; rmdir $M0/mount@ephemeral=mount; ls $M1`, "mount")
}

func TestAPidIsReadInTheCallersNamespace(t *testing.T) {
	peertest.NeedRoot(t)
	s := mounts(t)
	s.prints(`unshare --pid --fork bash -ec '
		sleep 600 & mkdir $M0/n@ephemeral=$!; ls $M1; kill -9 $!; cat $M1/n@gone; ls $M1'`, "n")
}

func TestAForkedPythonWorkerOwnsItsOwnNode(t *testing.T) {
	peertest.Need(t, "python3")
	s := mounts(t)
	s.Spawn("python3", "-uc", `
import os, sys, time
if os.fork() == 0:
    os.mkdir(sys.argv[1] + "/lock@ephemeral")
    os._exit(0)
print("status", os.wait()[1])
time.sleep(600)`, s.mount(0)).AwaitOutput("status 0")
	s.comesToPrint(`ls $M1 && echo listed`, "listed")
}
