package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"znodefs/znode"
)

func TestWritesKeepTheirOrderThroughElections(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	writer := peers[2]
	writer.do(create("/log"))
	const rounds, each = 4, 500
	versions, want := make(chan int32, rounds*each), ""
	for round := range rounds {
		leader := peers[leaderOf(t, peers)]
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			if leader != writer {
				leader.stop()
			}
		}()
		for i := range each {
			line := fmt.Sprintln(round, i)
			want += line
			writer.Submit(Write{
				Txn:  znode.Atomically(&znode.SetData{Ref: znode.Path("/log"), Data: []byte(line), Append: true}),
				Done: func(r znode.Result) { versions <- r.Outcomes[0].Stat.Version },
			})
		}
		if <-stopped; leader != writer {
			leader.start()
		}
	}
	for version := range int32(rounds * each) {
		expect(t, "the next answer's version", receive(t, versions), version+1)
	}
	for _, p := range peers {
		got, _ := p.get("/log")
		expect(t, "the log is whole", got == want, true)
	}
}

func TestWithoutAQuorumNothingIsReadOrWritten(t *testing.T) {
	t.Parallel()
	peers := newCluster(t)
	alone := peers[2]
	eventually(t, "the connection", alone.Connected)
	peers[0].stop()
	peers[1].stop()
	eventually(t, "the disconnection", func() bool { return !alone.Connected() })

	read := make(chan error)
	go func() { read <- alone.Fresh(context.Background()) }()
	_, err := alone.Do(t.Context(), znode.Atomically(create("/refused")))
	expect(t, "the write", err, ErrNoQuorum)
	expect(t, "the read", <-read, ErrNoQuorum)

	impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = alone.Insist(impatient, znode.Atomically(create("/abandoned")))
	expect(t, "the abandoned write", errors.Is(err, context.DeadlineExceeded), true)

	peers[1].start()
	alone.do(create("/later"))
	expect(t, "the refused write applied", alone.has("/refused"), false)
	eventually(t, "the connection", alone.Connected)
}

func TestRestartKeepsEveryWrite(t *testing.T) {
	t.Parallel()
	p := newPeer(t)
	var last znode.Zxid
	for round := range 4 {
		p.start()
		for i := range 100 {
			zxid := p.do(create(fmt.Sprintf("/%d-%0200d", round, i))).Zxid
			expect(t, "the zxid rises", zxid > last, true)
			expect(t, "the epoch", zxid.Epoch(), int64(round+1))
			last = zxid
		}
		p.Read(func(tree *znode.Tree) { expect(t, "nodes", tree.Len(), 4+100*(round+1)) })
		p.stop()
	}
}

func TestOversizedWriteFailsAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	p := newCluster(t)[0]
	p.do(create("/big"))
	ops := slices.Repeat([]znode.Op{&znode.SetData{Ref: znode.Path("/big"), Data: make([]byte, znode.MaxData)}}, 9)
	if _, err := p.Do(context.Background(), znode.Atomically(ops...)); !errors.Is(err, znode.ErrDataTooLarge) {
		t.Errorf("got %v", err)
	}
	p.do(ops[:6]...)
}
