package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs/control"
	"znodefs/cmd/znodefs/logsink"
	"znodefs/cmd/znodefs/monitor"
	"znodefs/cmd/znodefs/tuning"
	"znodefs/fusefs"
	"znodefs/session"
	"znodefs/session/zkwire"
)

const peerHelp = `
Without --listen the peer is a cluster of one, which can grow later. A new
cluster is founded once all the peers in --join answer; after that, any of its
members will do in --join.

Options can also be set as variables, such as ZNODEFS_DATA_DIR for --data-dir.`

func serveCommand() *cobra.Command {
	var s server
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a peer without a mount",
		Long:  "Run a peer without a mount, until SIGINT, SIGTERM or SIGHUP.\n" + peerHelp,
		Example: `  znodefs serve --zk-listen 127.0.0.1:2181
  znodefs serve --listen :7400 --join a,b,c --secret-file /etc/znodefs/secret`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	s.register(cmd)
	return cmd
}

// A server is a peer with all its doors.
type server struct {
	peerOptions
	// mount and daemon are nil unless asked for.
	mount  *mountOptions
	daemon *daemon

	peer      *session.Peer
	unmounted <-chan struct{}
	closers   []func() error
}

func (s *server) run(ctx context.Context) error {
	ctx, stop := untilSignalled(ctx)
	defer stop()
	// A log pipe that has lost its reader must not end the peer.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	sink := logsink.New()
	defer sink.Close()
	log := slog.New(slog.NewTextHandler(sink, &slog.HandlerOptions{Level: s.logLevel}))
	slog.SetDefault(log)

	tuning.Apply()
	err := s.start(log, sink)
	if err == nil {
		err = s.serve(ctx)
	}
	stop() // a second signal ends the process at once
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	if s.daemon != nil && err != nil {
		log.Error("the peer has stopped", "error", err)
	}
	return err
}

// untilSignalled ends a context at SIGINT or SIGTERM, or at SIGHUP unless under nohup.
func untilSignalled(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}

func (s *server) start(log *slog.Logger, sink *logsink.Sink) (err error) {
	if s.DataDir, err = filepath.Abs(s.DataDir); err != nil {
		return err
	}
	wire, err := s.zk.config()
	if err != nil {
		return err
	}
	if s.daemon == nil {
		sink.Start(os.Stderr)
	}
	if s.peer, err = s.open(log); err != nil {
		return err
	}
	s.closers = append(s.closers, s.peer.Close)
	if s.daemon != nil { // only now is the data directory this process's own
		file, err := logsink.OpenFile(filepath.Join(s.DataDir, logName))
		if err != nil {
			return err
		}
		sink.Start(file)
	}
	if err := s.listen(wire); err != nil {
		return err
	}
	subject := control.Subject{Peer: s.peer, Version: version()}
	if subject.Mount, err = s.attach(); err != nil {
		return err
	}
	// Last, so that a peer which answers `status` has all its doors open.
	socket, err := control.Listen(s.DataDir, subject)
	if err == nil {
		s.closers = append(s.closers, socket.Close)
	}
	return err
}

func (s *server) listen(config zkwire.Config) (err error) {
	var wire *zkwire.Server
	if config.Listen != "" {
		if wire, err = zkwire.Listen(s.peer, config); err != nil {
			return fmt.Errorf("--zk-listen: %w", err)
		}
		s.closers = append(s.closers, wire.Close)
	}
	if s.httpListen != "" {
		web, err := monitor.Listen(s.httpListen, s.peer, wire, version())
		if err != nil {
			return fmt.Errorf("--http-listen: %w", err)
		}
		s.closers = append(s.closers, web.Close)
	}
	return nil
}

// attach mounts the tree, if that was asked for, and returns where.
func (s *server) attach() (dir string, err error) {
	if s.mount == nil {
		stop := fusefs.KeepOwners(s.peer)
		s.closers = append(s.closers, func() error { stop(); return nil })
		return "", nil
	}
	mount, err := s.mount.open(s.peer)
	if err != nil {
		return "", err
	}
	s.closers, s.unmounted = append(s.closers, mount.Close), mount.Done()
	return s.mount.dir, nil
}

func (s *server) serve(ctx context.Context) error {
	if s.daemon != nil {
		if err := os.Chdir("/"); err != nil { // so as to keep no filesystem busy
			return err
		}
		s.daemon.report(nil)
	}
	if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
		s.peer.Log().Warn("cannot tell systemd that the peer is ready", "error", err)
	}
	select {
	case <-ctx.Done():
	case <-s.unmounted:
	case <-s.peer.Cluster().Done():
	}
	return s.peer.Cluster().Err()
}
