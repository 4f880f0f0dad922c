package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs/control"
	"znodefs/session/zkimport"
)

func importCommand() *cobra.Command {
	var peer control.Client
	var digestFile string
	cmd := &cobra.Command{
		Use:   "import HOSTS [PATH]",
		Short: "Copy a live ZooKeeper's tree into this one",
		Long: `Copy the data and ACLs of a live ZooKeeper's tree, or of its subtree at PATH, to
the same path in this one. HOSTS are its servers, separated by commas. Nothing
is overwritten, ephemeral nodes are skipped, and the import fails if the source
changes meanwhile. Nodes that cannot be read are named and left out; the exit
status is then 1.`,
		Example: `  znodefs import zk1:2181,zk2:2181,zk3:2181
  znodefs import zk1 /app --digest-file passwords`,
		Args: takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options := zkimport.Options{Hosts: args[:1]}
			if len(args) > 1 {
				options.Path = args[1]
			}
			if options.Digests, err = readCredentials("--digest-file", digestFile, zkimport.ParseDigests); err != nil {
				return err
			}
			progress := newProgress("importing", unknownTotal, false)
			report, err := peer.Import(cmd.Context(), options, func(done, total int) {
				if total > 0 {
					progress.ChangeMax(total + 1) // a bar that has once been full stays hidden
					_ = progress.Set(done)        // only the display can fail
				}
			})
			progress.Close()
			if err != nil {
				return err
			}
			return printImport(report)
		},
	}
	dataDirFlag(cmd, &peer.DataDir)
	cmd.Flags().StringVar(&digestFile, "digest-file", "", "`FILE` with a user:password on each line, for nodes that have digest ACLs")
	return cmd
}

func printImport(report zkimport.Report) error {
	fmt.Printf("Copied %d nodes with %s of data. Skipped %d ephemeral nodes.\n", report.Copied, humanize.IBytes(uint64(report.Bytes)), report.Ephemeral)
	for _, node := range report.Unreadable {
		fmt.Fprintln(os.Stderr, printable(node.Path+": "+node.Reason))
	}
	if len(report.Unreadable) > 0 {
		return fmt.Errorf("left out %s, each with all below it", english.Plural(len(report.Unreadable), "node", ""))
	}
	return nil
}
