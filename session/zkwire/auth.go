package zkwire

import (
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"

	"znodefs/znode"
)

func (c *conn) authenticate(d *decoder) code {
	_, scheme, credential := d.int32(), d.string(), d.string()
	switch {
	case d.broken || len(credential) > maxCredential:
		return codeAuthFailed
	case scheme == "ip":
		return codeOK // every connection has its address as an identity
	case scheme != "digest":
		return codeAuthFailed
	}
	user, _, _ := strings.Cut(credential, ":")
	hash := sha1.Sum([]byte(credential))
	identity := znode.Identity{Scheme: scheme, ID: user + ":" + base64.StdEncoding.EncodeToString(hash[:])}
	if slices.Contains(c.client.Identities, identity) {
		return codeOK
	}
	if len(c.client.Identities) > maxIdentities {
		return codeAuthFailed
	}
	c.client.Identities = append(c.client.Identities, identity)
	return codeOK
}

// logins are the identities that the client has proved: all but its address.
func (c *conn) logins() []znode.Identity { return c.client.Identities[1:] }

// decodeACL reads an ACL, in which the scheme "auth" stands for the logins.
func (c *conn) decodeACL(d *decoder) (_ znode.ACL, valid bool) {
	var few [4]znode.Grant
	grants, valid := few[:0], true
	for range d.count(12) {
		g := znode.Grant{Perms: znode.Perm(d.int32()), Identity: znode.Identity{Scheme: d.string(), ID: d.string()}}
		if g.Scheme != "auth" {
			grants = append(grants, g)
			continue
		}
		if valid = valid && len(c.logins()) > 0 && len(grants) < znode.MaxACL && c.aclBytes < maxACLBytes; valid {
			for _, login := range c.logins() {
				grants = append(grants, znode.Grant{Identity: login, Perms: g.Perms})
			}
		}
	}
	acl, err := znode.MakeACL(grants...)
	c.aclBytes += len(acl)
	return acl, valid && err == nil
}

func (c *conn) whoAmI(*znode.Tree, opcode, *decoder) code {
	c.out.count(len(c.client.Identities))
	for _, identity := range c.client.Identities {
		name := identity.ID
		if identity.Scheme == "digest" {
			name, _, _ = strings.Cut(name, ":")
		}
		c.out.string(identity.Scheme)
		c.out.string(name)
	}
	return codeOK
}
