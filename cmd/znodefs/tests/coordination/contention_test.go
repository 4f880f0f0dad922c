package coordination

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestScriptsLoseNoIncrement(t *testing.T) {
	const add = `n=$(cat $M/n); echo $((n + 1)) > $M/n`
	// With nothing to wait on, the losers' retries would take the processors from the winner.
	const backOff = `sleep 0.$((RANDOM % 10))`
	for way, round := range map[string]string{
		"ephemeral mkdir":   `until mkdir $M/l@ephemeral 2>/dev/null; do cat $M/l@gone; done; ` + add + `; rmdir $M/l@ephemeral`,
		"mkdir and pid":     `until mkdir $M/l 2>/dev/null; do ` + backOff + `; done; echo $$ > $M/l/pid; ` + add + `; test $(cat $M/l/pid) = $$; rm -r $M/l`,
		"flock":             `flock $M/l sh -ec '` + add + `'`,
		"flock on the file": `flock $M/n sh -ec '` + add + `'`,
		"flock 9>":          `(flock 9; ` + add + `) 9> $M/l`,
		"znodefs lock":      `znodefs lock $M/l -- sh -ec '` + add + `'`,
		"version": `until v=$(sed -n s/^version=//p $M/n@stat); n=$(cat $M/n@version=$v) &&
			echo $((n + 1)) > $M/t$$ && mv $M/t$$ $M/n@version=$v; do ` + backOff + `; done 2>/dev/null`,
	} {
		t.Run(way, func(t *testing.T) {
			wantAllIncrements(mounts(t), func(mount, rounds string) []string {
				return []string{"bash", "-euc", `export M=$0; for _ in $(seq $1); do ` + round + `; done`, mount, rounds}
			})
		})
	}
}

func TestPythonLosesNoIncrement(t *testing.T) {
	peertest.Need(t, "python3")
	python := peertest.Spawn(t, peertest.Command(t, "python3", "-c", "import sys; print(sys.executable)")).Output()
	for _, way := range []string{"flock", "fcntl", "append", "read-only"} {
		t.Run(way, func(t *testing.T) {
			wantAllIncrements(mounts(t), func(mount, rounds string) []string {
				return []string{python, "-S", testdata(t, "increment.py"), mount + "/n", rounds, way}
			})
		})
	}
}

func wantAllIncrements(s site, argv func(mount, rounds string) []string) {
	s.t.Helper()
	scripts, rounds := peertest.Scale(30), count(20)
	s.Sh(`echo 0 > $M0/n`)
	s.together(scripts, func(i int) []string { return argv(s.mount(i), strconv.Itoa(rounds)) })
	s.prints(`cat $M0/n $M1/n $M2/n | uniq`, strconv.Itoa(scripts*rounds))
}

func TestEachCallerLearnsItsOwnSequentialName(t *testing.T) {
	s := mounts(t)
	const callers = 20
	each := count(4000) / callers
	makers := []string{`echo $me > $Q/n-@sequential`, `ln -s $me $Q/n-@sequential`, `mkdir $Q/n-@sequential`, `timeout 60 mkdir $Q/n-@sequential`}
	s.Sh(`mkdir $M0/q`)
	outputs := s.together(callers, func(i int) []string {
		script := `Q=$0/q me=$1; for _ in $(seq $2); do ` + makers[i%len(makers)] + `; readlink $Q/@last; done`
		return []string{"bash", "-euc", script, s.mount(i), strconv.Itoa(i), strconv.Itoa(each)}
	})
	var learned, want []string
	for i, output := range outputs {
		names := strings.Fields(output)
		equal(t, slices.IsSorted(names), true)
		if learned = append(learned, names...); i%len(makers) < 2 {
			s.prints(`cd $M0/q; `+[]string{"cat", "readlink"}[i%len(makers)]+` "$@" | uniq`, strconv.Itoa(i), names...)
		}
	}
	for i := range callers * each {
		want = append(want, fmt.Sprintf("n-%010d", i))
	}
	peertest.SameLines(t, "the names that callers learned", slices.Sorted(slices.Values(learned)), want)
	peertest.SameLines(t, "the listing", strings.Fields(s.Sh(`ls $M1/q`)), want)
}

func TestExactlyOneRivalLeads(t *testing.T) {
	s := mounts(t)
	const rivals = 9
	for round := range count(30) {
		var all []*peertest.Process
		name := fmt.Sprint("/leader", round)
		for i := range rivals {
			all = append(all, s.Script(`kill -STOP $$; if hostname > $1@ephemeral; then echo won; fi`+stay, s.mount(i)+name))
		}
		startTogether(t, all)
		var winners []string
		for _, rival := range all {
			if rival.AwaitOutput("ready"); strings.Contains(rival.Stdout(), "won") {
				winners = append(winners, strconv.Itoa(rival.PID()))
			} else if !strings.Contains(rival.Stderr(), "File exists") {
				t.Errorf("a loser said %q", rival.Stderr())
			}
		}
		s.prints(`hostname | cmp - $M0$1; sed -n s/^pid=//p $M1$1@stat`, strings.Join(winners, " "), name)
	}
}

// startTogether continues processes once all have stopped themselves.
func startTogether(t *testing.T, all []*peertest.Process) {
	t.Helper()
	for _, p := range all {
		peertest.Eventually(t, func() error {
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID())); !strings.Contains(string(stat), ") T ") {
				return fmt.Errorf("not stopped: %s %w", stat, err)
			}
			return nil
		})
	}
	for _, p := range all {
		p.Signal(syscall.SIGCONT)
	}
}
