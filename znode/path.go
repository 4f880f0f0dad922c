package znode

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Ref names a node: by absolute path, by id, or by name below an id. Ids
// keep a mount's operation in its directory while another peer renames that.
type Ref struct {
	At   ID
	Path string
}

// Previous refers to the node that the operation before made or changed.
var Previous = ByID(math.MaxUint64)

// Path refers to the node at an absolute path.
func Path(path string) Ref { return Ref{Path: path} }

// In refers to a child of dir.
func In(dir ID, name string) Ref { return Ref{At: dir, Path: name} }

// ByID refers to a node wherever it is.
func ByID(id ID) Ref { return Ref{At: id} }

// split returns the parent and the last element of a reference by name.
func (r Ref) split() (parent Ref, name string) {
	slash := strings.LastIndexByte(r.Path, '/')
	switch {
	case slash < 0:
		return ByID(r.At), r.Path
	case r.At == 0:
		return Path(ParentPath(r.Path)), r.Path[slash+1:]
	}
	return In(r.At, r.Path[:slash]), r.Path[slash+1:]
}

// pathOf is the path of the node that r named, made only if r does not have it.
func (r Ref) pathOf(n *Node) string {
	if r.At == 0 {
		return r.Path
	}
	return n.Path()
}

// ParentPath is an absolute path without its last element.
func ParentPath(path string) string {
	return path[:max(strings.LastIndexByte(path, '/'), 1)]
}

// JoinPath adds a name to an absolute path.
func JoinPath(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// CheckName says whether a node may have that name.
func CheckName(name string) error {
	forbidden := func(r rune) bool { return r == '/' || unicode.IsControl(r) }
	switch {
	case len(name) > MaxName:
		return ErrNameTooLong
	case name == "" || name == "." || name == "..",
		!utf8.ValidString(name), strings.ContainsFunc(name, forbidden):
		return ErrBadName
	}
	return nil
}
