package peertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"znodefs/cmd/znodefs/control"
)

// Each peer has a host of its own, so the ports can be fixed. They lie below
// those that the kernel hands out.
const peerPort, zkPort, httpPort = "17400", "17401", "17402"

// A Peer is one znodefs process, with what outlives it. Its fields take effect
// at the next start; an empty one leaves its option out.
type Peer struct {
	// Process is the latest run.
	*Process
	Name, DataDir, SecretFile string
	// Mount is the mount point. Without one the peer runs `serve`.
	Mount string
	// Addr, ZKAddr and HTTPAddr are --listen, --zk-listen and --http-listen.
	Addr, ZKAddr, HTTPAddr string
	Join                   []string
	Flags, Env, Prefix     []string

	cluster *Cluster
	runs    []*Process
	frozen  bool
}

// SetHost moves all the peer's ports to an IP address.
func (p *Peer) SetHost(host string) {
	for _, address := range []*string{&p.Addr, &p.ZKAddr, &p.HTTPAddr} {
		if _, port, err := net.SplitHostPort(*address); err == nil {
			*address = net.JoinHostPort(host, port)
		}
	}
}

// Args is the peer's command line, after "znodefs".
func (p *Peer) Args() []string {
	args := []string{"serve"}
	if p.Mount != "" {
		args = []string{"mount", p.Mount}
	}
	for _, option := range [][2]string{
		{"--name", p.Name}, {"--data-dir", p.DataDir}, {"--secret-file", p.SecretFile}, {"--listen", p.Addr},
		{"--join", strings.Join(p.Join, ",")}, {"--zk-listen", p.ZKAddr}, {"--http-listen", p.HTTPAddr},
	} {
		if option[1] != "" {
			args = append(args, option[:]...)
		}
	}
	return append(args, p.Flags...)
}

// Launch starts the process without waiting for it, as for a start that should fail.
func (p *Peer) Launch() *Process {
	t := p.cluster.t
	t.Helper()
	cmd := Command(t, slices.Concat(p.Prefix, []string{Binary(t)}, p.Args())...)
	cmd.Env = append(cmd.Env, p.Env...)
	run := Spawn(t, cmd)
	t.Cleanup(func() {
		if log := run.Stderr(); t.Failed() {
			t.Logf("log of %s, pid %d:\n%s", p.Name, run.PID(), log[max(0, len(log)-maxShownLog):])
		}
	})
	p.Process, p.runs, p.frozen = run, append(p.runs, run), false
	return run
}

const maxShownLog = 8 << 10

// Start returns once the peer has its mount and its ports, with or without a quorum.
func (p *Peer) Start() {
	p.cluster.t.Helper()
	p.Launch()
	p.awaitServing()
}

func (p *Peer) awaitServing() {
	p.t.Helper()
	Eventually(p.t, func() error {
		if !p.Running() {
			p.t.Fatalf("%s did not start: %s", p.Name, p.Stderr())
		}
		_, err := p.TryStatus()
		return err
	})
}

// Kill ends the peer as kill -9 does. Its mount stays behind, dead.
func (p *Peer) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Stop sends SIGTERM, and fails the test unless the peer ends cleanly.
func (p *Peer) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	p.Output()
}

// Restart stops the peer if it runs, and starts it again.
func (p *Peer) Restart() {
	p.t.Helper()
	if p.Running() {
		p.Stop()
	}
	p.Start()
}

// Freeze sends SIGSTOP, and returns once it has taken effect.
func (p *Peer) Freeze() {
	p.t.Helper()
	p.frozen = true
	p.Signal(syscall.SIGSTOP)
	Eventually(p.t, func() error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		for _, thread := range threads {
			if status, err := os.ReadFile(thread); err == nil && !bytes.Contains(status, []byte("State:\tT")) {
				return errors.New(thread + " has not stopped")
			}
		}
		return nil
	})
}

// Thaw undoes Freeze.
func (p *Peer) Thaw() {
	p.frozen = false
	p.Signal(syscall.SIGCONT)
}

// Path joins names to the mount point.
func (p *Peer) Path(names ...string) string { return filepath.Join(p.Mount, filepath.Join(names...)) }

// Log is all that the peer has logged, in all its runs.
func (p *Peer) Log() (log string) {
	for _, run := range p.runs {
		log += run.Stderr()
	}
	return log
}

// TryStatus asks the peer for its status.
func (p *Peer) TryStatus() (control.Status, error) {
	return control.Client{DataDir: p.DataDir}.Status(context.Background())
}

// Status is TryStatus for a peer that must answer.
func (p *Peer) Status() control.Status {
	p.cluster.t.Helper()
	status, err := p.TryStatus()
	must(p.cluster.t, err)
	return status
}

// Run runs a command of znodefs, such as remove, on the peer's data directory.
func (p *Peer) Run(args ...string) Result {
	p.cluster.t.Helper()
	return Run(p.cluster.t, slices.Concat([]string{"znodefs"}, args, []string{"--data-dir", p.DataDir})...)
}
