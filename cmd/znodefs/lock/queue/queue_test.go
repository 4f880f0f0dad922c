package queue

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The same cases run each time. -rapid.seed=0 draws new ones.
func init() { _ = flag.Set("rapid.seed", "1") }

// curatorKey is what Curator's locks sort a name by.
func curatorKey(name string, markers ...string) string {
	for _, marker := range markers {
		if i := strings.LastIndex(name, marker); i >= 0 {
			name = name[i+len(marker):]
		}
	}
	return name
}

func TestCuratorAgreesOnTheOrder(t *testing.T) {
	for _, markers := range [][]string{{"lock-"}, {readMarker, writeMarker}} {
		rapid.Check(t, func(t *rapid.T) {
			var ours, theirs, all []string
			for number := range rapid.IntRange(1, 12).Draw(t, "arrivals") {
				if rapid.Bool().Draw(t, "curator") {
					name := fmt.Sprintf("_c_x-%s%010d", rapid.SampledFrom(markers).Draw(t, "marker"), number)
					theirs, all = append(theirs, name), append(all, name)
					continue
				}
				seen := Parse(all[:rapid.IntRange(0, len(all)).Draw(t, "seen")])
				ticket := seen.NewTicket(rapid.Bool().Draw(t, "shared"))
				name := fmt.Sprintf("%s%010d", ticket.Prefix, number)
				if !ticket.Overtakes(Parse(append(slices.Clone(all), name)), len(all)) {
					ours, all = append(ours, name), append(all, name)
				}
			}
			for _, a := range ours {
				for _, b := range theirs {
					if earlier := slices.Index(all, a) < slices.Index(all, b); earlier != (curatorKey(a, markers...) < curatorKey(b, markers...)) {
						t.Fatalf("Curator puts %s and %s in the wrong order", a, b)
					}
				}
			}
		})
	}
}

func TestBlockers(t *testing.T) {
	q := Parse([]string{"b-lock-0000000004", "notes", "z-__READ__0000000001", "y-__READ__0000000001-lock-0000000002", "__READ__0000000005", "__READ__0000000007", "x-__WRIT__0000000009"})
	var blockers []int64
	for i := range q {
		blocker, _ := q.Blocker(i)
		blockers = append(blockers, blocker.Number)
	}
	if want := []int64{0, 0, 2, 4, 4, 7}; !slices.Equal(blockers, want) {
		t.Fatalf("blockers are %v, want %v", blockers, want)
	}
}

func FuzzHoldersAreThoseWithoutABlocker(f *testing.F) {
	f.Add("a-lock-0000000002/b-__READ__0000000001/__READ__0000000000-lock-0000000000/lock-1")
	f.Fuzz(func(t *testing.T, names string) {
		q := Parse(strings.Split(names, "/"))
		for i := range q {
			if _, blocked := q.Blocker(i); blocked != (i >= q.Holders()) {
				t.Fatalf("place %d of %v: blocked is %v with %d holders", i, q, blocked, q.Holders())
			}
		}
	})
}
