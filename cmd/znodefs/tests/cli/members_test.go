package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Fatalf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func claims(p *peertest.Peer) func() int {
	return func() (n int) {
		for _, lock := range p.Status().Locks {
			n += len(lock.Claims)
		}
		return n
	}
}

func TestStatusShowsWhoHoldsAndAwaitsEachLock(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, Mount: true})
	for i, script := range []string{
		`mkdir $M0/leader@ephemeral; sleep 1000; : $'\e[2J\t'`,
		`znodefs lock --shared $M0/deploy -- sleep 1000`,
		`znodefs lock $M1/deploy -- sleep 1000`,
		`flock $M1/file sleep 1000`,
		`flock --shared $M0/file sleep 1000`,
	} {
		holder := c.Script(script)
		t.Cleanup(func() { holder.Signal(syscall.SIGTERM) })
		awaitEqual(t, claims(c.Peers[2]), i+1)
	}
	table := succeeded(t, c.Peers[2].Run("status"))
	matches(t, table,
		`^Leader +p\d$`, `^p1 +`+c.Peers[1].Addr+` +(leader|follower) +alive +\d+ +2$`,
		`^/deploy +queue +holds shared +p0 +\d+ +\d+s +znodefs lock sleep\n/deploy +queue +waits +p1 `,
		`^/file +flock +holds +p1 +\d+ +\d+s +.*\n/file +flock +waits shared +p0 `,
		`^/leader +ephemeral +holds +p0 +\d+ +\d+s +.*bash`)
	equal(t, strings.ContainsAny(table, "\x1b\t"), false)

	c.Peers[0].Kill()
	c.Peers[1].Kill()
	awaitEqual(t, func() string { return c.Peers[2].Status().Leader }, "")
	contains(t, succeeded(t, c.Peers[2].Run("status")), "no quorum", "unreachable", "/deploy")
}

func TestStatusAsJSON(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3})
	leader, observer := c.Leader(), c.Add("--observer")
	var status map[string]any
	check(t, json.Unmarshal([]byte(succeeded(t, observer.Run("status", "--json"))), &status))
	member := status["members"].([]any)[3].(map[string]any)
	equal(t, [5]any{status["name"], status["role"], status["leader"], status["zxid"], status["digest"]}, [5]any{"p3", "observer", leader.Name, 0.0, leader.Status().Digest})
	equal(t, [4]any{member["name"], member["address"], member["role"], member["alive"]}, [4]any{"p3", observer.Addr, "observer", true})
}

func TestRemove(t *testing.T) {
	c := start(t, peertest.Options{Peers: 4})
	dead := c.Add()
	dead.Kill()
	succeeded(t, c.Peers[0].Run("remove", dead.Name))
	for _, removed := range []*peertest.Peer{c.Leader(), dead} {
		if removed == dead {
			dead.Launch()
		} else {
			succeeded(t, removed.Run("remove", removed.Name))
		}
		result := removed.Wait()
		equal(t, result.Code, 1)
		contains(t, result.Stderr, "znodefs: this peer was removed")
	}
	c.Converge()
	survivor := c.Live()[0]
	equal(t, len(survivor.Status().Members), 3)
	contains(t, c.Sh(`znodefs __complete remove --data-dir "$1" ''`, survivor.DataDir), survivor.Name+"\n")
}

func get(t *testing.T, p *peertest.Peer, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get("http://" + p.HTTPAddr + path)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

func TestMetricsAndHealthFollowTheQuorum(t *testing.T) {
	c := start(t, peertest.Options{Peers: 3, HTTP: true, ZK: true, Configure: func(_ int, p *peertest.Peer) { p.Name += `"\` }})
	p, followers := c.Leader(), c.Followers()
	code := func(path string) func() int {
		return func() int { status, _ := get(t, p, path); return status }
	}
	_, metrics := get(t, p, "/metrics")
	contains(t, metrics, "\nznodefs_ready 1\n", "\nznodefs_leader 1\n", `znodefs_member_voter{member="p2\"\\"} 1`, "\nznodefs_zk_connections 0\n", "process_open_fds")
	equal(t, code("/readyz")(), http.StatusOK)
	equal(t, code("/debug/pprof/")(), http.StatusNotFound)

	followers[0].Kill()
	followers[1].Kill()
	awaitEqual(t, code("/readyz"), http.StatusServiceUnavailable)
	equal(t, code("/livez")(), http.StatusOK)
	_, metrics = get(t, p, "/metrics")
	contains(t, metrics, "\nznodefs_ready 0\n")
	followers[0].Start()
	awaitEqual(t, code("/readyz"), http.StatusOK)

	peertest.Need(t, "curl")
	contains(t, c.Sh(`curl -sf --unix-socket "$1/control.sock" 'http://peer/debug/pprof/goroutine?debug=1'`, p.DataDir), "goroutine profile")
}
