package znode

import (
	"cmp"
	"net"
	"slices"
)

func (n modelNode) allows(client *Client, perms Perm) bool {
	matches := func(g Grant) bool {
		_, network, _ := net.ParseCIDR(g.ID)
		return g.Scheme == "world" || slices.ContainsFunc(client.Identities, func(held Identity) bool {
			return held == g.Identity || network != nil && network.Contains(net.ParseIP(held.ID))
		})
	}
	return slices.ContainsFunc(n.grants, func(g Grant) bool { return g.Perms&perms != 0 && matches(g) })
}

// otherBits are the r and w that the ACL lets everybody have.
func (n modelNode) otherBits() (bits Mode) {
	may := func(perm Perm) bool { return n.allows(&Client{}, perm) }
	if may(PermRead) {
		bits |= 4
	}
	if n.isDir() && may(PermCreate) && may(PermDelete) || !n.isDir() && may(PermWrite) {
		bits |= 2
	}
	return bits
}

func (n modelNode) shownOwner() Ownership {
	if !n.modeSet {
		n.owner.Mode = 0o600 | n.otherBits()*0o11
		if n.isDir() {
			n.owner.Mode |= 0o111
		}
	}
	return n.owner
}

func (n *modelNode) chmod(mode Mode) {
	var world Perm
	if mode&4 != 0 {
		world = PermRead
	}
	if mode&2 != 0 {
		world |= map[Kind]Perm{File: PermWrite, Directory: PermWrite | PermCreate | PermDelete}[n.kind]
	}
	n.owner.Mode, n.modeSet = mode, true
	n.grants = slices.DeleteFunc(slices.Clone(n.grants), func(g Grant) bool { return g.Scheme == "world" })
	if world != 0 || len(n.grants) == 0 {
		n.grants = slices.Insert(n.grants, 0, Grant{Anyone, world})
	}
}

func (n *modelNode) followACL() {
	if n.modeSet && n.kind != Symlink {
		n.owner.Mode = n.owner.Mode&^6 | n.otherBits()
	}
}

// becomeDirectory lets those search who could read.
func (n *modelNode) becomeDirectory() {
	wasDir := n.isDir()
	if n.kind = Directory; !wasDir && n.modeSet {
		n.owner.Mode = n.owner.Mode&0o666 | (n.owner.Mode&0o444)/4
		n.followACL()
	}
}

func (m *model) setACL(op *SetACL) (Outcome, error) {
	p, err := m.reach(op.Ref, PermAdmin)
	if err := cmp.Or(err, wantVersion(op.If, m.nodes[p].stat.Aversion)); err != nil {
		return Outcome{}, err
	}
	m.emit(AttrChanged, p)
	return m.change(p, func(n *modelNode) {
		n.grants = slices.Collect(op.ACL.Grants())
		n.followACL()
		n.stat.Aversion++
	}), nil
}

func (m *model) setAttr(op *SetAttr) (Outcome, error) {
	p, err := m.reach(op.Ref, PermAdmin)
	if err != nil {
		return Outcome{}, err
	}
	m.emit(AttrChanged, p)
	return m.change(p, func(n *modelNode) {
		if op.Set&AttrUID != 0 {
			n.owner.UID = op.UID
		}
		if op.Set&AttrGID != 0 {
			n.owner.GID = op.GID
		}
		if op.Set&AttrMode != 0 {
			n.kind = cmp.Or(n.kind, Directory)
			n.chmod(op.Mode)
		}
		if op.Set&(AttrUID|AttrGID|AttrMode) != 0 {
			n.stat.Aversion++
		}
	}), nil
}
