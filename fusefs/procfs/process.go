// Package procfs finds out about the processes that call a mount. FUSE names
// only the calling thread, by its id in the daemon's PID namespace.
package procfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrNoProcess is returned for a process that is gone, or that lies outside the
// daemon's PID namespace.
var ErrNoProcess = errors.New("no such process is visible to the peer")

// A PID is the id of a process or of a thread.
type PID int32

// A Process is told from a later one with its pid by its start time.
type Process struct {
	PID   PID
	Start uint64
}

// Bits of stat.flags, from the kernel's sched.h.
const (
	flagExiting    = 0x4
	flagForkNoExec = 0x40
	flagSignaled   = 0x400
)

type stat struct {
	Process
	parent   PID
	zombie   bool
	flags    uint64
	threads  uint64
	ignored  uint64 // signals
	exitCode uint64
}

func (pid PID) path(file string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + file }

// read takes four system calls where os.ReadFile takes ten, on the path of each lock.
func (pid PID) read(file string) (content []byte, err error) {
	fd, err := unix.Open(pid.path(file), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	for n := 1; err == nil && n > 0; content = content[:len(content)+max(n, 0)] {
		content = slices.Grow(content, 512)
		n, err = unix.Read(fd, content[len(content):cap(content)])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %d", ErrNoProcess, pid)
	}
	return content, nil
}

func (pid PID) stat() (stat, error) {
	content, err := pid.read("stat")
	if err != nil {
		return stat{}, err
	}
	// The command may hold anything, so count from its closing parenthesis.
	fields := strings.Fields(string(content[bytes.LastIndexByte(content, ')')+1:]))
	if len(fields) < 50 {
		return stat{}, ErrNoProcess
	}
	field := func(number int) uint64 { // as proc_pid_stat(5) numbers them
		value, _ := strconv.ParseUint(fields[number-3], 10, 64)
		return value
	}
	return stat{
		Process: Process{pid, field(22)}, parent: PID(field(4)), zombie: fields[0] == "Z",
		flags: field(9), threads: field(20), ignored: field(33), exitCode: field(52),
	}, nil
}

// status is the text of /proc/PID/status.
type status []byte

func (pid PID) status() status {
	content, _ := pid.read("status")
	return content
}

func (s status) numbers(key string, base int) (numbers []uint64) {
	_, rest, _ := bytes.Cut(s, []byte("\n"+key+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	for field := range bytes.FieldsSeq(line) {
		number, _ := strconv.ParseUint(string(field), base, 64)
		numbers = append(numbers, number)
	}
	return numbers
}

func (s status) number(key string, base int) uint64 {
	return append(s.numbers(key, base), 0)[0]
}

var processOf struct {
	sync.Mutex
	thread [1024]PID // a guess, by thread id
}

// Leader returns the process that a thread belongs to, or 0.
func (pid PID) Leader() PID {
	processOf.Lock()
	guess := &processOf.thread[uint32(pid)%1024]
	guesses := [...]PID{pid, *guess}
	processOf.Unlock()
	for _, leader := range guesses {
		// Signal 0 checks the pair without sending, far faster than /proc can.
		if err := unix.Tgkill(int(leader), int(pid), 0); err == nil || errors.Is(err, unix.EPERM) {
			return leader
		}
	}
	leader := PID(pid.status().number("Tgid", 10))
	processOf.Lock()
	defer processOf.Unlock()
	*guess = leader
	return leader
}

// Children returns those of all the process's threads.
func (pid PID) Children() (children []PID) {
	threads, _ := os.ReadDir(pid.path("task"))
	for _, thread := range threads {
		list, _ := pid.read("task/" + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			number, _ := strconv.Atoi(field)
			children = append(children, PID(number))
		}
	}
	return children
}

// Groups returns a thread's supplementary groups.
func (pid PID) Groups() (groups []uint32) {
	for _, group := range pid.status().numbers("Groups", 10) {
		groups = append(groups, uint32(group))
	}
	return groups
}

// Args returns the command line, with the program's directory taken off.
func (pid PID) Args() []string {
	content, _ := pid.read("cmdline")
	args := strings.Split(strings.TrimSuffix(string(content), "\x00"), "\x00")
	args[0] = strings.TrimPrefix(filepath.Base(args[0]), "-") // a login shell
	if args[0] == "busybox" && len(args) > 1 {
		return args[1:]
	}
	return args
}

// Resolve finds the process that a thread knows as pid, in its own namespace.
func Resolve(thread, pid PID) (Process, error) {
	namespace := func(pid PID) string {
		link, _ := os.Readlink(pid.path("ns/pid"))
		return link
	}
	switch depth := len(thread.status().numbers("NSpid", 10)); depth {
	case 0:
		return Process{}, ErrNoProcess
	case 1:
		return pid.Leader().living()
	default:
		entries, _ := os.ReadDir("/proc")
		wanted := namespace(thread)
		for _, entry := range entries {
			number, _ := strconv.Atoi(entry.Name())
			if candidate := PID(number); wanted != "" && namespace(candidate) == wanted {
				if ids := candidate.status().numbers("NSpid", 10); len(ids) == depth && PID(ids[depth-1]) == pid {
					return candidate.living()
				}
			}
		}
		return Process{}, ErrNoProcess
	}
}

func (pid PID) living() (Process, error) {
	s, err := pid.stat()
	if err == nil && s.zombie && s.threads == 1 {
		err = ErrNoProcess
	}
	return s.Process, err
}

// Ended reports whether all threads of the process have closed their files and exited.
func (pid PID) Ended() bool {
	_, err := pid.living()
	return err != nil
}

// Alive reports whether the process has not exited.
func (p Process) Alive() bool {
	now, err := p.PID.living()
	if err != nil {
		// With hidepid, or out of descriptors, /proc fails for the living too.
		_, statErr := os.Stat(p.PID.path(""))
		s, readErr := p.PID.stat()
		return statErr == nil && (readErr != nil || !s.zombie)
	}
	return now == p
}

// Wait returns when the process has exited, or with an error when it cannot
// tell, or when ctx ends.
func (p Process) Wait(ctx context.Context) error {
	fd, err := unix.PidfdOpen(int(p.PID), 0)
	if err == nil {
		_ = unix.SetNonblock(fd, true)
		pidfd := os.NewFile(uintptr(fd), "pidfd")
		defer pidfd.Close()
		defer context.AfterFunc(ctx, func() { _ = pidfd.Close() })()
		conn, _ := pidfd.SyscallConn()
		err = conn.Read(func(uintptr) bool { return !p.Alive() })
	}
	if err != nil && !p.Alive() {
		return nil
	}
	return err
}

// Reaped is a quick check that the process is gone. It may miss some that are.
func (p Process) Reaped() bool { return errors.Is(unix.Kill(int(p.PID), 0), unix.ESRCH) }
