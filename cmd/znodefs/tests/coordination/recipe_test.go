package coordination

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func (s site) recipe(name string, args ...string) *peertest.Process {
	s.t.Helper()
	return s.Spawn(append([]string{example(s.t, name)}, args...)...)
}

func TestLockRecipesExclude(t *testing.T) {
	s := mounts(t)
	for _, name := range []string{"mutex.sh", "fair-lock.sh"} {
		s.together(9, func(i int) []string {
			return []string{example(t, name), s.mount(i) + "/" + name, "sh", "-ec", "mkdir inside; sleep 0.02; rmdir inside"}
		})
		equal(t, s.recipe(name, s.mount(0)+"/"+name, "sh", "-c", "exit 7").Wait(), peertest.Result{Code: 7})
	}
}

func TestFairLockRecipeKeepsTheOrderPastAWaiterThatDies(t *testing.T) {
	s := mounts(t)
	var callers []*peertest.Process
	for i := range 4 {
		callers = append(callers, s.recipe("fair-lock.sh", s.mount(i)+"/l", "sh", "-c", fmt.Sprint("echo start ", i, " >> order", pause, "echo end >> order")))
		s.comesToPrint(`ls $M0/l | wc -l`, strconv.Itoa(i+1))
	}
	callers[1].SignalGroup(syscall.SIGKILL)
	s.comesToPrint(`ls $M0/l | wc -l`, "3")
	s.resume()
	callers[3].Output()
	s.prints(`echo $(cat order)`, "start 0 end start 2 end start 3 end")
}

func TestRunOnceRecipe(t *testing.T) {
	s := mounts(t)
	var ran []string
	for _, day := range []string{"monday", "monday", "tuesday"} {
		ran = append(ran, s.together(6, func(i int) []string { return []string{example(t, "run-once.sh"), s.mount(i) + "/" + day, "echo", day} })...)
	}
	equal(t, strings.Join(ran, ""), "mondaytuesday")
}

func TestLeaderRecipeHandsOver(t *testing.T) {
	s := mountsWithTimeout(t, shortTimeout)
	const work = `exec flock -n -F working sh -c 'echo leading; exec sleep 600'`
	stand := func(p *peertest.Peer) *peertest.Process {
		return s.recipe("leader.sh", p.Path("leader"), p.Name, "sh", "-c", work)
	}
	first := stand(s.Peers[0])
	first.AwaitOutput("leading")
	second := stand(s.Peers[1])
	s.prints(`cat $M2/leader`, "p0")
	s.Peers[0].Kill()
	fails(t, first, "p0 no longer leads")
	second.AwaitOutput("leading")
	s.prints(`cat $M2/leader; rm $M2/leader`, "p1")
	fails(t, second, "p1 no longer leads")
	equal(t, s.recipe("leader.sh", s.mount(2)+"/leader", "p2", "sh", "-c", "exit 7").Wait(), peertest.Result{Code: 7})
}

func TestRegistryRecipeListsLivingServices(t *testing.T) {
	s := mounts(t)
	var services []*peertest.Process
	for i := range 3 {
		services = append(services, s.recipe("register.sh", s.mount(i)+"/web", fmt.Sprint("host", i, ":80"), "sh", "-c", stay))
		services[i].AwaitOutput("ready")
	}
	discover := example(t, "discover.sh")
	s.prints(`"$1" $M0/web`, "host0:80\nhost1:80\nhost2:80", discover)
	services[1].Signal(syscall.SIGKILL)
	s.comesToPrint(`"$1" $M2/web`, "host0:80\nhost2:80", discover)
}

func TestCounterRecipeGivesEachNumberOnce(t *testing.T) {
	s := mounts(t)
	got := s.together(9, func(i int) []string { return []string{example(t, "counter.sh"), s.mount(i) + "/n"} })
	slices.Sort(got)
	equal(t, strings.Join(got, ""), "123456789")
	s.prints(`cd $M0; grep -H '' *; echo 'a[$(touch ran)]' > n`, "n:9")
	fails(t, s.recipe("counter.sh", s.mount(1)+"/n"), "does not hold a number")
}

func TestQueueRecipeSurvivesAWorkersCrash(t *testing.T) {
	s := mounts(t)
	enqueue := func(jobs string) {
		s.Sh(`for job in $2; do echo $job | "$1" $M2/q; done`, example(t, "enqueue.sh"), jobs)
	}
	doomed := s.recipe("worker.sh", s.mount(0)+"/q", "sh", "-c", stay)
	enqueue("a")
	doomed.AwaitOutput("ready")
	for i := range 2 {
		s.recipe("worker.sh", s.mount(i+1)+"/q", "sh", "-c", "cat >> finished")
	}
	enqueue("b c d e")
	s.comesToPrint(`echo $(sort finished)`, "b c d e")
	doomed.SignalGroup(syscall.SIGKILL)
	s.comesToPrint(`echo $(sort finished; find $M0/q -mindepth 2)`, "a b c d e")
}

func TestPublishRecipeNeverShowsAMixture(t *testing.T) {
	s := mounts(t)
	publish := `for n in $2; do mkdir -p src; echo $n > src/a; echo $n > src/b; "$1" $M0/app src; done`
	s.Sh(publish, example(t, "publish.sh"), "0")
	reader := s.Script(`until cd -P $M1/app/current; cmp a b || exit; [ $(cat a) = last ]; do :; done`)
	s.Sh(publish, example(t, "publish.sh"), "1 2 3 4 5 6 7 8 9 last")
	reader.Output()
}

func TestReloadRecipeSeesEachChange(t *testing.T) {
	s := mounts(t)
	s.Sh(`echo first > $M0/conf`)
	reloader := s.recipe("reload.sh", s.mount(1)+"/conf", "cat", s.mount(1)+"/conf")
	reloader.AwaitOutput("first\n")
	s.Sh(`echo second > $M0/conf`)
	reloader.AwaitOutput("first\nsecond\n")
	s.Sh(`sed -i s/second/third/ $M2/conf`)
	reloader.AwaitOutput("first\nsecond\nthird\n")
	whole := s.recipe("reload.sh", s.mount(0), "ls", s.mount(0))
	whole.AwaitOutput("conf\n")
	s.Sh(`mkdir $M2/more`)
	whole.AwaitOutput("more\n")
	s.Peers[1].Kill()
	fails(t, reloader, "read error")
}

func TestRecipesStopWithoutAQuorum(t *testing.T) {
	s := mounts(t)
	s.Sh(`mkdir $M0/d; echo 1 > $M0/d/n`)
	s.Peers[1].Kill()
	s.Peers[2].Kill()
	s.comesToPrint(`timeout 0.5 ls $M0/d > /dev/null || echo refused`, "refused")
	dir := s.mount(0) + "/d"
	var all []*peertest.Process
	for name, args := range map[string][]string{
		"mutex.sh": {dir + "/l", "true"}, "fair-lock.sh": {dir, "true"}, "run-once.sh": {dir + "/m", "true"},
		"leader.sh": {dir + "/l", "me", "true"}, "register.sh": {dir, "here", "true"}, "discover.sh": {dir},
		"counter.sh": {dir + "/n"}, "enqueue.sh": {dir}, "worker.sh": {dir, "true"}, "publish.sh": {dir, "."}, "reload.sh": {dir, "true"},
	} {
		all = append(all, s.recipe(name, args...))
	}
	for _, p := range all {
		fails(t, p, "Host is down")
	}
}
