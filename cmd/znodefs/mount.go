package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"znodefs/fusefs"
	"znodefs/session"
)

// immutableFlag is FS_IMMUTABLE_FL, as `chattr +i` sets it.
const immutableFlag = 0x10

type mountOptions struct {
	fusefs.Options
	dir       string
	immutable bool
}

func mountCommand() *cobra.Command {
	var o mountOptions
	var inBackground bool
	s := server{mount: &o}
	cmd := &cobra.Command{
		Use:   "mount DIR",
		Short: "Run a peer and mount the tree",
		Long: `Run a peer and mount the tree on DIR, until it is unmounted or gets SIGINT,
SIGTERM or SIGHUP. DIR must be empty; it is made if needed.
` + peerHelp,
		Example: `  znodefs mount /zk --daemon
  znodefs mount /zk --allow-other --listen :7400 --join a,b,c --secret-file /etc/znodefs/secret`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.place(args[0], s.DataDir); err != nil {
				return err
			}
			if !inBackground {
				return s.run(cmd.Context())
			}
			if s.daemon = asDaemon(); s.daemon == nil {
				return startDaemon(s.DataDir)
			}
			err := s.run(cmd.Context())
			s.daemon.report(err)
			return err
		},
	}
	cmd.Flags().BoolVar(&inBackground, "daemon", false, "return once the mount serves, and log to the file \"log\" in the data directory")
	withVariables(cmd, func(f *pflag.FlagSet) {
		f.BoolVar(&o.AllowOther, "allow-other", false, "let other users in, as far as each node's mode allows")
		f.BoolVar(&o.ReadOnly, "read-only", false, "refuse all changes through this mount")
		f.BoolVar(&o.StaleReads, "stale-reads", false, "keep reading without a quorum, at the price of reading old data")
		f.BoolVar(&o.immutable, "immutable", false, "make the bare DIR immutable, so that nothing is written to it while unmounted (needs root)")
	})
	s.register(cmd)
	return cmd
}

func (o *mountOptions) place(dir, dataDir string) (err error) {
	if o.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if dataDir, err = filepath.Abs(dataDir); err == nil && strings.HasPrefix(dataDir+"/", o.dir+"/") {
		return fmt.Errorf("the mount on %s would hide the data directory %s: choose another DIR or --data-dir", o.dir, dataDir)
	}
	return err
}

func (o *mountOptions) open(peer *session.Peer) (*fusefs.Mount, error) {
	if o.immutable {
		if err := makeImmutable(o.dir); err != nil {
			return nil, fmt.Errorf("--immutable: cannot protect %s: %w", o.dir, err)
		}
	}
	return fusefs.New(o.dir, peer, o.Options)
}

// makeImmutable leaves alone a directory that holds files, which mounting
// refuses, and one under a mount, which is out of reach.
func makeImmutable(path string) error {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, 0, &stat)
	if err == nil && stat.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_IMMUTABLE) != 0 {
		return nil
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err := dir.Readdirnames(1); !errors.Is(err, io.EOF) {
		return err
	}
	flags, err := unix.IoctlGetUint32(int(dir.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(int(dir.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutableFlag))
}
