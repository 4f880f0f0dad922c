package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"znodefs/cluster"
	"znodefs/session"
)

const (
	// variableKey annotates a flag with the environment variable that sets it too.
	variableKey = "variable"
	// maxCredentialBytes bounds the files that hold a secret or passwords.
	maxCredentialBytes = 64 << 10
)

// peerOptions are the options that mount and serve share.
type peerOptions struct {
	session.Config
	secretFile string
	httpListen string
	logLevel   slog.Level
	zk         zkOptions
}

func (o *peerOptions) register(cmd *cobra.Command) {
	dataDirFlag(cmd, &o.DataDir)
	withVariables(cmd, func(f *pflag.FlagSet) {
		f.StringVar(&o.Cluster.Name, "name", "", "this peer's `NAME` in the cluster (default: the host's name, made unique)")
		f.StringVar(&o.Cluster.Listen, "listen", "", "`HOST:PORT` for other peers, TCP and UDP; needs --secret-file")
		f.StringVar(&o.Cluster.Advertise, "advertise", "", "`HOST:PORT` at which other peers reach --listen, if that does not say")
		f.StringArrayVar(&o.Cluster.Join, "join", nil, "addresses `A,B,C` of all the founders, or of any running members")
		f.StringVar(&o.secretFile, "secret-file", "", "`FILE` with the cluster's secret")
		f.BoolVar(&o.Cluster.Observer, "observer", false, "read and write like any peer, but never vote")
		f.DurationVar(&o.Timeout, "session-timeout", session.DefaultTimeout, "how long this peer's locks outlive its contact with the cluster")
		f.StringVar(&o.zk.listen, "zk-listen", "", "`HOST:PORT` for ZooKeeper's clients")
		f.StringVar(&o.zk.cert, "zk-tls-cert", "", "PEM `FILE` with a certificate, to serve --zk-listen over TLS")
		f.StringVar(&o.zk.key, "zk-tls-key", "", "PEM `FILE` with that certificate's key")
		f.StringVar(&o.zk.clientCA, "zk-tls-client-ca", "", "PEM `FILE` of authorities, one of which must have signed each client's certificate")
		f.StringVar(&o.httpListen, "http-listen", "", "`HOST:PORT` for /metrics, /livez and /readyz")
		f.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "`LEVEL` of the log: debug, info, warn or error")
	})
}

func dataDirFlag(cmd *cobra.Command, dir *string) {
	withVariables(cmd, func(f *pflag.FlagSet) {
		f.StringVar(dir, "data-dir", "", "the peer's private `DIR` (default $XDG_STATE_HOME/znodefs)")
	})
	_ = cmd.MarkFlagDirname("data-dir") // the flag exists
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case *dir != "":
		case cmd.Flags().Changed("data-dir"):
			err = errors.New("--data-dir is empty")
		default:
			*dir, err = defaultDataDir()
		}
		return err
	}
}

func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "znodefs"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set --data-dir", err)
	}
	return filepath.Join(home, ".local/state/znodefs"), nil
}

// withVariables adds flags that ZNODEFS_<OPTION> variables can set too.
func withVariables(cmd *cobra.Command, define func(*pflag.FlagSet)) {
	var flags pflag.FlagSet
	define(&flags)
	flags.VisitAll(func(f *pflag.Flag) {
		f.Annotations = map[string][]string{variableKey: {"ZNODEFS_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))}}
	})
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(&flags)
}

// readEnvironment fills in the flags that the command line left out.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, variable := range f.Annotations[variableKey] {
			if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !f.Changed && err == nil {
				if err = flags.Set(f.Name, value); err != nil {
					err = fmt.Errorf("%s: %w", variable, err)
				}
			}
		}
	})
	return err
}

// readCredentials parses the small file that an option names.
func readCredentials[T any](option, path string, parse func([]byte) (T, error)) (parsed T, err error) {
	if path == "" {
		return parsed, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", option, err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxCredentialBytes+1))
	if len(content) > maxCredentialBytes {
		err = fmt.Errorf("larger than %d bytes: is it the right file?", maxCredentialBytes)
	}
	if err == nil {
		parsed, err = parse(content)
	}
	if err != nil {
		return parsed, fmt.Errorf("%s %s: %w", option, path, err)
	}
	return parsed, nil
}

func (o *peerOptions) open(log *slog.Logger) (_ *session.Peer, err error) {
	config := o.Config
	config.Cluster.Logger = log
	if config.Cluster.Secret, err = readCredentials("--secret-file", o.secretFile, cluster.ParseSecret); err != nil {
		return nil, err
	}
	return session.Open(config)
}

// takes checks the number of arguments, and on a mistake shows how the command is used.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > most {
			return fmt.Errorf("unexpected argument %q; usage: %s", args[most], cmd.UseLine())
		}
		if len(args) < least || slices.Contains(args, "") {
			return fmt.Errorf("missing argument; usage: %s", cmd.UseLine())
		}
		return nil
	}
}
