package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs/lock"
)

func lockCommand() *cobra.Command {
	var job lock.Job
	cmd := &cobra.Command{
		Use:   "lock [--timeout D] [--shared] PATH -- CMD...",
		Short: "Run a command under a fair, cluster-wide lock",
		Long: fmt.Sprintf(`Run a command under a fair, cluster-wide lock. PATH is a directory on a mount,
made if needed. The lock is held until the command's whole process group has
ended. If it is about to be lost, that group gets SIGTERM and then SIGKILL.
The command finds a fencing token, higher for each holder, in ZNODEFS_TOKEN.

The exit status is the command's, or %d if the lock was busy, %d without a
quorum, %d if the lock was lost, %d after any other failure, and %d or %d if
the command could not be run or found.`,
			lock.StatusBusy, lock.StatusNoQuorum, lock.StatusLost, lock.StatusFailed, lock.StatusCannotRun, lock.StatusNotFound),
		Example: `  znodefs lock /zk/locks/deploy -- ./deploy.sh
  znodefs lock --timeout 0 /zk/locks/nightly -- run-report
  znodefs lock --shared /zk/locks/deploy -- ./smoke-test.sh`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return errors.New("want a path, then --, then a command; usage: " + cmd.UseLine())
			}
			if job.Timeout < 0 {
				return errors.New("--timeout is negative: leave it out to wait without limit")
			}
			if !cmd.Flags().Changed("timeout") {
				job.Timeout = lock.Forever
			}
			job.Path, job.Command = args[0], args[1:]
			return lock.Run(job)
		},
	}
	cmd.Flags().DurationVar(&job.Timeout, "timeout", 0, "wait no longer than `D` for the lock, such as 30s; 0 does not wait (default: no limit)")
	cmd.Flags().BoolVar(&job.Shared, "shared", false, "share the lock with other holders that use --shared")
	return cmd
}
