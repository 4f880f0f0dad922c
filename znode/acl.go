package znode

import (
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Perm is a set of ZooKeeper's permissions.
type Perm int32

// The permissions, with ZooKeeper's numbers.
const (
	PermRead Perm = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// An Identity is who a client has proved to be, or whom a grant is for.
type Identity struct{ Scheme, ID string }

// Anyone matches every client.
var Anyone = Identity{"world", "anyone"}

// A Grant is one entry of an ACL.
type Grant struct {
	Identity
	Perms Perm
}

// An ACL is a list of grants, packed so that nodes can compare and share it.
// Each grant is three fields that end in a zero byte.
type ACL string

// OpenACL lets anyone do anything.
var OpenACL = worldACL(PermAll)

// MaxACL bounds the size of an ACL, in bytes.
const MaxACL = 16 << 10

func worldACL(perms Perm) ACL { return Grant{Anyone, perms}.pack() }

func (g Grant) pack() ACL {
	return ACL(g.Scheme + "\x00" + g.ID + "\x00" + strconv.Itoa(int(g.Perms)) + "\x00")
}

// MakeACL checks grants and drops repeated ones.
func MakeACL(grants ...Grant) (ACL, error) {
	if len(grants) == 1 && grants[0] == (Grant{Anyone, PermAll}) {
		return OpenACL, nil
	}
	var packed strings.Builder
	seen := map[Grant]bool{}
	for _, g := range grants {
		if !g.valid() || packed.Len() > MaxACL {
			return "", ErrInvalidACL
		}
		if !seen[g] {
			seen[g] = true
			packed.WriteString(string(g.pack()))
		}
	}
	if packed.Len() == 0 || packed.Len() > MaxACL {
		return "", ErrInvalidACL
	}
	return ACL(packed.String()), nil
}

// Grants yields the entries in order.
func (a ACL) Grants() iter.Seq[Grant] {
	return func(yield func(Grant) bool) {
		for rest := string(a); rest != ""; {
			var scheme, id, number string
			scheme, rest, _ = strings.Cut(rest, "\x00")
			id, rest, _ = strings.Cut(rest, "\x00")
			number, rest, _ = strings.Cut(rest, "\x00")
			perms, _ := strconv.Atoi(number)
			if !yield(Grant{Identity{scheme, id}, Perm(perms)}) {
				return
			}
		}
	}
}

// Masked hides a digest's hash, for those who may read an ACL but not set it.
func (g Grant) Masked() Grant {
	if g.Scheme == "digest" {
		user, _, _ := strings.Cut(g.ID, ":")
		g.ID = user + ":x"
	}
	return g
}

// world is what the ACL lets anyone do.
func (a ACL) world() (perms Perm) {
	for g := range a.Grants() {
		if g.Identity == Anyone {
			perms |= g.Perms
		}
	}
	return perms
}

// withWorld replaces what the ACL lets anyone do, and keeps the other grants.
func (a ACL) withWorld(perms Perm) ACL {
	var named ACL
	for g := range a.Grants() {
		if g.Identity != Anyone {
			named += g.pack()
		}
	}
	if perms == 0 && named != "" {
		return named
	}
	return worldACL(perms) + named
}

func (id Identity) valid() bool {
	switch id.Scheme {
	case "world":
		return id == Anyone
	case "digest":
		_, hash, _ := strings.Cut(id.ID, ":")
		return hash != "" && !strings.Contains(hash, ":") && !strings.Contains(id.ID, "\x00")
	case "ip":
		return id.network().IsValid()
	}
	return false
}

// network reads an ip identity: an address, with or without a prefix length.
func (id Identity) network() netip.Prefix {
	if addr, err := netip.ParseAddr(id.ID); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	network, _ := netip.ParsePrefix(id.ID)
	return network
}

func (id Identity) covers(held Identity) bool {
	if id.Scheme == "ip" && held.Scheme == "ip" {
		return id.network().Contains(held.network().Addr())
	}
	return id == held
}

// A Client is a caller on the wire, to whom ACLs apply. The nil Client is a
// mount, whose callers the kernel has checked against owner and mode.
type Client struct{ Identities []Identity }

// May reports whether the client can reach n and has one of perms on it.
func (c *Client) May(perms Perm, n *Node) bool {
	for dir := n.parent; c != nil && dir != nil; dir = dir.parent {
		if dir.Closed() {
			return false
		}
	}
	return c.may(perms, n.ACL())
}

// Unlisted reports whether a mode that a mount set hides the names in dir from the client.
func (c *Client) Unlisted(dir *Node) bool {
	return dir.Closed() || dir.HasOwnMode() && !c.may(PermRead, dir.ACL())
}

func (c *Client) may(perms Perm, acl ACL) bool {
	if c == nil || perms == 0 || acl == OpenACL {
		return true
	}
	for g := range acl.Grants() {
		if g.Perms&perms != 0 && (g.Identity == Anyone || slices.ContainsFunc(c.Identities, g.covers)) {
			return true
		}
	}
	return false
}
