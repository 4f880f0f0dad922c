package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"znodefs/cluster"
	"znodefs/cmd/znodefs/control"
	"znodefs/cmd/znodefs/logsink"
)

func serveCommand() *cobra.Command {
	var o peerOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a peer without a mount",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			sink := logsink.New(os.Stderr)
			defer sink.Close()
			peer, err := o.open(slog.New(slog.NewTextHandler(sink, &slog.HandlerOptions{Level: o.logLevel})))
			if err != nil {
				return err
			}
			defer peer.Close()
			server, err := control.Listen(o.DataDir, control.Subject{Peer: peer, Version: version()})
			if err != nil {
				return err
			}
			defer server.Close()
			select {
			case <-ctx.Done():
			case <-peer.Cluster().Done():
			}
			return peer.Cluster().Err()
		},
	}
	o.register(cmd)
	return cmd
}

func secretCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "secret",
		Short: "Print a new cluster secret",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(cluster.NewSecret())
			return err
		},
	}
}
