package suffix

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"znodefs/znode"
)

func ttl(millis int64) znode.Lifetime {
	lifetime, _ := znode.TTL(millis)
	return lifetime
}

var meanings = map[string]Name{
	"a@ephemeral":            {Base: "a", Ephemeral: Caller},
	"a@ephemeral=mount":      {Base: "a", Ephemeral: Mount},
	"a@ephemeral=42":         {Base: "a", Ephemeral: 42},
	"a@ephemeral@sequential": {Base: "a", Ephemeral: Caller, Sequential: true},
	"a@sequential@ephemeral": {Base: "a", Ephemeral: Caller, Sequential: true},
	"@sequential@ttl=1m30s":  {Sequential: true, TTL: ttl(90_000)},
	"a@version=0":            {Base: "a", Version: znode.IfVersion(0)},
	"a@version=2147483647":   {Base: "a", Version: znode.IfVersion(2147483647)},
	"a@version=3@watch":      {Base: "a", Version: znode.IfVersion(3), View: Watch},
	"a@ephemeral@gone":       {Base: "a", Ephemeral: Caller, View: Gone},
	"user@host@stat":         {Base: "user@host", View: Stat},
	"a@stat@b@events":        {Base: "a@stat@b", View: Events},
	"@events":                {View: Events},
	"@last":                  {View: Last},
}

var ordinary = []string{"a", "@", "a@", "user@host", "logo@2x.png", "a@ttl", "a@version", "a@stat=1", "a@Stat", "a@stat@b", "a@ephemerals", "stat"}

var nonsense = map[string]string{
	"a@ttl=soon": "duration", "a@ttl=30": "duration", "a@ttl=": "duration", "a@ttl=0s": "TTL", "a@ttl=-1s": "TTL", "a@ttl=999us": "TTL",
	"a@version=": "number", "a@version=-1": "number", "a@version=+1": "number", "a@version=2147483648": "number",
	"a@ephemeral=": "pid", "a@ephemeral=0": "pid", "a@ephemeral=-2": "pid", "a@ephemeral=4294967295": "pid",
	"a@stat@watch": "already", "a@version=0@version=0": "already", "a@ephemeral@ephemeral=mount": "already",
	"a@ephemeral@ttl=1s": "both", "a@sequential@stat": "no view", "a@ttl=1s@version=1": "no view",
	"a@last": "alone", "@ephemeral@last": "alone", "@ephemeral": "missing", "@version=1@stat": "missing",
}

func TestSpecialWords(t *testing.T) {
	for name, want := range meanings {
		if got, err := Parse(name); got != want || err != nil || got.Plain() {
			t.Errorf("%q is %+v (%v), want %+v", name, got, err, want)
		}
	}
}

func TestOtherWordsAreOrdinary(t *testing.T) {
	for _, name := range ordinary {
		if got, err := Parse(name); got.Base != name || err != nil || !got.Plain() {
			t.Errorf("%q is %+v (%v)", name, got, err)
		}
	}
}

func TestNonsenseNamesItsCause(t *testing.T) {
	for name, cause := range nonsense {
		if _, err := Parse(name); !errors.Is(err, ErrNonsense) || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q gives %v, want %q", name, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for name := range meanings {
		f.Add(name)
	}
	for name := range nonsense {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		parsed, err := Parse(name)
		if err != nil {
			if !errors.Is(err, ErrNonsense) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("%q gives the error %q", name, err)
			}
			return
		}
		suffixes, isPrefix := strings.CutPrefix(name, parsed.Base)
		if !isPrefix || parsed.Plain() != (suffixes == "") {
			t.Fatalf("%q is %+v", name, parsed)
		}
		if base, err := Parse(parsed.Base); err != nil || !base.Plain() {
			t.Fatalf("%q leaves a suffix on %q (%v)", name, parsed.Base, err)
		}
		words := strings.Split(suffixes, "@")
		slices.Reverse(words[1:])
		if reversed, err := Parse(parsed.Base + strings.Join(words, "@")); err != nil || reversed != parsed {
			t.Fatalf("%q is %+v, but in the other order %+v (%v)", name, parsed, reversed, err)
		}
	})
}
