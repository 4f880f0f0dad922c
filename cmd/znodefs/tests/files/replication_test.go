package files

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestConfigTreeSurvivesKillsAndReachesALatePeer(t *testing.T) {
	t.Parallel()
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true, Env: []string{"ZNODEFS_CHECKPOINT_BYTES=16384"}})
	c.Sh(`mkdir source
		find /etc \( -type d ! -perm -005 -prune \) -o \( -type l -o -type f -perm -004 -links 1 -size -1024k \) -print0 |
			head -zn 700 | tar -cP --null -T - | tar -xpC source
		cp -a source/etc $M0/etc`)
	want := peertest.Describe(t, c.Dir+"/source/etc")
	if len(want) < 200 {
		peertest.Lacks(t, "a few hundred files in /etc")
	}
	check := func() {
		t.Helper()
		for _, p := range c.Peers {
			peertest.SameLines(t, p.Name, peertest.Describe(t, p.Path("etc")), want)
		}
	}
	check()
	for _, p := range c.Peers {
		p.Kill()
	}
	for _, p := range c.Peers {
		p.Start()
	}
	check()
	// The tree is many times the checkpoint size, so the log no longer has its start.
	c.Add()
	check()
	c.Converge()
}

func TestLonePeerGrowsToThreeVoters(t *testing.T) {
	c := mounts(t, 1)
	founder := c.Peers[0]
	write(t, founder.Path("f"), "alone")
	c.Add()
	c.Add()
	peertest.Eventually(t, func() error {
		for _, m := range c.Peers[2].Status().Members {
			if m.Role == "observer" {
				return fmt.Errorf("%s does not vote", m.Name)
			}
		}
		return nil
	})
	founder.Kill()
	wantContent(t, c.Peers[1].Path("f"), "alone")
	write(t, c.Peers[1].Path("f"), "together")
	wantContent(t, c.Peers[2].Path("f"), "together")
}

func TestNoStaleRead(t *testing.T) {
	c := mounts(t, 3)
	for round := range peertest.Scale(10_000) {
		value := strings.Repeat("x", round%7) + strconv.Itoa(round)
		write(t, c.Peers[round%3].Path("f"), value)
		wantContent(t, c.Peers[(round+1+round/3%2)%3].Path("f"), value)
	}
}

func TestNoStaleMetadata(t *testing.T) {
	c := mounts(t, 3)
	for round := range peertest.Scale(200) {
		here, there := c.Peers[round%3], c.Peers[(round+1)%3]
		wantMissing(t, there.Path("d"))
		must(t, os.Mkdir(here.Path("d"), 0o755))
		write(t, here.Path("d/f"), "1")
		reader := open(t, there.Path("d/f"), os.O_RDONLY)
		for _, mode := range []os.FileMode{0o700, 0o751} {
			must(t, errors.Join(os.Chmod(here.Path("d"), mode), os.Chmod(here.Path("d/f"), mode)))
			dir, dirErr := os.Stat(there.Path("d"))
			file, fileErr := reader.Stat()
			if must(t, errors.Join(dirErr, fileErr)); dir.Mode().Perm() != mode || file.Mode().Perm() != mode {
				t.Fatalf("round %d: the modes are %v and %v after chmod %o", round, dir.Mode(), file.Mode(), mode)
			}
		}
		must(t, errors.Join(reader.Close(), os.Rename(here.Path("d"), here.Path("e"))))
		wantMissing(t, there.Path("d/f"))
		wantContent(t, there.Path("e/f"), "1")
		must(t, os.RemoveAll(here.Path("e")))
		write(t, there.Path("e"), "now a file")
		must(t, os.Remove(here.Path("e")))
	}
}

func TestLeaderFailureLosesAndDoublesNothing(t *testing.T) {
	for name, fail := range map[string]func(*peertest.Peer){"killed": (*peertest.Peer).Kill, "frozen": (*peertest.Peer).Freeze} {
		t.Run(name, func(t *testing.T) {
			c := mounts(t, 3)
			leader, followers := c.Leader(), c.Followers()
			write(t, leader.Path("log"), "")
			var appended atomic.Int64
			var stop atomic.Bool
			var writers sync.WaitGroup
			acknowledged := make([][]string, 6)
			for w := range acknowledged {
				file := open(t, followers[w%2].Path("log"), os.O_WRONLY|os.O_APPEND)
				writers.Go(func() {
					for i := 0; !stop.Load(); i++ {
						line := fmt.Sprintf("%d.%d", w, i)
						if _, err := file.WriteString(line + "\n"); err == nil {
							acknowledged[w] = append(acknowledged[w], line)
							appended.Add(1)
						}
					}
				})
			}
			awaitMore := func() {
				goal := appended.Load() + 300
				peertest.Eventually(t, func() error {
					if appended.Load() < goal {
						return errors.New("the writers are stuck")
					}
					return nil
				})
			}
			defer func() { stop.Store(true); writers.Wait() }()
			awaitMore()
			fail(leader)
			awaitMore()
			stop.Store(true)
			writers.Wait()
			if leader.Thaw(); !leader.Running() {
				leader.Start()
			}
			log, err := os.ReadFile(leader.Path("log"))
			must(t, err)
			times := map[string]int{}
			for line := range bytes.FieldsSeq(log) {
				if times[string(line)]++; times[string(line)] > 1 {
					t.Fatalf("%s was applied twice", line)
				}
			}
			for _, lines := range acknowledged {
				for _, line := range lines {
					if times[line] == 0 {
						t.Fatalf("%s was acknowledged and lost", line)
					}
				}
			}
			c.Converge()
		})
	}
}

func TestWithoutAQuorumEverythingFailsLoudly(t *testing.T) {
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			c := mounts(t, 3)
			survivor := c.Leader()
			if role == "follower" {
				survivor = c.Followers()[0]
			}
			write(t, survivor.Path("f"), "old\n")
			wantContent(t, survivor.Path("f"), "old\n")
			draft := open(t, survivor.Path("f"), os.O_WRONLY|os.O_TRUNC)
			var gone *peertest.Peer
			for _, p := range c.Peers {
				if p != survivor {
					p.Kill()
					gone = p
				}
			}
			peertest.Eventually(t, func() error {
				if leader := survivor.Status().Leader; leader != "" {
					return fmt.Errorf("%s still leads", leader)
				}
				return nil
			})
			var scripts []*peertest.Process
			for _, script := range []string{`cat $1/f`, `cat $1/missing`, `ls $1`, `echo x > $1/f`, `echo x >> $1/f`, `mkdir $1/d`} {
				scripts = append(scripts, c.Script(script, survivor.Mount))
			}
			_, err := draft.WriteString("lost\n")
			wantErrno(t, err, syscall.EHOSTDOWN)
			wantErrno(t, draft.Close(), syscall.EHOSTDOWN)
			for _, script := range scripts {
				if result := script.Wait(); result.Code == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, "Host is down") {
					t.Errorf("without a quorum: %+v", result)
				}
			}
			if result := c.Script(`timeout 0.3 cat $1/f`, survivor.Mount).Wait(); result.Code != 124 || result.Stderr != "" {
				t.Errorf("a signal did not end the wait: %+v", result)
			}
			gone.Start()
			c.Converge()
			wantOutput(t, c.Sh(`cat $1/f; echo new > $1/f; cat $2/f; ls $2`, survivor.Mount, gone.Mount), "old\nnew\nf")
		})
	}
}

func TestStaleReadsOutlastTheQuorumAndARestart(t *testing.T) {
	c := mounts(t, 3, "--stale-reads")
	p := c.Peers[0]
	write(t, p.Path("f"), "config")
	write(t, p.Path("later"), "") // a commit is on disk once the next entry is
	c.Peers[1].Kill()
	c.Peers[2].Kill()
	wantContent(t, p.Path("f"), "config")
	p.Restart()
	wantContent(t, p.Path("f"), "config")
	wantErrno(t, os.WriteFile(p.Path("f"), []byte("x"), 0o644), syscall.EHOSTDOWN)

	// A peer that has never had the tree must not show an empty one.
	must(t, os.RemoveAll(c.Peers[1].DataDir))
	c.Peers[1].Start()
	_, err := os.ReadDir(c.Peers[1].Mount)
	wantErrno(t, err, syscall.EHOSTDOWN)
}
