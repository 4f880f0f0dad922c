package clients

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

// The clients of each server. ZooKeeper 3.8 cannot keep a persistent watch and
// a one-shot one on the same path, so a client has only one of the sorts.
const (
	anonymous = iota
	loggedIn
	lastingWatcher
	numClients
)

// A subject is one of the two servers, with what it takes to compare replies.
type subject struct {
	t       *testing.T
	address string
	clients [numClients]*z.Client
	// firstZxid and sessions make zxids and session ids comparable.
	firstZxid int64
	sessions  map[int64]int
}

func newSubject(t *testing.T, address string) *subject {
	s := &subject{t: t, address: address, sessions: map[int64]int{0: 0}}
	for who := range numClients {
		s.connect(who)
	}
	s.firstZxid = s.clients[anonymous].Do(z.Create("/start", "", z.Persistent)).Zxid - 1
	return s
}

func (s *subject) connect(who int) {
	c := z.Connect(s.t, s.address)
	s.clients[who], s.sessions[c.ID] = c, len(s.sessions)
	if who != anonymous {
		c.Do(z.Login("amy:secret"))
	}
	c.Do(z.Get("/")) // to learn the zxid
}

// step makes a request, and describes its reply and the events that all clients get.
func (s *subject) step(who int, r z.Request) string {
	c := s.clients[who]
	if r.Op == z.OpSetWatches {
		r.Fields = slices.Concat([]any{c.Zxid - r.Fields[0].(int64)}, r.Fields[1:])
	}
	if r.Op == z.OpClose {
		defer s.connect(who)
	}
	reply := c.Call(r)
	text := fmt.Sprintf("error %d at zxid %d: ", reply.Err, s.zxid(reply.Zxid))
	if reply.Err == z.OK {
		text += s.describe(r.Op, reply.Body)
	}
	text += fmt.Sprintf(", then %q", reply.Bytes())
	for other, c := range s.clients {
		if other != who {
			c.Do(z.Get("/")) // whose reply follows the events
		}
		events := c.Heard()
		if r.Op == z.OpClose { // which deletes its nodes in no set order
			slices.Sort(events)
		}
		text += fmt.Sprintf("\n  client %d hears %q", other, events)
	}
	return text
}

// looksPastACL finds the requests in which ZooKeeper 3.8.0 tells of nodes that
// the client may not read.
func (s *subject) looksPastACL(who int, r z.Request) bool {
	var paths []string
	switch r.Op {
	case z.OpExists:
		paths = []string{r.Fields[0].(string)}
	case z.OpSetWatches:
		paths = slices.Concat(r.Fields[1].([]string), r.Fields[2].([]string), r.Fields[3].([]string))
	}
	return slices.ContainsFunc(paths, func(path string) bool { return s.clients[who].Call(z.Get(path)).Err == z.NoAuth })
}

func (s *subject) zxid(zxid int64) int64 { return max(zxid-s.firstZxid, 0) }

func (s *subject) stat(body z.Body) string {
	stat := z.Read[z.Stat](body)
	stat.Czxid, stat.Mzxid, stat.Pzxid = s.zxid(stat.Czxid), s.zxid(stat.Mzxid), s.zxid(stat.Pzxid)
	stat.Ctime, stat.Mtime = min(stat.Ctime, 1), min(stat.Mtime, 1)
	owner, known := s.sessions[stat.EphemeralOwner]
	z.Expect(s.t, "the owner is a session", known, true)
	stat.EphemeralOwner = int64(owner)
	return fmt.Sprintf(" %+v", stat)
}

// describe reads those parts of a body that may differ. The rest must be equal bytes.
func (s *subject) describe(op int, body z.Body) string {
	sorted := func() string { return fmt.Sprintf("%q", slices.Sorted(slices.Values(body.Texts()))) }
	switch op {
	case z.OpCreate:
		return body.Text()
	case z.OpCreate2, z.OpCreateContainer, z.OpCreateTTL:
		return body.Text() + s.stat(body)
	case z.OpExists, z.OpSetData, z.OpSetACL:
		return s.stat(body)
	case z.OpGetData:
		return fmt.Sprintf("%#v", body.Data()) + s.stat(body)
	case z.OpGetACL:
		var acl []z.Grant
		for _, grant := range body.ACL() { // ZooKeeper keeps the repeats that "auth" expands to
			if !slices.Contains(acl, grant) {
				acl = append(acl, grant)
			}
		}
		return fmt.Sprint(acl) + s.stat(body)
	case z.OpGetChildren, z.OpGetEphemerals:
		return sorted()
	case z.OpGetChildren2:
		return sorted() + s.stat(body)
	case z.OpWhoAmI:
		var identities []string
		for range body.Int() {
			identities = append(identities, body.Text()+":"+body.Text())
		}
		return fmt.Sprint(slices.Sorted(slices.Values(identities)))
	case z.OpMulti, z.OpMultiRead:
		return s.describeEntries(body)
	case -1:
		return fmt.Sprint(body.Int())
	}
	return ""
}

func (s *subject) describeEntries(body z.Body) (text string) {
	for {
		op, done, err := body.Int(), z.Read[bool](body), body.Int()
		if text += fmt.Sprintf("[%d %d]", op, err); done {
			return text
		}
		text += s.describe(op, body)
	}
}

func TestRandomOperationsAgreeWithZooKeeper(t *testing.T) {
	c := start(t, peertest.Options{})
	theirs, ours := newSubject(t, startZooKeeper(t)), newSubject(t, c.Peers[0].ZKAddr)
	rounds := 30
	if os.Getenv("ZNODEFS_LONG") == "1" {
		rounds = 500
	}
	g, seen := generator{Rand: rand.New(rand.NewPCG(seed(t), 0))}, map[string]bool{}
	for round := range rounds {
		g.root = fmt.Sprint("/r", round)
		var history []string
		for i := range 250 {
			who, request := g.request()
			if i == 0 {
				who, request = anonymous, z.Create(g.root, "", z.Persistent)
			}
			if theirs.looksPastACL(who, request) {
				continue
			}
			want, got := theirs.step(who, request), ours.step(who, request)
			history = append(history, fmt.Sprintf("client %d: %#v", who, request))
			if got != want {
				t.Fatalf("after\n%s\nZooKeeper: %s\nznodefs:   %s", strings.Join(history, "\n"), want, got)
			}
			seen[strings.Fields(want)[1]] = true
			for _, kind := range []string{"created", "deleted", "changed", "children"} {
				seen[kind] = seen[kind] || strings.Contains(want, `"`+kind+" ")
			}
		}
	}
	for outcome := range strings.FieldsSeq("0 -8 -101 -102 -103 -108 -110 -111 -114 -121 created deleted changed children") {
		z.Expect(t, "the run reached "+outcome, seen[outcome], true)
	}
}
