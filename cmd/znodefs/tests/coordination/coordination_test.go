// Package coordination tests locks, ephemeral and sequential nodes, views,
// inotify and the recipes in examples/, on three real mounts.
package coordination

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"znodefs/cmd/znodefs/peertest"
)

// shortTimeout is the session timeout of tests that wait for it to pass.
const shortTimeout = 4 * time.Second

// stay ends a script that must live on. The colon keeps the shell from exec'ing sleep.
const stay = "\necho ready; sleep 600; :"

// pause holds a script until the test calls resume.
const pause = "\necho paused; until [ -e resume ]; do sleep 0.02; done\n"

var shells = map[string][]string{"bash": {"bash"}, "dash": {"dash"}, "zsh": {"zsh", "-f"}, "busybox": {"busybox", "sh"}}

// A site is three mounts.
type site struct {
	*peertest.Cluster
	t *testing.T
}

// mounts has a session timeout that no test outlasts, so nothing in it ends by expiry.
func mounts(t *testing.T) site { return mountsWithTimeout(t, 5*peertest.Patience) }

func mountsWithTimeout(t *testing.T, timeout time.Duration, env ...string) site {
	t.Helper()
	t.Parallel()
	flags := []string{"--session-timeout", timeout.String()}
	return site{peertest.Start(t, peertest.Options{Peers: 3, Mount: true, Flags: flags, Env: env}), t}
}

// count is full under ZNODEFS_LONG=1, and else a tenth of it.
func count(full int) int {
	if os.Getenv("ZNODEFS_LONG") == "1" {
		return full
	}
	return max(full/10, 1)
}

// mount spreads callers over the peers.
func (s site) mount(i int) string { return s.Peers[i%len(s.Peers)].Mount }

// hold runs a script with a peer's mount as $1, and leaves it running.
func (s site) hold(p *peertest.Peer, script string) *peertest.Process {
	s.t.Helper()
	holder := s.Script(script+stay, p.Mount)
	holder.AwaitOutput("ready")
	return holder
}

func (s site) resume() { s.Sh(`touch resume`) }

// together runs n commands at once, which must succeed, and returns their outputs.
func (s site) together(n int, argv func(i int) []string) (outputs []string) {
	s.t.Helper()
	var all []*peertest.Process
	for i := range n {
		all = append(all, s.Spawn(argv(i)...))
	}
	for _, p := range all {
		p.WaitFor(3 * peertest.Patience)
		outputs = append(outputs, p.Output())
	}
	return outputs
}

// prints checks a script's output.
func (s site) prints(script, want string, args ...string) {
	s.t.Helper()
	if got := s.Sh(script, args...); got != want {
		s.t.Fatalf("%s\n got %q\nwant %q", script, got, want)
	}
}

// comesToPrint waits until a script has that output.
func (s site) comesToPrint(script, want string, args ...string) {
	s.t.Helper()
	peertest.Eventually(s.t, func() error {
		if got := s.Script(script, args...).Wait(); strings.TrimSuffix(got.Stdout, "\n") != want {
			return fmt.Errorf("%s\n got %+v\nwant %q", script, got, want)
		}
		return nil
	})
}

func fails(t *testing.T, p *peertest.Process, cause string) {
	t.Helper()
	if result := p.Wait(); result.Code == 0 || !strings.Contains(result.Stderr, cause) {
		t.Fatalf("got %+v, want a failure with %q", result, cause)
	}
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	must(t, err)
	return path
}

func example(t *testing.T, name string) string {
	return filepath.Join(peertest.Root(t), "examples", name)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func open(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}
