package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"znodefs/cmd/znodefs/control"
	"znodefs/session"
)

// standardStream stands for standard input or output where a FILE is expected.
const standardStream = "-"

func backupCommand() *cobra.Command {
	var peer control.Client
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the tree from a running peer",
		Long: `Write a consistent, checksummed copy of the tree to FILE, or with "-" to
standard output. It has every write that returned before the command began.
FILE appears only once it is complete, and only its owner can read it.`,
		Example: `  znodefs backup /var/backups/tree-$(date +%F)
  znodefs backup - | zstd > tree.zst`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			write := func(w io.Writer) error { return copyTree(ctx, peer, w) }
			if args[0] != standardStream {
				return writeAtomically(args[0], force, write)
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a backup is not text: redirect standard output, or name a file")
			}
			return write(os.Stdout)
		},
	}
	dataDirFlag(cmd, &peer.DataDir)
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	return cmd
}

func copyTree(ctx context.Context, peer control.Client, w io.Writer) error {
	progress := newProgress("backing up", unknownTotal, true)
	defer progress.Close()
	return peer.Backup(ctx, io.MultiWriter(w, progress))
}

// writeAtomically makes a private file that is complete and durable, or none.
func writeAtomically(path string, replace bool, write func(io.Writer) error) error {
	if err := checkVacant(path, replace); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	draft, err := os.CreateTemp(dir.Name(), ".znodefs-backup-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := checkVacant(path, replace); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}

func checkVacant(path string, replace bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: name one, or %q for standard output", path, standardStream)
	case !replace:
		return fmt.Errorf("%s exists: choose another name, or replace it with --force", path)
	}
	return nil
}

func restoreCommand() *cobra.Command {
	var dataDir string
	var force bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new cluster from a backup",
		Long: `Make the data directory a new cluster of one, from a backup in FILE, or with "-"
on standard input. Nothing changes before the whole backup has been verified.
Sessions and their locks are dropped. Start this peer, then let the others join
it with empty data directories.`,
		Example: `  znodefs restore /var/backups/tree-2027-01-31
  zstd -d < tree.zst | znodefs restore - --force`,
		Args: takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			tree, err := restore(dataDir, args[0], force)
			if errors.Is(err, session.ErrHasData) {
				return fmt.Errorf("%s: %w: replace it with --force, or choose another --data-dir", dataDir, err)
			}
			if err != nil {
				return err
			}
			return announce(dataDir, tree)
		},
	}
	dataDirFlag(cmd, &dataDir)
	cmd.Flags().BoolVar(&force, "force", false, "replace the tree that the data directory holds")
	return cmd
}

func restore(dataDir, path string, force bool) (_ session.Refounded, err error) {
	backup, size := os.Stdin, int64(unknownTotal)
	if path != standardStream {
		if backup, err = os.Open(path); err != nil {
			return session.Refounded{}, err
		}
		defer backup.Close()
	}
	if info, err := backup.Stat(); err == nil && info.Size() > 0 {
		size = info.Size()
	}
	progress := newProgress("restoring", size, true)
	defer progress.Close()
	return session.Restore(dataDir, io.TeeReader(backup, progress), force)
}

func recoverCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a new cluster from one stopped survivor",
		Long: `Make a stopped peer a new cluster of one, with all that it holds. This is for a
majority of the voters that is lost for good: writes that had not reached this
peer are gone, and sessions and their locks are dropped. Start this peer, then
let the others join it with empty data directories.`,
		Example: "  znodefs recover --data-dir /var/lib/znodefs",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			if _, err := os.Stat(dataDir); err != nil {
				return fmt.Errorf("there is nothing to recover: %w", err)
			}
			progress := newProgress("recovering", unknownTotal, false)
			tree, err := session.Recover(dataDir)
			progress.Close()
			if err != nil {
				return err
			}
			return announce(dataDir, tree)
		},
	}
	dataDirFlag(cmd, &dataDir)
	return cmd
}

func announce(dataDir string, tree session.Refounded) error {
	_, err := fmt.Printf("%s is now a new cluster of one, with %d nodes at zxid %d.\n"+
		"Start its peer, then let the others join it with empty data directories.\n", printable(dataDir), tree.Nodes, tree.Zxid)
	return err
}
