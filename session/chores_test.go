package session

import (
	"testing"
	"time"

	"znodefs/znode"
)

func TestSilentPeerLosesItsSessionsButNotEarly(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	const timeout = 3 * time.Second
	peers[1].hold("/survivor", timeout, nil)
	hosted := peers[2].Hosted(peers[2].hold("/held", timeout, nil))
	promised := time.Now().Add(hosted.SafeFor())
	peers[2].stop()

	eventually(t, "the expiry", func() bool { return !peers[0].has("/held") })
	expect(t, "it outlived its safe time", time.Now().After(promised), true)
	expect(t, "the safe time left", hosted.SafeFor(), 0)
	expect(t, "a live peer's node is there", peers[0].has("/survivor"), true)
}

func TestSessionSurvivesAnElectionAndARestart(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	id := peers[0].hold("/held", patience, nil)
	peers[0].stop()
	peers[1].do(create("/elected"))
	expect(t, "the node is there", peers[0].start().has("/held"), true)
	receive(t, peers[0].Ready())
	expect(t, "it is safe again", peers[0].Hosted(id).SafeFor() > 0, true)
}

func TestClientSessionLastsWhileItIsTouched(t *testing.T) {
	t.Parallel()
	p := newPeer(t).start()
	p.hold("/mount", time.Second, nil)
	touched := p.Hosted(p.hold("/touched", 2*time.Second, []byte("password")))
	opened := time.Now()
	id := p.hold("/idle", 3*time.Second, []byte("password"))
	eventually(t, "the expiry", func() bool { touched.Touch(); return !p.has("/idle") })
	expect(t, "it had its timeout", time.Since(opened) >= 3*time.Second, true)
	expect(t, "it is hosted", p.Hosted(id), nil)
	expect(t, "the others are there", p.has("/touched") && p.has("/mount"), true)
}

func TestResumedSessionMoves(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	id := peers[1].hold("/held", patience, []byte("password"))
	peers[2].do(&znode.ResumeSession{ID: id, Password: []byte("password"), Timeout: patience})
	_, err := peers[1].Do(t.Context(), znode.Txn{Session: id, Ops: []znode.Op{remove("/held")}})
	expect[error](t, "a write from its old peer", err, znode.ErrSessionMoved)
	expect(t, "only the new peer hosts it", peers[1].Hosted(id) == nil && peers[2].Hosted(id) != nil, true)
}

func TestContainersAndTTLNodesAreReaped(t *testing.T) {
	t.Parallel()
	p := newPeer(t).start()
	short, _ := znode.TTL(300)
	long, _ := znode.TTL(znode.MaxTTLMillis)
	made := time.Now()
	p.do(createWith("/short", short), createWith("/long", long), createWith("/parent", short), create("/parent/child"),
		createWith("/unused", znode.Container), createWith("/used", znode.Container), create("/used/child"))
	eventually(t, "the TTL", func() bool { return !p.has("/short") })
	expect(t, "it had its time", time.Since(made) >= 299*time.Millisecond, true)
	expect(t, "the parents are there", p.has("/parent") && p.has("/used"), true)

	p.do(remove("/parent/child"), remove("/used/child"))
	eventually(t, "the emptied parents", func() bool { return !p.has("/parent") && !p.has("/used") })
	expect(t, "the others are there", p.has("/long") && p.has("/unused"), true)
}
