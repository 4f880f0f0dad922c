package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs-bench/load"
	"znodefs/cmd/znodefs-bench/rig"
)

//go:embed zk-ensemble
var ensembleScript []byte

var errNoRows = errors.New("--only matches no row")

type options struct {
	only                 *regexp.Regexp
	seconds, warm, scale float64
	znodefs              string
}

// A bench is one run of compare or wide.
type bench struct {
	options
	lab           *rig.Lab
	out, progress io.Writer
	// standing are the clusters that last from row to row.
	standing  map[rig.Kind]*site
	zkVersion string
	failures  int
}

func runBench(cmd *cobra.Command, o options, table func(*bench) error) error {
	// With SIGPIPE caught, a closed output also ends in a cleanup.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	lab, err := rig.New()
	if err != nil {
		return err
	}
	defer lab.Close()
	b := &bench{options: o, lab: lab, out: cmd.OutOrStdout(), progress: cmd.ErrOrStderr(), standing: map[rig.Kind]*site{}}
	done := make(chan error, 1)
	go func() { done <- b.run(table) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("interrupted")
	}
}

func (b *bench) run(table func(*bench) error) error {
	if err := b.installTools(); err != nil {
		return err
	}
	if err := table(b); err != nil {
		return err
	}
	if err := b.describeMachine(); err != nil || b.failures == 0 {
		return err
	}
	return fmt.Errorf("%d measurements failed", b.failures)
}

func (b *bench) installTools() (err error) {
	lab := b.lab
	if b.znodefs == "" {
		lab.Znodefs = filepath.Join(lab.Dir, "znodefs")
		_, err = lab.Time(rig.Command("go", "build", "-o", lab.Znodefs, "znodefs/cmd/znodefs"))
	} else {
		lab.Znodefs, err = exec.LookPath(b.znodefs)
	}
	lab.Ensemble = filepath.Join(lab.Dir, "zk-ensemble")
	return cmp.Or(err, os.WriteFile(lab.Ensemble, ensembleScript, 0o644))
}

func (b *bench) scaled(count int) int { return max(1, int(float64(count)*b.scale)) }

func (b *bench) fail(work string, err error) {
	b.failures++
	fmt.Fprintf(b.progress, "%s: %v\n", work, err)
}

// settle waits until the standing clusters are idle.
func (b *bench) settle() {
	var servers []*rig.Server
	for _, s := range b.standing {
		servers = append(servers, s.Servers...)
	}
	rig.Settle(servers)
}

// stand returns the standing cluster of a kind, which it starts and warms at first use.
func (b *bench) stand(kind rig.Kind) (*site, error) {
	if s := b.standing[kind]; s != nil {
		return s, nil
	}
	s, err := b.open(kind, 3)
	if err != nil {
		return nil, err
	}
	if err := s.warmUp(); err != nil {
		s.lab.Close()
		return nil, err
	}
	b.standing[kind] = s
	return s, nil
}

// warmUp takes ZooKeeper through every workload, so that its JVMs have compiled them.
func (s *site) warmUp() error {
	if s.kind != rig.ZooKeeper || s.warm == 0 {
		return nil
	}
	fmt.Fprintf(s.progress, "warming ZooKeeper for %g s\n", s.warm)
	mix := []string{"write", "read", "lock", "watch", "create", "write", "read", "lock"}
	for _, workload := range mix {
		c := load.Config{Workload: workload, Root: "warm", Workers: 32, Duration: duration(s.warm / float64(len(mix)))}
		if _, err := s.drive(c, s.Servers); err != nil {
			return fmt.Errorf("warming ZooKeeper: %w", err)
		}
	}
	return nil
}
