// Package helper makes system calls on a mount, from a process of its own.
//
// FUSE has no way to send inotify events, so the mount has another host's
// changes acted out on itself, and the kernel reports those. A thread would not
// do: waiting for its own process, it would outlast kill -9.
package helper

import (
	"strconv"
	"strings"
)

// A Verb is a system call, or a few.
type Verb byte

// The verbs, with the events that they cause.
const (
	Create  Verb = iota + 1 // CREATE, MODIFY, CLOSE_WRITE
	Mkdir                   // CREATE
	Symlink                 // CREATE
	Rewrite                 // MODIFY, CLOSE_WRITE
	Touch                   // MODIFY
	Chattr                  // ATTRIB
	Unlink                  // DELETE, DELETE_SELF
	Rmdir                   // DELETE, DELETE_SELF
	Rename                  // MOVED_FROM, MOVED_TO, MOVE_SELF
	Probe                   // none: it only looks the name up
)

// A Target is a name in a directory, whose path starts at the mount's root.
type Target struct{ Dir, Name string }

// A Call is what the helper is asked to do.
type Call struct {
	Verb Verb
	Target
	To Target // for Rename
}

// maxMessage holds two paths with room to spare.
const maxMessage = 16 << 10

func (c Call) encode() []byte {
	return []byte(strings.Join([]string{strconv.Itoa(int(c.Verb)), c.Dir, c.Name, c.To.Dir, c.To.Name}, "\x00"))
}

func decode(message []byte) Call {
	fields := append(strings.Split(string(message), "\x00"), "", "", "", "")
	verb, _ := strconv.Atoi(fields[0])
	return Call{Verb(verb), Target{fields[1], fields[2]}, Target{fields[3], fields[4]}}
}
