// Znodefs-bench measures znodefs beside Debian's ZooKeeper.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs-bench/load"
)

func main() {
	if err := newCommand().ExecuteContext(context.Background()); err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "znodefs-bench", Short: "Measure znodefs beside Debian's ZooKeeper", SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(loadCommand(), compareCommand(), wideCommand())
	return root
}

func loadCommand() *cobra.Command {
	var (
		c       load.Config
		seconds float64
	)
	cmd := &cobra.Command{
		Use: "load", Short: "Run one workload on running servers or mounts, and print a line of JSON", Args: cobra.NoArgs,
		Example: "  znodefs-bench load --zk localhost:2181 --workload write --workers 256\n" +
			"  znodefs-bench load --fs /zk --workload lock --lock-suffix @ephemeral",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (len(c.ZK) == 0) == (len(c.FS) == 0) {
				return errors.New("give exactly one of --zk and --fs")
			}
			if c.Duration = duration(seconds); c.Duration <= 0 || min(c.Workers, c.Conns, c.Watchers, c.Size, c.Depth) < 1 {
				return errors.New("--workers, --conns, --watchers, --size, --depth and --seconds must be positive")
			}
			result, err := load.Run(c)
			if err != nil {
				return err
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
		},
	}
	flags, d := cmd.Flags(), load.Defaults
	flags.StringVar(&c.Workload, "workload", d.Workload, "read, stat, write, create (with O_EXCL on a mount), list, lock or watch")
	flags.StringSliceVar(&c.ZK, "zk", nil, "ZooKeeper-protocol servers, as `HOST:PORT,...`")
	flags.StringSliceVar(&c.FS, "fs", nil, "mounted directories, as `DIR,...`")
	flags.StringVar(&c.Root, "root", d.Root, "top-level node to work under; made if absent, and left behind")
	flags.IntVar(&c.Depth, "depth", d.Depth, "directories above each node")
	flags.StringVar(&c.LockSuffix, "lock-suffix", "", "suffix of the name that lock gives to mkdir and rmdir, such as @ephemeral")
	flags.StringVar(&c.WatchSuffix, "watch-suffix", "", "suffix of a file that watch reads instead of using inotify, such as @watch")
	flags.IntVar(&c.Workers, "workers", d.Workers, "concurrent workers, spread over the targets")
	flags.IntVar(&c.Conns, "conns", d.Conns, "sessions for each --zk server; the workers on one session pipeline")
	flags.IntVar(&c.Watchers, "watchers", d.Watchers, "watchers of each worker's node")
	flags.IntVar(&c.Size, "size", d.Size, "value size in bytes")
	flags.Int64Var(&c.Ops, "ops", 0, "stop after this many operations, if --seconds has not stopped the run")
	flags.Float64Var(&seconds, "seconds", 3, "length of the run")
	return cmd
}

// tableCommand is a command that starts its own servers and prints a table.
func tableCommand(use, short string, o *options, table func(*bench) error) *cobra.Command {
	var only string
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		Long: short + ".\n\nIt starts its own servers on loopback, with their data in $TMPDIR.",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.only, err = regexp.Compile("(?i)" + only); err != nil {
				return fmt.Errorf("--only: %w", err)
			}
			if duration(o.seconds) <= 0 || o.scale <= 0 || o.warm < 0 {
				return errors.New("--seconds and --scale must be positive, and --warm not negative")
			}
			return runBench(cmd, *o, table)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&only, "only", "", "measure only the rows whose names match `REGEX`, in any case")
	flags.Float64Var(&o.seconds, "seconds", 1, "length of each timed run")
	flags.Float64Var(&o.warm, "warm", 20, "seconds of load that warm ZooKeeper's JVMs")
	flags.Float64Var(&o.scale, "scale", 1, "factor for the numbers of nodes, clients and repeats")
	flags.StringVar(&o.znodefs, "znodefs", "", "`PATH` of the binary (default: build it from the source tree)")
	return cmd
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
