package rig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Server is one member of a cluster.
type Server struct {
	// Addr is for ZooKeeper's clients. Mount is empty without a mount.
	Addr, Mount string

	index   int
	dir     string
	process *os.Process
}

// DataDir holds the server's tree.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

// Signal signals the server's process.
func (s *Server) Signal(signal syscall.Signal) error { return s.process.Signal(signal) }

// Stop sends a signal, and waits until the server has ended.
func (s *Server) Stop(signal syscall.Signal) error {
	if err := cmp.Or(s.Signal(signal), os.RemoveAll(s.pidFile())); err != nil {
		return err
	}
	return await(patience, func() error {
		// A zombie's first thread stays until it is waited for.
		state, _ := s.status("State")
		if threads, err := s.status("Threads"); err == nil && (threads != "1" || !strings.HasPrefix(state, "Z")) {
			return errors.New("a server does not stop")
		}
		return nil
	})
}

func (s *Server) pidFile() string { return filepath.Join(s.dir, "pid") }

func (s *Server) readPID() error {
	text, _ := os.ReadFile(s.pidFile())
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return errors.New("zk-ensemble started no server")
	}
	s.process, err = os.FindProcess(pid)
	return err
}

func (s *Server) serving() error {
	if mounts, _ := os.ReadFile("/proc/self/mounts"); !strings.Contains(string(mounts), s.Mount+" ") {
		return fmt.Errorf("%s is not mounted", s.Mount)
	}
	_, err := s.report("Mode")
	return err
}

// Version is what the server says it is.
func (s *Server) Version() string {
	version, _ := s.report("Zookeeper version")
	version, _, _ = strings.Cut(version, "-")
	return version
}

// AwaitNodes waits until the server holds at least that many nodes.
func (s *Server) AwaitNodes(want int) error {
	return await(patience, func() error {
		count, err := s.report("Node count")
		if nodes, _ := strconv.Atoi(count); err == nil && nodes < want {
			return fmt.Errorf("%s has %d nodes, want %d", s.Addr, nodes, want)
		}
		return err
	})
}

// report returns one field of the answer to ZooKeeper's srvr command.
func (s *Server) report(name string) (string, error) {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "srvr")
	if err := cmp.Or(err, conn.SetDeadline(time.Now().Add(time.Second))); err != nil {
		return "", err
	}
	answer, _ := io.ReadAll(conn)
	return Field(answer, name)
}

func (s *Server) status(name string) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid))
	if err != nil {
		return "", err
	}
	return Field(text, name)
}

// Field finds a value among lines of the form "name: value".
func Field(text []byte, name string) (string, error) {
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("no %s in %q", name, tail(text))
}

// Resident is the server's resident memory in bytes.
func (s *Server) Resident() (int, error) {
	size, err := s.status("VmRSS")
	if err != nil {
		return 0, err
	}
	kib, err := strconv.Atoi(strings.TrimSuffix(size, " kB"))
	return kib << 10, err
}

func (s *Server) cpuTime() (time.Duration, error) {
	if s.process == nil { // a mere directory
		return 0, nil
	}
	var t unix.Timespec
	err := unix.ClockGettime(int32(^s.process.Pid<<3|2), &t) // the id that clock_getcpuclockid(3) gives
	return time.Duration(t.Nano()), err
}

// Busiest watches servers for a while, and returns the largest share of a core that one used.
func Busiest(servers []*Server, window time.Duration) (share float64, err error) {
	before := make([]time.Duration, len(servers))
	start := time.Now()
	for i, s := range servers {
		if before[i], err = s.cpuTime(); err != nil {
			return 0, err
		}
	}
	time.Sleep(window)
	for i, s := range servers {
		after, err := s.cpuTime()
		if err != nil {
			return 0, err
		}
		share = max(share, float64(after-before[i])/float64(time.Since(start)))
	}
	return share, nil
}

// Settle gives servers a few seconds to end their snapshots, compilation and garbage collection.
func Settle(servers []*Server) {
	for range 100 {
		if share, err := Busiest(servers, 50*time.Millisecond); err != nil || share < 0.05 {
			return
		}
	}
}
