package coordination

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"znodefs/cmd/znodefs/peertest"
)

// inotifywait starts a watcher of changes, which prints "EVENT NAME" lines.
func (s site) inotifywait(args ...string) *peertest.Process {
	s.t.Helper()
	return s.inotifywaitAs(nil, args...)
}

func (s site) inotifywaitAs(prefix []string, args ...string) *peertest.Process {
	s.t.Helper()
	peertest.Need(s.t, "inotifywait")
	const changes = "create,close_write,attrib,move,delete,delete_self,move_self"
	watcher := s.Spawn(slices.Concat(prefix, []string{"inotifywait", "-m", "--format", "%e %f", "-e", changes}, args)...)
	watcher.AwaitOutput("Watches established")
	return watcher
}

// sees runs each change in turn, and waits for exactly its events.
func (s site) sees(watcher *peertest.Process, steps [][2]string) {
	s.t.Helper()
	want := watcher.Stdout()
	for _, step := range steps {
		s.Sh(step[0])
		want += strings.NewReplacer("; ", "\n", "WRITE", "CLOSE_WRITE,CLOSE").Replace(step[1]) + "\n"
		peertest.Eventually(s.t, func() error {
			got := watcher.Stdout()
			if !strings.HasPrefix(want, got) {
				s.t.Fatalf("after %s\n got:\n%s\nwant:\n%s", step[0], got, want)
			}
			if got != want {
				return fmt.Errorf("after %s\n got:\n%s\nwant:\n%s", step[0], got, want)
			}
			return nil
		})
	}
}

func helperOf(t *testing.T, p *peertest.Peer) (pid int) {
	t.Helper()
	peertest.Eventually(t, func() error {
		children, err := exec.Command("pgrep", "-P", strconv.Itoa(p.PID())).Output()
		if err == nil {
			pid, err = strconv.Atoi(strings.TrimSpace(string(children)))
		}
		return err
	})
	return pid
}

var remoteChanges = [][2]string{
	{`echo a > $M0/d/f`, "CREATE f; WRITE f"},
	{`echo b > $M0/d/f`, "WRITE f"},
	{`echo c >> $M2/d/f`, "WRITE f"},
	{`chmod 600 $M0/d/f`, "ATTRIB f"},
	{`mv $M0/d/f $M0/d/g`, "MOVED_FROM f; MOVED_TO g"},
	{`echo d > $M0/t; mv $M0/t $M0/d/g`, "MOVED_TO g"},
	{`rm $M2/d/g`, "DELETE g"},
	{`mkdir $M0/d/s`, "CREATE,ISDIR s"},
	{`mv $M0/d/s $M0/d/r`, "MOVED_FROM,ISDIR s; MOVED_TO,ISDIR r"},
	{`rmdir $M0/d/r`, "DELETE,ISDIR r"},
	{`ln -s x $M0/d/l`, "CREATE l"},
	{`mv $M0/d/l $M0/l`, "MOVED_FROM l"},
	{`mkdir $M0/d/e@ephemeral; :`, "CREATE,ISDIR e; DELETE,ISDIR e"},
	{`mv $M0/d $M0/moved`, "MOVE_SELF "},
	{`mkdir $M0/moved/s; rmdir $M0/moved/s`, "CREATE,ISDIR s; DELETE,ISDIR s"},
	{`rmdir $M0/moved`, "DELETE_SELF "},
}

func TestInotifywaitSeesAnotherPeersChangesInADirectory(t *testing.T) {
	s := mounts(t)
	s.Sh(`mkdir $M0/d`)
	s.sees(s.inotifywait(s.Peers[1].Path("d")), remoteChanges)
}

func TestInotifyWorksOnEveryKindOfMount(t *testing.T) {
	for _, kind := range []string{"--read-only", "--stale-reads", "an ordinary user's"} {
		t.Run(kind, func(t *testing.T) {
			peertest.NeedRoot(t)
			t.Parallel()
			s := site{peertest.New(t, peertest.Options{Peers: 3, Mount: true}), t}
			p, asUser := s.Peers[1], !strings.HasPrefix(kind, "--")
			if asUser {
				p.Prefix = peertest.AsOrdinaryUser(t)
			} else {
				p.Flags = []string{kind}
			}
			for _, peer := range s.Peers {
				peer.Start()
			}
			s.Converge()
			s.Sh(`mkdir $M0/d`)
			s.Converge()
			var prefix []string
			if asUser {
				prefix = p.BesideOrdinaryUser()
			}
			s.sees(s.inotifywaitAs(prefix, p.Path("d")), remoteChanges)
		})
	}
}

func TestAWatchOnAFileFollowsItThroughItsVersions(t *testing.T) {
	s := mounts(t)
	s.Sh(`echo a > $M0/f`)
	s.sees(s.inotifywait(s.Peers[1].Path("f")), [][2]string{
		{`echo b > $M0/f`, "WRITE "},
		{`exec 3< $M1/f; echo c > $M2/f; cat $M1/f`, "WRITE "},
		{`echo d > $M1/f`, "WRITE "},
		{`echo e >> $M1/f`, "WRITE "},
		{`sed -i s/d/f/ $M0/f`, "WRITE "},
		{`chmod 600 $M0/f`, "ATTRIB "},
		{`mv $M0/f $M0/g`, "MOVE_SELF "},
		{`echo g > $M0/g`, "WRITE "},
		{`rm $M0/g`, "ATTRIB ; DELETE_SELF "},
	})
}

func TestARecursiveWatchEntersNewDirectories(t *testing.T) {
	s := mounts(t)
	watcher := s.inotifywait("-r", s.mount(1))
	s.Sh(`mkdir $M0/d`)
	s.comesToPrint(`cat /proc/$1/fdinfo/* | grep -c ^inotify`, "2", strconv.Itoa(watcher.PID()))
	watcher.AwaitOutput("CREATE,ISDIR d\n")
	s.sees(watcher, [][2]string{{`echo a > $M0/d/f`, "CREATE f; WRITE f"}})
}

func TestALocalSuffixedChangeIsReportedByItsRealName(t *testing.T) {
	s := mounts(t)
	watcher := s.inotifywait(s.mount(0))
	s.Sh(`echo a > $M0/job-@sequential; mkdir $M0/l@ephemeral; rmdir $M0/l@ephemeral; :`)
	for _, event := range []string{"CREATE job-0000000000\n", "CLOSE job-0000000000\n", "CREATE,ISDIR l\n", "DELETE,ISDIR l\n"} {
		watcher.AwaitOutput(event)
	}
}

func TestFsnotifySeesAnotherPeersChanges(t *testing.T) {
	s := mounts(t)
	watcher, err := fsnotify.NewWatcher()
	must(t, err)
	defer watcher.Close()
	must(t, watcher.Add(s.mount(1)))
	for _, step := range [][]string{
		{`echo a > f`, "CREATE f", "WRITE f"}, {`echo b > f`, "WRITE f"}, {`mv f g`, "RENAME f", "CREATE g"},
		{`chmod 600 g`, "CHMOD g"}, {`rm g`, "REMOVE g"}, {`mkdir d`, "CREATE d"}, {`rmdir d`, "REMOVE d"},
	} {
		s.Sh(`cd $M0; ` + step[0])
		for _, want := range step[1:] {
			select {
			case event := <-watcher.Events:
				equal(t, event.Op.String()+" "+filepath.Base(event.Name), want)
			case err := <-watcher.Errors:
				t.Fatal(err)
			case <-time.After(peertest.Patience):
				t.Fatalf("no %s after %s", want, step[0])
			}
		}
	}
}

// burst makes random changes to a few names. It returns their @events lines,
// and whether each name exists in the end.
func burst(t *testing.T, changes int, mount func(i int) string) (events []string, exists map[string]bool) {
	t.Helper()
	random, exists := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	note := func(event, name string) {
		events, exists[name] = append(events, event+" SyncConnected /"+name), event != "NodeDeleted"
	}
	for i := range changes {
		dir, name, other := mount(i)+"/", fmt.Sprint("f", random.IntN(50)), fmt.Sprint("f", random.IntN(50))
		switch {
		case !exists[name]:
			write(t, dir+name, "new")
			note("NodeCreated", name)
		case random.IntN(2) == 0:
			write(t, dir+name, "changed")
			note("NodeDataChanged", name)
		case !exists[other]:
			must(t, os.Rename(dir+name, dir+other))
			note("NodeDeleted", name)
			note("NodeCreated", other)
		default:
			must(t, os.Remove(dir+name))
			note("NodeDeleted", name)
		}
	}
	return events, exists
}

func TestAfterABurstEventsHasAllAndInotifyTheTruth(t *testing.T) {
	for name, writers := range map[string]int{"from another peer": 1, "from every peer": 3} {
		t.Run(name, func(t *testing.T) {
			s := mounts(t)
			reader, watcher := s.events(s.mount(1)+"/"), s.inotifywait(s.mount(1))
			want, exists := burst(t, count(10_000), func(i int) string { return s.mount(i % writers) })
			s.Sh(`mkdir $M0/end`)

			reader.AwaitOutput("/end\n")
			peertest.SameLines(t, "@events", withoutZxids(reader.Stdout())[1:], append(want, "NodeCreated SyncConnected /end"))
			var last int64
			for line := range strings.Lines(reader.Stdout()) {
				zxid, err := strconv.ParseInt(strings.Fields(line)[2], 10, 64)
				if err != nil || zxid < last {
					t.Fatalf("%q follows zxid %d", line, last)
				}
				last = zxid
			}

			watcher.AwaitOutput(" end\n")
			said := map[string]string{}
			for line := range strings.Lines(watcher.Stdout()) {
				event, name, _ := strings.Cut(strings.TrimSpace(line), " ")
				said[name] = event
			}
			for name, present := range exists {
				if event := said[name]; event == "" || present == (event == "DELETE" || event == "MOVED_FROM") {
					t.Errorf("the last event of %s is %q, but its presence is %v", name, event, present)
				}
			}
		})
	}
}

// Replays make and remove names in the kernel, late. That must not show to callers.
func TestReplaysDoNotDisturbCallersInTheSameDirectories(t *testing.T) {
	peertest.Need(t, "python3")
	s := mounts(t)
	s.inotifywait("-r", s.mount(1))
	s.Spawn("python3", testdata(t, "wander.py"), strconv.Itoa(count(3000)), s.mount(0), s.mount(1), s.mount(2)).Output()
}

func TestWatchersOnAPeerThatCaughtUpBySnapshotAreWoken(t *testing.T) {
	s := mountsWithTimeout(t, shortTimeout, "ZNODEFS_CHECKPOINT_BYTES=65536")
	p, other := s.Followers()[0], s.Leader()
	s.Sh(`mkdir $M0/d; cd $M0/d; echo a > changed; echo a > deleted; echo a > same`)
	events, gone := s.events(p.Path("d")), s.reader(p.Path("d/deleted@gone"))
	directory, file := s.inotifywait(p.Path("d")), s.inotifywait(p.Path("d/changed"))
	p.Freeze()
	// Ballast fills the frozen peer's sockets, and then has the log cut behind the changes.
	s.Sh(`ballast() { for _ in $(seq $2); do head -c 1000000 /dev/zero > $1/ballast; done; }
		ballast $1 20; cd $1/d; echo b > changed; rm deleted; mkdir created fleeting; rmdir fleeting
		sleep 3; ballast $1 5`, other.Mount)
	p.Thaw()

	gone.Output()
	file.AwaitOutput("CLOSE_WRITE")
	for _, event := range []string{"CLOSE changed\n", "DELETE deleted\n", "CREATE,ISDIR created\n"} {
		directory.AwaitOutput(event)
	}
	for _, path := range []string{"/d/changed\n", "/d/deleted\n", "/d/created\n"} {
		events.AwaitOutput(path)
	}
	if all := events.Stdout() + directory.Stdout(); strings.Contains(all, "fleeting") || strings.Contains(all, "same") {
		t.Fatalf("this is not the net difference of a snapshot:\n%s", all)
	}
	if before, _, _ := strings.Cut(events.Stdout(), "\nNode"); !strings.Contains(before, "Disconnected") {
		t.Fatalf("nothing says that single changes were skipped:\n%s", events.Stdout())
	}
	s.prints(`cat $1`, "b", p.Path("d/changed"))
}

func TestAHelperThatDiesIsReplacedAndChangesNothing(t *testing.T) {
	s := mounts(t)
	p := s.Peers[1]
	watcher := s.inotifywait(p.Mount)
	for i := range 3 {
		helper := helperOf(t, p)
		writer := s.Script(`cd $M0; for n in $(seq 100); do echo a > f; rm f; done; echo kept > f; mv f kept$1`, strconv.Itoa(i))
		time.Sleep(50 * time.Millisecond)
		must(t, syscall.Kill(helper, syscall.SIGKILL))
		writer.Output()
		watcher.AwaitOutput(fmt.Sprintf("MOVED_TO kept%d\n", i))
	}
	s.prints(`cd $M1; grep '' *`, "kept0:kept\nkept1:kept\nkept2:kept")
}
