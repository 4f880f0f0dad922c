package xattr

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"znodefs/znode"
)

type permLetter struct {
	letter rune
	perm   znode.Perm
}

var permLetters = []permLetter{
	{'c', znode.PermCreate}, {'d', znode.PermDelete}, {'r', znode.PermRead}, {'w', znode.PermWrite}, {'a', znode.PermAdmin},
}

// FormatACL writes an ACL as scheme:id:cdrwa,… Digest hashes show as x unless
// withHashes is set.
func FormatACL(acl znode.ACL, withHashes bool) []byte {
	var entries []string
	for grant := range acl.Grants() {
		if !withHashes {
			grant = grant.Masked()
		}
		entry := grant.Scheme + ":" + escapeID(grant.ID) + ":"
		for _, p := range permLetters {
			if grant.Perms&p.perm != 0 {
				entry += string(p.letter)
			}
		}
		entries = append(entries, entry)
	}
	return []byte(strings.Join(entries, ","))
}

// escapeID keeps a digest's user name from reading as further entries.
func escapeID(id string) string {
	var escaped strings.Builder
	for _, b := range []byte(id) {
		if b == ',' || b == '%' || b < ' ' || b == 0x7f {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// ParseACL reads what FormatACL writes. Line ends separate entries as commas
// do, and space around an entry is ignored.
func ParseACL(text []byte) (znode.ACL, error) {
	var grants []znode.Grant
	separator := func(r rune) bool { return r == ',' || r == '\n' || r == '\r' || r == 0 }
	for entry := range strings.FieldsFuncSeq(string(text), separator) {
		entry = strings.TrimFunc(entry, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if entry == "" {
			continue
		}
		grant, err := parseGrant(entry)
		if err != nil {
			return "", fmt.Errorf("%w: entry %d: %w", znode.ErrInvalidACL, len(grants)+1, err)
		}
		grants = append(grants, grant)
	}
	return znode.MakeACL(grants...)
}

func parseGrant(entry string) (grant znode.Grant, err error) {
	first, last := strings.IndexByte(entry, ':'), strings.LastIndexByte(entry, ':')
	if first == last {
		return grant, errors.New("it is not scheme:id:permissions")
	}
	grant.Scheme = entry[:first]
	if grant.ID, err = url.PathUnescape(entry[first+1 : last]); err != nil {
		return grant, errors.New("a % in an id is written %25")
	}
	for _, letter := range entry[last+1:] {
		i := slices.IndexFunc(permLetters, func(p permLetter) bool { return p.letter == letter })
		if i < 0 {
			return grant, fmt.Errorf("the permission %q is not one of cdrwa", letter)
		}
		grant.Perms |= permLetters[i].perm
	}
	if _, err := znode.MakeACL(grant); err != nil {
		return grant, errors.New("it is not for world:anyone, digest:USER:HASH or ip:ADDRESS[/BITS]")
	}
	if grant.Scheme == "digest" && grant == grant.Masked() {
		return grant, errors.New("its hash is hidden (x), so nobody could use it")
	}
	return grant, nil
}
