package procfs

import (
	"os"
	"syscall"
)

func signalBit(signal syscall.Signal) uint64 { return 1 << (signal - 1) }

// Signalled says whether a waiting thread has a signal pending that kills it,
// or one that asks it to end and that it handles itself.
//
// FUSE's INTERRUPT cannot tell: SIGCHLD and SIGURG send one too, a later fatal
// signal sends no second, and the FLUSH of an exiting process gets none.
func (pid PID) Signalled() (killed, asked bool) {
	s := pid.status()
	pending := (s.number("SigPnd", 16) | s.number("ShdPnd", 16)) &^ s.number("SigBlk", 16)
	ending := pending & (signalBit(syscall.SIGHUP) | signalBit(syscall.SIGINT) | signalBit(syscall.SIGQUIT) | signalBit(syscall.SIGTERM))
	return pending&signalBit(syscall.SIGKILL) != 0 || ending&^s.number("SigCgt", 16) != 0, ending != 0
}

// HasFiles is a quick sign that a thread is not exiting, as that starts by taking
// its table of descriptors away. Before Linux 6.2 it is always false.
func (pid PID) HasFiles() bool {
	var dir syscall.Stat_t
	return syscall.Stat(pid.path("fd"), &dir) == nil && dir.Size > 0
}

// Exiting says whether a thread is closing its files because its process is
// ending, and by which signal if any.
func (pid PID) Exiting() (exiting bool, by syscall.Signal) {
	// Memory goes before files do. This also keeps out of stat, which waits for an exec.
	if pid.status().number("VmSize", 10) != 0 {
		return false, 0
	}
	s, err := pid.stat()
	if err != nil || s.flags&flagExiting == 0 {
		return false, 0
	}
	// An ordinary exit also marks a process's other threads as signalled, so
	// the flag counts only where the exit code is hidden from us.
	hidden := os.Geteuid() != 0 && pid.status().number("Uid", 10) != uint64(os.Geteuid())
	if s.flags&flagSignaled != 0 && s.exitCode == 0 && hidden && s.threads == 1 {
		return true, syscall.SIGKILL
	}
	return true, syscall.Signal(s.exitCode & 0x7f)
}
