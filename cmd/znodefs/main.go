// Command znodefs runs a peer of a replicated tree, mounts it, and looks after it.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"znodefs/cmd/znodefs/lock"
	"znodefs/fusefs"
)

// release is set by the linker in packaged builds.
var release string

func main() {
	fusefs.RunHelperIfAsked()
	cmd, err := rootCommand().ExecuteC()
	if err == nil {
		return
	}
	exit := lock.Exit{Status: 1, Reason: err.Error()}
	if !errors.As(err, &exit) && cmd.Name() == "lock" {
		exit.Status = lock.StatusFailed
	}
	if exit.Reason != "" {
		fmt.Fprintln(os.Stderr, "znodefs:", printable(strings.ReplaceAll(exit.Reason, "\n", "; ")))
	}
	os.Exit(exit.Status)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "znodefs",
		Short: "ZooKeeper's data model as a replicated filesystem",
		Long: `znodefs is ZooKeeper's data model as a replicated filesystem. Every peer holds
the whole tree and may mount it, so that configuration, locks and watches are
within reach of mkdir, cat and echo.`,
		Example: `  znodefs mount /zk --daemon
  mkdir /zk/app; echo port=8080 > /zk/app/conf
  cat /zk/app/conf@watch                    # waits for a change on any host
  znodefs lock /zk/backup -- run-backup     # one host at a time
  umount /zk`,
		Version:            version(),
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
		DisableAutoGenTag:  true,
		PersistentPreRunE:  func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	cobra.EnableCommandSorting = false
	root.AddCommand(mountCommand(), serveCommand(), secretCommand(), statusCommand(), lockCommand(),
		removeCommand(), backupCommand(), restoreCommand(), recoverCommand(), importCommand(), manCommand())
	return root
}

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "man DIR",
		Short: "Write the man pages into a directory",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Source: "znodefs " + version(), Manual: "znodefs manual"}, args[0])
		},
	}
}
