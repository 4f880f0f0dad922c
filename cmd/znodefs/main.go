// Command znodefs runs a peer of a replicated tree, mounts it, and looks after it.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in packaged builds.
var release string

func main() {
	if err := rootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "znodefs:", err)
		os.Exit(1)
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "znodefs",
		Short:             "ZooKeeper's data model as a replicated filesystem",
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.AddCommand(serveCommand(), secretCommand(), statusCommand())
	return root
}
