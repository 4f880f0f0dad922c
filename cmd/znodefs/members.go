package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"znodefs/cluster"
	"znodefs/cmd/znodefs/control"
)

func secretCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "secret",
		Short: "Print a new cluster secret",
		Long: `Print a new cluster secret. Every peer of a cluster needs the same one, and
whoever holds it can read and change the whole tree.`,
		Example: "  (umask 077; znodefs secret > /etc/znodefs/secret)",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(cluster.NewSecret())
			return err
		},
	}
}

func removeCommand() *cobra.Command {
	var peer control.Client
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a member out of the cluster",
		Long: `Take a member, live or dead, out of the cluster, unless that would cost the
quorum. A live one stops, and cannot return with its old data directory.`,
		Example: "  znodefs remove web3",
		Args:    takes(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return peer.Remove(cmd.Context(), args[0]) },
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if len(args) == 0 && readEnvironment(cmd.Flags()) == nil && cmd.PreRunE(cmd, args) == nil {
				status, _ := peer.Status(cmd.Context()) // without a peer there is nothing to offer
				for _, m := range status.Members {
					names = append(names, m.Name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	}
	dataDirFlag(cmd, &peer.DataDir)
	return cmd
}
