package xattr

import (
	"errors"
	"strings"
	"testing"

	"znodefs/znode"
)

func TestStatFields(t *testing.T) {
	stat := znode.Stat{
		Czxid: 1<<32 | 1, Mzxid: 2, Pzxid: 3, Ctime: 4, Mtime: 5, Version: 6, Cversion: -1, Aversion: 8,
		EphemeralOwner: 1 << 62, DataLength: 10, NumChildren: 11,
	}
	const want = "czxid=4294967297\nmzxid=2\npzxid=3\nctime=4\nmtime=5\nversion=6\ncversion=-1\naversion=8\n" +
		"ephemeralOwner=4611686018427387904\ndataLength=10\nnumChildren=11\n"
	if got := string(StatLines(stat)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	names := ""
	for line := range strings.FieldsSeq(want) {
		name, value, _ := strings.Cut(line, "=")
		names += "user.zk." + name + "\x00"
		if got, err := Stat(stat, "user.zk."+name); string(got) != value {
			t.Errorf("%s is %q, %v; want %s", name, got, err, value)
		}
	}
	if got := string(Names()); got != names+"user.zk.acl\x00" {
		t.Errorf("the names are %q", got)
	}
	for _, name := range []string{"version", "user.zk.", "user.zk.Version", "user.version"} {
		if _, err := Stat(stat, name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

var acceptedACLs = map[string]string{
	"world:anyone:awrdc": "world:anyone:cdrwa",
	"world:anyone:":      "world:anyone:",
	"\ufeffworld:anyone:r , ip:10.0.0.0/8:rw\r\n": "world:anyone:r,ip:10.0.0.0/8:rw",
	"ip:::1:r\nip:::1:r\x00":                      "ip:::1:r",
	"digest:a%2Cb%25 é:aGFzaA+/=:a":               "digest:a%2Cb%25 é:aGFzaA+/=:a",
}

func TestParseACLTakesWhatPeopleType(t *testing.T) {
	for text, want := range acceptedACLs {
		acl, err := ParseACL([]byte(text))
		if got := string(FormatACL(acl, true)); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestParseACLNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                    "invalid ACL",
		"world:anyone":           "scheme:id:permissions",
		"world:anyone:r,ip:x:r":  "entry 2",
		"world:anyone:rx":        "'x' is not one of cdrwa",
		"sasl:me:r":              "not for world:anyone",
		"digest:100%:hash:r":     "%25",
		"digest:me:x:cdrwa":      "hidden",
		"digest:a%00world:h:cdr": "not for world:anyone",
	} {
		if _, err := ParseACL([]byte(text)); !errors.Is(err, znode.ErrInvalidACL) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestHashesAreHidden(t *testing.T) {
	acl, _ := ParseACL([]byte("digest:me:hash:rw,world:anyone:r"))
	if got := string(FormatACL(acl, false)); got != "digest:me:x:rw,world:anyone:r" {
		t.Errorf("got %q", got)
	}
}

func FuzzParseACL(f *testing.F) {
	for text := range acceptedACLs {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		acl, err := ParseACL(text)
		if err != nil {
			if !errors.Is(err, znode.ErrInvalidACL) {
				t.Fatalf("got %v, want an invalid ACL", err)
			}
			return
		}
		if again, err := ParseACL(FormatACL(acl, true)); again != acl {
			t.Fatalf("%q came back as %q, %v", acl, again, err)
		}
	})
}
