package faults

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

func TestFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("takes most of a minute")
	}
	for half, peers := range []int{3, 5} {
		t.Run(fmt.Sprint(peers, "peers"), func(t *testing.T) {
			t.Parallel()
			l := newLab(t, peers)
			faults := l.plan(half)
			stop := l.startClients()
			began := time.Now()
			for i, f := range faults {
				t.Logf("%.3f fault %d: %s", now().Seconds(), i+1, f.name)
				f.strike(l)
				l.settle()
				time.Sleep(300 * time.Millisecond) // for leases and locks to be taken again
			}
			h := stop()
			l.converge()
			h.check(t, l.finalState())
			t.Logf("seed %d: %d faults in %v; %s", *seed, len(faults), time.Since(began).Round(time.Second), h.summary())
		})
	}
}

// plan deals the catalog out like cards. A short run gives half to each cluster.
func (l *lab) plan(half int) (faults []fault) {
	wanted := regexp.MustCompile(*onlyFaults)
	deck := slices.DeleteFunc(slices.Clone(catalog), func(f fault) bool { return !wanted.MatchString(f.name) })
	count := *faultCount
	if count == 0 && os.Getenv("ZNODEFS_LONG") == "1" {
		count = 250
	}
	for i := half; count == 0 && i < len(deck); i += 2 {
		faults = append(faults, deck[i])
	}
	for len(faults) < count {
		l.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		faults = append(faults, deck[:min(len(deck), count-len(faults))]...)
	}
	return faults
}

// lockLoop notes its token in a local file for as long as `znodefs lock` lets it run.
// Asked to stay, it takes long and says on which mount.
const lockLoop = `
while sleep 0.2; do
	znodefs lock "$1/locks/queue" -- bash -c '
		for ((i = RANDOM % 4 ? 2 : 70; i > 0; i--)); do
			if [[ -e stay ]]; then i=70; echo -n "$0" > stay; mv stay stays; fi
			echo "$ZNODEFS_TOKEN" >> tokens; sleep 0.1
		done' "$1" || true
done`

// startClients runs them in processes of their own, since a process with files
// open on a frozen mount cannot start another.
func (l *lab) startClients() (stop func() history) {
	l.Sh(fmt.Sprintf(`cd "$M0"; umask 0; mkdir registers logs names locks; : > watched; echo 0 > locks/counter
		for i in {0..%d}; do printf initial > registers/$i; : > logs/$i; done
		for name; do : > names/$name-mount.0; : > names/$name-wire.0; done`, keys-1), l.names()...)
	program, err := os.Executable()
	must(l.t, err)
	record, err := os.OpenFile(filepath.Join(l.t.ArtifactDir(), "history.jsonl"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	must(l.t, err)
	l.t.Cleanup(func() { record.Close() })
	l.t.Cleanup(l.keepLogs)
	var clients, lockers []*peertest.Process
	var inputs []io.Closer
	for _, p := range l.Peers {
		argv := []string{program, p.Mount}
		for _, server := range l.Peers {
			argv = append(argv, server.ZKAddr)
		}
		cmd := l.Command(l.network.hub.enter(argv...)...)
		cmd.Env = append(cmd.Env, clientVariable+"="+p.Name)
		cmd.Stdout = record
		input, err := cmd.StdinPipe()
		must(l.t, err)
		clients, inputs = append(clients, peertest.Spawn(l.t, cmd)), append(inputs, input)
		lockers = append(lockers, l.Script(lockLoop, p.Mount))
	}
	return func() (h history) {
		for i := range clients {
			inputs[i].Close()
		}
		peertest.Eventually(l.t, func() error { _, err := os.Stat(filepath.Join(l.Dir, "tokens")); return err })
		for i, client := range clients {
			lockers[i].SignalGroup(syscall.SIGKILL)
			client.Output()
		}
		return readHistory(l.t, record.Name())
	}
}

func (l *lab) names() (names []string) {
	for _, p := range l.Peers {
		names = append(names, p.Name)
	}
	return names
}

func (l *lab) keepLogs() {
	for _, p := range l.Peers {
		status, _ := p.TryStatus()
		must(l.t, os.WriteFile(filepath.Join(l.t.ArtifactDir(), p.Name+".log"), fmt.Appendf(nil, "%s%+v\n", p.Log(), status), 0o644))
	}
}

// converge waits for all peers to be at one zxid, where status compares their digests.
func (l *lab) converge() {
	peertest.Eventually(l.t, func() error {
		zxids := map[int64]bool{}
		for _, p := range l.Peers {
			status, err := l.status(p)
			if err != nil {
				return err
			}
			zxids[status.Zxid] = true
		}
		if len(zxids) > 1 {
			return fmt.Errorf("the peers are at different zxids: %v", zxids)
		}
		return nil
	})
}
