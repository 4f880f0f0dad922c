// Package suffix parses the special endings of names: NAME@ephemeral@sequential.
package suffix

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"znodefs/znode"
)

// ErrNonsense is returned for a special word with a bad value, or in bad company.
var ErrNonsense = errors.New("bad suffix")

// A View is a suffix that shows something about a node, in place of the node.
type View string

// The views.
const (
	Stat   View = "stat"
	Watch  View = "watch"
	Events View = "events"
	Gone   View = "gone"
	Last   View = "last"
)

// An Owner says whom an ephemeral node lives for: one of these, or a pid.
type Owner int32

// The owners that are not a pid.
const (
	Nobody Owner = 0
	Caller Owner = -1
	Mount  Owner = -2
)

// A Name is a name with its suffixes taken apart.
type Name struct {
	// Base is empty for DIR/@stat and the like, which mean DIR itself.
	Base       string
	Ephemeral  Owner
	Sequential bool
	TTL        znode.Lifetime
	Version    znode.Condition
	View       View
}

// Plain reports whether the name has no suffix.
func (n Name) Plain() bool { return n == Name{Base: n.Base} }

// Parse takes special words off the end of name, up to the first other one.
func Parse(name string) (Name, error) {
	n := Name{Base: name}
	for at := strings.LastIndexByte(name, '@'); at >= 0; at = strings.LastIndexByte(n.Base, '@') {
		word := n.Base[at+1:]
		special, err := n.add(word)
		if err != nil {
			return n, fmt.Errorf("%w: %q: %w", ErrNonsense, "@"+word, err)
		}
		if !special {
			break
		}
		n.Base = n.Base[:at]
	}
	if err := n.check(); err != nil {
		return n, fmt.Errorf("%w: %w", ErrNonsense, err)
	}
	return n, nil
}

func (n *Name) add(word string) (special bool, err error) {
	key, value, hasValue := strings.Cut(word, "=")
	switch {
	case word == "sequential":
		return true, setOnce(&n.Sequential, true)
	case word == "ephemeral":
		return true, setOnce(&n.Ephemeral, Caller)
	case word == "ephemeral=mount":
		return true, setOnce(&n.Ephemeral, Mount)
	case key == "ephemeral":
		pid, err := strconv.ParseUint(value, 10, 31)
		if err != nil || pid == 0 {
			return true, errors.New("the owner is a pid, or mount")
		}
		return true, setOnce(&n.Ephemeral, Owner(pid))
	case key == "ttl" && hasValue:
		duration, err := time.ParseDuration(value)
		if err != nil {
			return true, errors.New("a TTL is a duration, such as 30s or 2h")
		}
		ttl, err := znode.TTL(duration.Milliseconds())
		if err != nil {
			return true, err
		}
		return true, setOnce(&n.TTL, ttl)
	case key == "version" && hasValue:
		version, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return true, errors.New("a version is a number from 0")
		}
		return true, setOnce(&n.Version, znode.IfVersion(int32(version)))
	}
	switch view := View(word); view {
	case Stat, Watch, Events, Gone, Last:
		return true, setOnce(&n.View, view)
	}
	return false, nil
}

func setOnce[T comparable](field *T, value T) error {
	var unset T
	if *field != unset {
		return errors.New("the name has a suffix of that kind already")
	}
	*field = value
	return nil
}

func (n Name) check() error {
	makes := n.Sequential || n.TTL != 0
	switch {
	case n.Ephemeral != Nobody && n.TTL != 0:
		return errors.New("a node cannot be both @ephemeral and @ttl")
	case makes && (n.View != "" || n.Version != 0):
		return errors.New("@sequential and @ttl make a node, so they take no view or @version")
	case n.View == Last && n != Name{View: Last}:
		return errors.New("@last stands alone, as DIR/@last")
	case n.Base == "" && !n.Sequential && n != Name{View: n.View}:
		return errors.New("the name before the suffix is missing")
	}
	return nil
}
