package procfs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

// utilities act for whoever runs them, and exit at once or wrap another.
var utilities = strings.Fields(`
	mkdir rmdir touch tee cp mv rm ln unlink install dd find xargs cat readlink realpath stat ls
	flock sudo doas runuser env timeout time nice ionice nohup setsid stdbuf unshare nsenter strace`)

var shells = strings.Fields("sh bash dash zsh ash ksh mksh hush fish csh tcsh")

// A Step is one process of a Lineage.
type Step struct {
	Process
	Args []string
	// Subshell is a fork of the next step that has not run another program.
	Subshell bool
	// Background is a job that the next step started with &.
	Background bool
}

// A Lineage leads from a caller up to the script or program that it acts for.
// Stopping too low would end a lock early. Going higher, to the shells that ran
// the script, would let a restart loop keep its dead workers' locks for ever.
type Lineage []Step

// LineageOf walks up from a thread. It is never empty without an error.
func LineageOf(thread PID) (Lineage, error) { return climb(thread.Leader(), false) }

// ReaderLineageOf is LineageOf that takes any program but a shell for a
// utility, for a caller that uses what its script has made.
func ReaderLineageOf(thread PID) (Lineage, error) { return climb(thread.Leader(), true) }

func climb(pid PID, anyProgram bool) (lineage Lineage, err error) {
	s, err := pid.stat()
	if err != nil {
		return nil, err
	}
	for args := pid.Args(); ; anyProgram = false {
		lineage = append(lineage, Step{Process: s.Process, Args: args})
		utility := slices.Contains(utilities, args[0]) || anyProgram && !isShell(args)
		forked := s.flags&flagForkNoExec != 0 && !isInterpreter(args) // whose forks are workers
		if !utility && !forked {
			return lineage, nil
		}
		parent, err := s.parent.stat()
		if err != nil {
			return lineage, nil
		}
		step := &lineage[len(lineage)-1]
		args = parent.PID.Args()
		step.Subshell = forked && executable(s.PID) == executable(parent.PID) && step.Args[0] == args[0]
		// Without job control, shells start background jobs deaf to Ctrl-C.
		step.Background = s.ignored&^parent.ignored&signalBit(syscall.SIGINT) != 0
		adopter := parent.PID == 1 && !isShell(args) && inHostNamespace() || args[0] == "systemd"
		if adopter || !utility && !step.Subshell {
			return lineage, nil
		}
		s = parent
	}
}

func isShell(args []string) bool { return slices.Contains(shells, args[0]) }

func isInterpreter(args []string) bool {
	return slices.Contains([]string{"python", "perl", "ruby", "php"}, strings.TrimRight(args[0], "0123456789."))
}

func executable(pid PID) string {
	path, _ := os.Readlink(pid.path("exe"))
	return path
}

// inHostNamespace tells the host's pid 1 from a container's, which may well be
// the program that wants a lock. The first PID namespace has a fixed number.
func inHostNamespace() bool {
	link, _ := os.Readlink("/proc/self/ns/pid")
	return link == "pid:[4026531836]"
}

// Alone is the lineage of a process that was named as an owner.
func Alone(p Process) Lineage { return Lineage{{Process: p, Args: p.PID.Args()}} }

// Top is the script or program.
func (l Lineage) Top() Step { return l[len(l)-1] }

// Command names the program, and its script or locked command. Other arguments are
// left out, as they may hold secrets.
func (s Step) Command() string {
	command := s.Args[0]
	if (isShell(s.Args) || isInterpreter(s.Args)) && len(s.Args) > 1 && !strings.HasPrefix(s.Args[1], "-") {
		command += " " + filepath.Base(s.Args[1])
	}
	if dash := slices.Index(s.Args, "--"); command == "znodefs" && dash > 0 && dash+1 < len(s.Args) {
		command += " lock " + filepath.Base(s.Args[dash+1])
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, command[:min(len(command), 128)])
}
