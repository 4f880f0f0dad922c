// Package xattr turns a node's stat and ACL into extended attributes, and back.
package xattr

import (
	"errors"
	"strconv"
	"strings"

	"znodefs/znode"
)

const (
	// Prefix starts the name of every attribute.
	Prefix = "user.zk."
	// ACL is the one attribute that can be set.
	ACL = Prefix + "acl"
)

// ErrUnknown is returned for a name that is not one of ours.
var ErrUnknown = errors.New("no such attribute")

var statFields = []struct {
	name  string
	value func(znode.Stat) int64
}{
	{"czxid", func(s znode.Stat) int64 { return int64(s.Czxid) }},
	{"mzxid", func(s znode.Stat) int64 { return int64(s.Mzxid) }},
	{"pzxid", func(s znode.Stat) int64 { return int64(s.Pzxid) }},
	{"ctime", func(s znode.Stat) int64 { return s.Ctime }},
	{"mtime", func(s znode.Stat) int64 { return s.Mtime }},
	{"version", func(s znode.Stat) int64 { return int64(s.Version) }},
	{"cversion", func(s znode.Stat) int64 { return int64(s.Cversion) }},
	{"aversion", func(s znode.Stat) int64 { return int64(s.Aversion) }},
	{"ephemeralOwner", func(s znode.Stat) int64 { return int64(s.EphemeralOwner) }},
	{"dataLength", func(s znode.Stat) int64 { return int64(s.DataLength) }},
	{"numChildren", func(s znode.Stat) int64 { return int64(s.NumChildren) }},
}

// Names lists the attributes as listxattr does: each ends in a zero byte.
func Names() (names []byte) {
	for _, field := range statFields {
		names = append(names, Prefix+field.name+"\x00"...)
	}
	return append(names, ACL+"\x00"...)
}

// Stat returns the value of a stat attribute, in decimal.
func Stat(stat znode.Stat, name string) ([]byte, error) {
	if short, ours := strings.CutPrefix(name, Prefix); ours {
		for _, field := range statFields {
			if field.name == short {
				return strconv.AppendInt(nil, field.value(stat), 10), nil
			}
		}
	}
	return nil, ErrUnknown
}

// StatLines returns all stat fields, as name=value, one a line.
func StatLines(stat znode.Stat) (lines []byte) {
	for _, field := range statFields {
		lines = append(strconv.AppendInt(append(lines, field.name+"="...), field.value(stat), 10), '\n')
	}
	return lines
}
