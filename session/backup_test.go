package session

import (
	"bytes"
	"testing"

	"znodefs/cluster"
	"znodefs/znode"
)

// expectRefounded starts a peer alone, and wants /kept but no session.
func (p *testPeer) expectRefounded(above znode.Zxid) {
	p.config.Cluster = cluster.Config{Logger: p.config.Cluster.Logger}
	for range 2 {
		data, _ := p.start().get("/kept")
		expect(p.t, "the data", data, "value")
		expect(p.t, "the ephemeral node is there", p.has("/held"), false)
		expect(p.t, "the epoch has risen", p.do(set("/kept", "value")).Zxid.Epoch() > above.Epoch(), true)
		p.stop()
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	peers[0].hold("/held", patience, nil)
	peers[0].do(create("/kept"), set("/kept", "value"))
	var backup bytes.Buffer
	expect(t, "backup", peers[1].Backup(t.Context(), &backup), nil)
	last := peers[0].do(set("/kept", "newer")).Zxid

	fresh := newPeer(t)
	restored, err := Restore(fresh.config.DataDir, bytes.NewReader(backup.Bytes()), false)
	expect(t, "restoring", err, nil)
	expect(t, "nodes", restored.Nodes, 5)
	fresh.expectRefounded(last)

	used := peers[0]
	_, err = Restore(used.config.DataDir, bytes.NewReader(backup.Bytes()), true)
	expect(t, "restoring under a running peer failed", err != nil, true)
	used.stop()
	_, err = Restore(used.config.DataDir, bytes.NewReader(backup.Bytes()), false)
	expect(t, "restoring over data", err, ErrHasData)
	_, err = Restore(used.config.DataDir, bytes.NewReader(backup.Bytes()[:backup.Len()-1]), true)
	expect(t, "restoring a cut backup failed", err != nil, true)
	data, _ := used.start().get("/kept")
	expect(t, "the data after refusals", data, "newer")

	used.stop()
	_, err = Restore(used.config.DataDir, &backup, true)
	expect(t, "overwriting", err, nil)
	used.expectRefounded(last)
}

func TestRecoverKeepsWhatOnlyTheLogHas(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	survivor := peers[1]
	survivor.hold("/held", patience, nil)
	expect(t, "checkpoint", survivor.Cluster().Checkpoint(t.Context()), nil)
	last := survivor.do(create("/kept"), set("/kept", "value")).Zxid
	for _, p := range peers {
		p.stop()
	}
	_, err := Recover(survivor.config.DataDir)
	expect(t, "recovering", err, nil)
	survivor.expectRefounded(last)

	_, err = Recover(t.TempDir())
	expect(t, "recovering nothing", err, ErrNoData)
}
