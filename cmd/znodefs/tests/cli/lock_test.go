package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"znodefs/cmd/znodefs/lock"
	"znodefs/cmd/znodefs/peertest"
)

// untilReleased is a command that runs until the test makes the file "release", or ends.
const untilReleased = `echo "holding $$ $PPID"; until [ -e release ] || [ ! -e secret ]; do sleep 0.05; done`

// A holder is a run of `znodefs lock` whose command has started.
type holder struct {
	*peertest.Process
	command, watchdog int
}

func lockOn(c *peertest.Cluster, p *peertest.Peer, script string, flags ...string) *peertest.Process {
	return c.Spawn(slices.Concat([]string{"znodefs", "lock"}, flags, []string{p.Path("locks/job"), "--", "bash", "-c", script})...)
}

func hold(t *testing.T, c *peertest.Cluster, p *peertest.Peer, script string, flags ...string) holder {
	t.Helper()
	h := holder{Process: lockOn(c, p, script, flags...)}
	h.AwaitOutput("holding")
	_, err := fmt.Sscanf(h.Stdout(), "holding %d %d", &h.command, &h.watchdog)
	check(t, err)
	return h
}

func TestLockRunsTheCommandAsGiven(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	p := c.Peers[0]
	equal(t, c.Sh(`echo in | znodefs lock "$M0/a b/c" -- sh -c 'cat; cat <&3; echo "$@"; env | grep -c ^ZNODEFS_' sh --shared -- 3<<< three`), "in\nthree\n--shared --\n1")
	equal(t, c.Sh(`ln -s $M0 link; cd link; znodefs lock new/ -- ls new | wc -l; ls new`), "1")
	c.Sh(`znodefs lock $M0/token -- sh -c 'grep -qx czxid=$ZNODEFS_TOKEN $M0/token/$(ls $M0/token)@stat'`)
	equal(t, lockOn(c, p, `exit 7`).Wait(), peertest.Result{Code: 7})
	equal(t, lockOn(c, p, `kill -9 $$`).Wait(), peertest.Result{Code: 137})

	c.Sh(`touch $M0/file`)
	for command, cause := range map[string]string{
		`here/x -- true`: "not on a znodefs mount", `$M0/file -- true`: "not a directory", `$M0/x true`: "usage:",
		`$M0/x --`: "usage:", `--timeout -1s $M0/x -- true`: "negative", `--timeout 5 $M0/x -- true`: "missing unit",
	} {
		refused(t, c.Script("znodefs lock "+command).Wait(), lock.StatusFailed, cause)
	}
	refused(t, c.Script(`znodefs lock $M0/x -- no-such-program`).Wait(), lock.StatusNotFound, "no-such-program")
	refused(t, c.Script(`znodefs lock $M0/x -- ./secret`).Wait(), lock.StatusCannotRun, "permission denied")
	c.Sh(`test ! -e here && test ! -e $M0/x`)
}

func TestLockExcludesAndItsTokensRise(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true})
	const workers, rounds = 6, 5
	c.Sh(`echo 0 > $M0/count`)
	var scripts []*peertest.Process
	for i := range workers {
		scripts = append(scripts, c.Script(`for _ in $(seq $2); do
			znodefs lock $1/lock -- sh -ec 'n=$(cat $0/count); echo $ZNODEFS_TOKEN >> tokens; echo $((n + 1)) > $0/count' $1
		done`, c.Peers[i%3].Mount, strconv.Itoa(rounds)))
	}
	for _, script := range scripts {
		script.Output()
	}
	equal(t, c.Sh(`sort -cnu tokens; cat $M1/count`), strconv.Itoa(workers*rounds))
}

func TestLockIsFairAndSharedHoldersOverlap(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	p := c.Peers[0]
	all := []*peertest.Process{hold(t, c, p, untilReleased, "--shared").Process, hold(t, c, p, untilReleased, "--shared", "--timeout", "0").Process}
	refused(t, lockOn(c, p, "true", "--timeout", "0").Wait(), lock.StatusBusy, "busy")
	refused(t, lockOn(c, p, "true", "--timeout", "200ms").Wait(), lock.StatusBusy, "busy")
	for i, flags := range [][]string{nil, {"--shared"}, nil, nil} {
		awaitEqual(t, claims(p), len(all))
		all = append(all, lockOn(c, p, fmt.Sprintf("echo %d >> order", i), flags...))
	}
	awaitEqual(t, claims(p), len(all))
	c.Sh(`test ! -e order; touch release`)
	for _, run := range all {
		run.Output()
	}
	equal(t, c.Sh(`xargs < order`), "0 1 2 3")
}

func TestLockPassesSignalsOn(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	p := c.Peers[0]
	h := hold(t, c, p, `trap 'echo reloaded' USR1; trap 'exit 3' TERM; `+untilReleased)
	h.Signal(syscall.SIGUSR1)
	h.AwaitOutput("reloaded")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		waiter := lockOn(c, p, `echo ran`)
		awaitEqual(t, claims(p), 2)
		waiter.Signal(signal)
		equal(t, waiter.Wait(), peertest.Result{Code: 128 + int(signal)})
		awaitEqual(t, claims(p), 1)
	}
	h.Signal(syscall.SIGTERM)
	equal(t, h.Wait().Code, 3)
}

func TestLockIsHeldUntilTheWholeGroupIsGone(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	p := c.Peers[0]
	h := hold(t, c, p, `(`+untilReleased+`; touch finished) &`)
	h.SignalGroup(syscall.SIGKILL)
	h.Wait()
	awaitEnd(t, h.command)
	refused(t, lockOn(c, p, "true", "--timeout", "300ms").Wait(), lock.StatusBusy, "busy")
	c.Sh(`touch release`)
	lockOn(c, p, `test -e finished`).Output()
}

func TestLockEndsItsCommandOnceTheLockIsGone(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	const stubborn = `trap 'touch warned' TERM; (trap '' TERM; exec sleep 1000) & echo $! > child; ` + untilReleased
	for _, breakLock := range []func(holder){
		func(holder) { c.Sh(`rm -r $M0/locks`) },
		func(h holder) { check(t, syscall.Kill(h.watchdog, syscall.SIGKILL)) },
	} {
		h := hold(t, c, c.Peers[0], stubborn)
		breakLock(h)
		result := h.Wait()
		equal(t, result.Code, lock.StatusLost)
		contains(t, result.Stderr, "the lock was lost")
		child, err := strconv.Atoi(c.Sh(`test -e warned; cat child`))
		check(t, err)
		awaitEnd(t, child)
		awaitEnd(t, h.command)
	}
}

func TestCutOffHolderIsDeadBeforeTheNextStarts(t *testing.T) {
	for name, cutOff := range map[string]func(*peertest.Peer){"frozen": (*peertest.Peer).Freeze, "killed": (*peertest.Peer).Kill, "stopped": (*peertest.Peer).Stop} {
		t.Run(name, func(t *testing.T) {
			c := start(t, peertest.Options{Peers: 3, Mount: true, Flags: []string{"--session-timeout", "4s"}})
			h := hold(t, c, c.Peers[0], `trap '' TERM; `+untilReleased)
			next := lockOn(c, c.Peers[1], fmt.Sprintf(`test ! -e /proc/%d`, h.command))
			awaitEqual(t, claims(c.Peers[1]), 2)
			cutOff(c.Peers[0])
			next.Output()
			refused(t, h.Wait(), lock.StatusLost, "out of reach")
		})
	}
}

func TestWaiterWhoseSessionExpiredGetsAnError(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true, Flags: []string{"--session-timeout", "4s"}})
	h := hold(t, c, c.Peers[0], untilReleased)
	waiter := lockOn(c, c.Peers[1], `touch ran`)
	awaitEqual(t, claims(c.Peers[0]), 2)
	c.Peers[1].Freeze()
	awaitEqual(t, claims(c.Peers[0]), 1)
	c.Sh(`touch release`)
	h.Output()
	c.Peers[1].Thaw()
	refused(t, waiter.Wait(), lock.StatusLost, "the lock was lost")
	c.Sh(`test ! -e ran`)
}

func TestLockSurvivesAnElectionAndRestartsOfItsPeer(t *testing.T) {
	const timeout = 15 * time.Second
	bare := func(_ int, p *peertest.Peer) { check(t, os.Mkdir(p.Mount, 0o755)) } // stays while unmounted
	c := start(t, peertest.Options{Peers: 3, Mount: true, Flags: []string{"--session-timeout", timeout.String()}, Configure: bare})
	leader, p := c.Leader(), c.Followers()[0]
	h := hold(t, c, p, untilReleased+`; touch finished`)
	waiter := lockOn(c, p, `test -e finished`)
	awaitEqual(t, claims(p), 2)
	for _, restarted := range []*peertest.Peer{leader, p} {
		restarted.Kill()
		c.Converge()
		restarted.Start()
		c.Converge()
	}
	p.Restart()
	time.Sleep(timeout) // so that the command depends on what the new mount says
	equal(t, claims(p)(), 2)
	c.Sh(`touch release`)
	h.Output()
	waiter.Output()
}

func TestLockWithoutAQuorum(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true})
	c.Peers[1].Kill()
	c.Peers[2].Freeze()
	var attempts []*peertest.Process
	for _, p := range c.Peers {
		attempts = append(attempts, lockOn(c, p, "true", "--timeout", "0"))
	}
	for i, cause := range []string{"no quorum", "not running", "no quorum"} {
		refused(t, attempts[i].Wait(), lock.StatusNoQuorum, cause)
	}
}

func TestLockQueuesWithAZooKeeperClient(t *testing.T) {
	c := start(t, peertest.Options{Mount: true, ZK: true})
	p := c.Peers[0]
	theirs := zk.NewLock(connect(t, p), "/locks/job", zk.WorldACL(zk.PermAll))
	check(t, theirs.Lock())
	refused(t, lockOn(c, p, "true", "--timeout", "0", "--shared").Wait(), lock.StatusBusy, "busy")
	check(t, theirs.Unlock())

	h := c.Script(`umask 077; znodefs lock $M0/locks/job -- bash -c "$1"`, untilReleased+`; umask > finished`)
	h.AwaitOutput("holding")
	locked := make(chan error)
	go func() { locked <- theirs.Lock() }()
	awaitEqual(t, claims(p), 2)
	c.Sh(`touch release`)
	check(t, <-locked)
	umask, err := os.ReadFile(c.Dir + "/finished")
	check(t, err)
	equal(t, strings.TrimSpace(string(umask)), "0077")
}
