package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"znodefs/cmd/znodefs/reexec"
)

const daemonRole reexec.Role = "ZNODEFS_DAEMON_FD"

const (
	logName = "log"
	// serving is the report of a daemon that has started. Any other is an error.
	serving = "serving"
)

// A daemon is the background half of `mount --daemon`.
type daemon struct{ starter *os.File }

// asDaemon returns nil unless startDaemon made this process.
func asDaemon() *daemon {
	if starter := daemonRole.Assume(); starter != nil {
		return &daemon{starter}
	}
	return nil
}

// report tells the starter how the start went. Only the first report counts.
func (d *daemon) report(err error) {
	outcome := serving
	if err != nil {
		outcome = err.Error()
	}
	_, _ = d.starter.WriteString(outcome) // the starter may have left
	d.starter.Close()
}

// startDaemon runs the same command line in the background, and waits for its report.
func startDaemon(dataDir string) error {
	child, reports, err := daemonRole.Start(func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} })
	if err != nil {
		return err
	}
	defer reports.Close()
	outcome, err := io.ReadAll(reports)
	if err != nil || string(outcome) == serving {
		return err
	}
	_ = child.Wait() // so that its data directory and ports are free
	if len(outcome) == 0 {
		return fmt.Errorf("the peer ended while starting (%v): see %s", child.ProcessState, filepath.Join(dataDir, logName))
	}
	return errors.New(string(outcome))
}
