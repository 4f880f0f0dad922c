package files

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

func TestEachRedirectionIsOneVersion(t *testing.T) {
	c := mounts(t, 3)
	big := strings.Repeat("0123456789abcdef", 1<<16)
	write(t, c.Dir+"/big", big)
	for name, shell := range shells {
		t.Run(name, func(t *testing.T) {
			peertest.Need(t, shell[0])
			for i, save := range []struct{ script, content string }{
				{`echo x > $f`, "x\n"},
				{`printf 'a\nb\nc\n' > $f`, "a\nb\nc\n"},
				{`{ echo a; /bin/echo b; echo c >&2; echo d; } > $f`, "a\nb\nd\n"},
				{`{ /bin/true; /bin/echo a; } > $f 2>&1`, "a\n"},
				{`cat big > $f`, big},
				{`: > $f`, ""},
				{`(echo a; /bin/echo b) > $f`, "a\nb\n"},
				{`exec 3> $f; echo a >&3; /bin/echo b >&3; exec 3>&-`, "a\nb\n"},
				{`exec > $f; echo a; /bin/echo b`, "a\nb\n"},
				{`echo a | tee $f > /dev/null`, "a\n"},
				{`for i in 1 2; do /bin/echo $i; done > $f`, "1\n2\n"},
				{`{ echo a; echo b >> /dev/stdout; } > $f`, "a\nb\n"},
				{`{ (sleep 0.1; echo late) & } > $f; wait`, "late\n"},
				{`{ yes | head -n 1; } > $f`, "y\n"},
				{`{ echo a; sleep 9 & kill $!; wait; } > $f; true`, "a\n"},
			} {
				file := name + string(rune('a'+i))
				for version := range int64(2) { // a new file, then the same bytes again
					c.Spawn(slices.Concat(shell, []string{"-c", "f=$M0/" + file + "; " + save.script})...).Output()
					t.Log(save.script)
					wantContent(t, c.Peers[1].Path(file), save.content)
					wantField(t, c.Peers[2].Path(file), "version", version)
				}
			}
		})
	}
}

// Their closes travel in convoys, which share one look at the process's descriptors.
// The children that it starts meanwhile have those too, until they exec.
func TestSavesOfManyThreadsAreEachOneVersion(t *testing.T) {
	c := mounts(t, 3)
	const threads, saves = 16, 100
	save := func(path, text string) error {
		first, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		_, writeErr := unix.Write(first, []byte("half "))
		second, err := unix.FcntlInt(uintptr(first), unix.F_DUPFD_CLOEXEC, 0)
		if err := errors.Join(writeErr, err, unix.Close(first)); err != nil {
			return err
		}
		_, err = unix.Write(second, []byte(text))
		return errors.Join(err, unix.Close(second))
	}
	var savers sync.WaitGroup
	for thread := range threads {
		savers.Go(func() {
			name := strconv.Itoa(thread)
			for i := range saves {
				err := save(c.Peers[0].Path(name), strconv.Itoa(i))
				if got, readErr := os.ReadFile(c.Peers[1].Path(name)); err != nil || string(got) != "half "+strconv.Itoa(i) {
					t.Errorf("save %d reads back as %q: %v", i, got, errors.Join(err, readErr))
					return
				}
			}
		})
	}
	saved := make(chan struct{})
	go func() { savers.Wait(); close(saved) }()
	for forking := true; forking; {
		select {
		case <-saved:
			forking = false
		default:
			must(t, exec.CommandContext(t.Context(), "true").Run())
		}
	}
	for thread := range threads {
		wantField(t, c.Peers[2].Path(strconv.Itoa(thread)), "version", saves-1)
	}
}

// The child stops halfway through what an exec does, or Python's subprocess before one.
func TestAChildThatInheritsByAccidentDelaysNoSave(t *testing.T) {
	c := mounts(t, 1)
	peertest.Need(t, "python3")
	wantOutput(t, c.Spawn("python3", "-c", `
import os
f = os.environ["M0"] + "/f"
with open(f, "w") as out: out.write("old")
first = os.open(f, os.O_WRONLY | os.O_TRUNC)
second, (heard, tell), (resume, end) = os.dup(first), os.pipe(), os.pipe()
if not os.fork():
    os.close(end); os.close(first); os.write(tell, b"."); os.read(resume, 1); os._exit(0)
os.read(heard, 1); os.close(second); os.write(first, b"new")
os.close(first)
print(open(f).read())`).Output(), "new")
}

func TestKilledWriterCommitsNothing(t *testing.T) {
	c := mounts(t, 3)
	for name, shell := range shells {
		t.Run(name, func(t *testing.T) {
			peertest.Need(t, shell[0])
			write(t, c.Peers[0].Path(name), "old")
			for _, kill := range []struct {
				script string
				group  syscall.Signal // sent once the script says ready
			}{
				{script: `{ echo half; kill -9 $$; } > $f`},
				{script: `sh -c 'echo half; kill $$' > $f`},
				{script: `sh -c 'kill -9 $$' > $f`},
				{script: `python3 -c 'import os, sys, threading, time
f = open(sys.argv[1], "w"); f.write("half"); f.flush()
threading.Thread(target=time.sleep, args=[9]).start(); os.kill(os.getpid(), 15)' $f`},
				{`{ echo half; sh -c 'echo ready >&2; exec sleep 9'; echo rest; } > $f`, syscall.SIGINT},
				{`trap exit INT; { echo half; sh -c 'echo ready >&2; exec sleep 9'; echo rest; } > $f`, syscall.SIGINT},
			} {
				for _, file := range []string{name, name + ".new"} {
					t.Log(kill.script)
					script := c.Spawn(slices.Concat(shell, []string{"-c", "f=$M0/" + file + "; " + kill.script + "; true"})...)
					if kill.group != 0 {
						script.AwaitOutput("ready")
						script.SignalGroup(kill.group)
					}
					script.Wait()
				}
				wantContent(t, c.Peers[0].Path(name), "old")
				wantMissing(t, c.Peers[0].Path(name+".new"))
			}
			wantField(t, c.Peers[1].Path(name), "version", 0)
		})
	}
}

// Each of these deaths closes the file from somewhere else than the thread that wrote.
func TestKilledWriterCommitsNothingWhoeverClosesFirst(t *testing.T) {
	c := mounts(t, 1)
	peertest.Need(t, "python3", "bash")
	wantOutput(t, c.Spawn("python3", "-c", `
import os, signal, subprocess, threading
f = os.environ["M0"] + "/f"

def with_its_group():
    script = '{ echo half; sh -c "echo >&2; exec sleep 9"; echo rest; } > "$0"'
    shell = subprocess.Popen(["bash", "-c", script, f], stderr=subprocess.PIPE, start_new_session=True)
    shell.stderr.read(1); os.killpg(shell.pid, signal.SIGTERM); shell.communicate()

def while_its_parent_closes(text=b"half"):
    fd, (heard, tell) = os.open(f, os.O_WRONLY | os.O_TRUNC), os.pipe()
    os.set_inheritable(fd, True)
    if not os.fork():
        os.write(fd, text); os.write(tell, b"."); os.kill(os.getpid(), 9)
    os.read(heard, 1)
    try: os.close(fd)
    except OSError: pass
    os.wait()

def before_it_writes(): while_its_parent_closes(b"")

def after_its_thread_has_ended():
    if not os.fork():
        thread = threading.Thread(target=lambda: os.write(os.open(f, os.O_WRONLY | os.O_TRUNC), b"half"))
        thread.start(); thread.join()
        while len(os.listdir("/proc/self/task")) > 1: pass
        os.kill(os.getpid(), 9)
    os.wait()

for killed in with_its_group, while_its_parent_closes, before_it_writes, after_its_thread_has_ended:
    for _ in range(50):
        with open(f, "w") as out: out.write("old")
        killed()
        if open(f).read() != "old": print("saved when killed", killed.__name__); break
print("done")`).Output(), "done")
}

func TestDraftIsPrivateUntilSaved(t *testing.T) {
	c := mounts(t, 3)
	here, there := c.Peers[0], c.Peers[1]
	write(t, here.Path("old"), "old")
	old, fresh := open(t, here.Path("old"), os.O_WRONLY|os.O_TRUNC), open(t, here.Path("new"), os.O_WRONLY|os.O_CREATE)
	exclusive := open(t, here.Path("excl"), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	for _, file := range []*os.File{old, fresh, exclusive} {
		put(t, file, "half")
	}
	const look = `for m in $M0 $M1; do cd $m; stat -c %n:%s *; done | paste -s`
	wantOutput(t, c.Sh(look), "excl:0\told:3\texcl:0\told:3")
	wantContent(t, here.Path("old"), "old")
	must(t, os.Chmod(here.Path("new"), 0o600)) // its writer can name it

	must(t, errors.Join(old.Sync(), fresh.Close(), exclusive.Close()))
	wantOutput(t, c.Sh(look+`; stat -c %a $M1/new`), "excl:4\tnew:4\told:4\texcl:4\tnew:4\told:4\n600")
	put(t, old, " and rest")
	wantContent(t, there.Path("old"), "half")
	must(t, old.Close())
	wantContent(t, there.Path("old"), "half and rest")
	wantField(t, there.Path("old"), "version", 2)
	wantField(t, there.Path("new"), "version", 0)
}

func TestFilesRenamedOrDeletedWhileOpen(t *testing.T) {
	c := mounts(t, 3)
	here, there := c.Peers[0], c.Peers[1]
	write(t, here.Path("conf"), "old")
	temporary := open(t, here.Path("tmp"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	put(t, temporary, "new")
	must(t, os.Rename(here.Path("tmp"), here.Path("conf")))
	wantContent(t, there.Path("conf"), "new")
	put(t, temporary, " and more")
	must(t, os.Rename(there.Path("conf"), there.Path("moved")))
	must(t, temporary.Close())
	wantContent(t, there.Path("moved"), "new and more")

	scratch := open(t, here.Path("scratch"), os.O_RDWR|os.O_CREATE)
	must(t, os.Remove(here.Path("scratch")))
	put(t, scratch, "mine")
	back := make([]byte, 4)
	_, err := scratch.ReadAt(back, 0)
	must(t, errors.Join(err, scratch.Close()))
	wantOutput(t, string(back), "mine")
	wantMissing(t, there.Path("scratch"))

	doomed := open(t, here.Path("moved"), os.O_WRONLY|os.O_APPEND)
	must(t, os.Remove(there.Path("moved")))
	_, err = doomed.WriteString("into the void")
	wantErrno(t, err, syscall.ESTALE)
}

func TestTwoWritersOfOneFileBothCount(t *testing.T) {
	c := mounts(t, 3)
	write(t, c.Peers[0].Path("f"), "..........")
	var files []*os.File
	for i, p := range []*peertest.Peer{c.Peers[0], c.Peers[0], c.Peers[1]} {
		files = append(files, open(t, p.Path("f"), os.O_RDWR))
		_, err := files[i].WriteAt([]byte{'a' + byte(i)}, int64(2*i))
		must(t, err)
	}
	must(t, files[2].Truncate(7))
	for _, file := range files {
		must(t, file.Close())
	}
	wantContent(t, c.Peers[2].Path("f"), "a.b.c..")
}

// A peer that is not root cannot see the descriptors of a caller that is not dumpable.
func TestSavesOfAHiddenCaller(t *testing.T) {
	t.Parallel()
	peertest.Need(t, "/usr/bin/python3")
	c := peertest.Start(t, peertest.Options{Mount: true, Prefix: peertest.AsOrdinaryUser(t)})
	wantOutput(t, c.Spawn(append(c.Peers[0].BesideOrdinaryUser(), "/usr/bin/python3", "-c", `
import ctypes, os
ctypes.CDLL(None).prctl(4, 0)
f = os.environ["M0"] + "/f"
def show(): print(repr(open(f).read()), os.getxattr(f, "user.zk.version").decode())
with open(f, "w") as out: out.write("old")
fd = os.open(f, os.O_WRONLY | os.O_TRUNC)
copy = os.dup(fd); os.close(fd); show()
os.write(copy, b"new"); os.close(copy); show()
open(f, "w").close(); show()`)...).Output(), "'old' 0\n'new' 1\n'' 2")
}
