package zkwire

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	z "znodefs/session/zkwire/zktest"
	"znodefs/znode"
)

func TestPipelinedReadSeesEarlierWritesAndNoLaterOnes(t *testing.T) {
	_, _, c := start(t)
	c.Do(z.Create("/n", "-1", z.Persistent))
	random, written := rand.New(rand.NewPCG(1, 2)), "-1"
	for range 5 {
		requests := make([]z.Request, 3*maxRequestsInFlight)
		for i := range requests {
			requests[i] = z.Get("/n")
			if choice := random.IntN(100); choice < 40 {
				requests[i] = z.Set("/n", strconv.Itoa(i))
			} else if choice == 40 && i < maxRequestsInFlight {
				requests[i] = z.Op(z.OpGetACL, "/n")
			}
		}
		c.Send(requests...)
		for _, r := range requests {
			before, reply := c.Zxid, c.Receive()
			z.Expect(t, "the error, and whether the zxid went back", []any{reply.Err, reply.Zxid < before}, []any{z.OK, false})
			switch r.Op {
			case z.OpSetData:
				written = r.Fields[1].(string)
			case z.OpGetData:
				z.Expect(t, "a read", reply.Text(), written)
			}
		}
	}
}

func TestEventComesAfterItsWatchIsConfirmedAndBeforeTheNewData(t *testing.T) {
	s, _, c := start(t)
	c.Do(z.Create("/n", "", z.Persistent), z.Create("/own", "", z.Persistent))
	stop, stopped := make(chan struct{}), make(chan error)
	defer func() { close(stop); z.Must(t, <-stopped) }()
	go func() {
		for {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
			}
			if _, err := s.peer.Do(t.Context(), znode.Atomically(&znode.SetData{Ref: znode.Path("/n")})); err != nil {
				stopped <- err
				return
			}
		}
	}()
	version := func(reply z.Reply) int32 { reply.Data(); return z.Read[z.Stat](reply.Body).Version }
	for range 300 {
		c.Send(z.Set("/own", ""), z.Op(z.OpGetData, "/n", true), z.Set("/own", ""))
		c.Receive()
		watched := version(c.Receive())
		z.Expect(t, "events before the watch's reply", c.Heard(), nil)
		for c.Receive(); version(c.Do(z.Get("/n"))) == watched; {
		}
		z.Expect(t, "events before the new data", c.Heard(), []string{"changed /n"})
	}
}

func TestWatchesOfEachKindShareAPath(t *testing.T) {
	_, _, c := start(t)
	c.Do(z.Create("/a", "", z.Persistent), z.Op(z.OpGetData, "/a", true), z.Op(z.OpAddWatch, "/a", 1))
	z.Expect(t, "addWatch's body", c.Do(z.Op(z.OpAddWatch, "/a", 0)).Bytes(), []byte{0, 0, 0, 0})
	c.Do(z.Op(z.OpCheckWatches, "/a", 2), z.Set("/a", ""), z.Create("/a/b", "", z.Persistent))
	z.Expect(t, "events", c.Heard(), []string{"changed /a", "created /a/b", "children /a"})
	c.Gets(z.NoWatcher, z.Op(z.OpCheckWatches, "/a", 2))
	c.Do(z.Op(z.OpRemoveWatches, "/a", 4), z.Create("/a/c", "", z.Persistent))
	z.Expect(t, "events of the recursive watch alone", c.Heard(), []string{"created /a/c"})
	c.Do(z.Op(z.OpRemoveWatches, "/a", 5), z.Set("/a", ""))
	z.Expect(t, "events without watches", c.Heard(), nil)
}

func TestClientThatReadsLateGetsEveryReply(t *testing.T) {
	s, address, c := start(t)
	large := strings.Repeat("x", 1e6)
	c.Do(z.Create("/n", "", z.Persistent))
	requests := []z.Request{z.Set("/n", large)}
	for range 2 * maxBacklog / len(large) {
		requests = append(requests, z.Get("/n"))
	}
	c.Send(append(requests, z.Set("/n", "last"))...)
	other := z.Connect(t, address)
	z.Eventually(t, "the first write", func() bool { return other.Do(z.Get("/n")).Text() == large })
	z.Expect(t, "reading has paused", s.Stats().Outstanding < len(requests)/2, true)
	c.Receive()
	for range requests[1:] {
		z.Expect(t, "the data is whole", c.Receive().Text() == large, true)
	}
	z.Expect(t, "the last write", c.Receive().Err, z.OK)
}

func TestWatcherThatNeverReadsIsDisconnected(t *testing.T) {
	s, address, stalled := start(t)
	writer, path := z.Connect(t, address), ""
	for range 15 {
		path += "/" + strings.Repeat("n", znode.MaxName)
		writer.Do(z.Create(path, "", z.Persistent))
	}
	stalled.Do(z.Op(z.OpAddWatch, "/", 1))
	sets := make([]z.Request, 250)
	for i := range sets {
		sets[i] = z.Set(path, "")
	}
	for sent := 0; s.Stats().Connections == 2; sent += len(sets) * len(path) {
		z.Expect(t, fmt.Sprint("within the limit at ", sent), sent < 2*maxBacklog, true)
		writer.Do(z.Multi(z.OpMulti, sets...))
	}
	z.Expect(t, "watches left", s.peer.Watches.Len(), 0)
	z.Expect(t, "the session", z.Resume(t, address, stalled.Session).ID, stalled.ID)
}

func TestMultiReadCannotOutgrowTheBacklog(t *testing.T) {
	_, _, c := start(t)
	c.Do(z.Create("/n", strings.Repeat("x", 1e6), z.Persistent))
	gets := make([]z.Request, 50_000)
	for i := range gets {
		gets[i] = z.Get("/n")
	}
	c.Send(z.Multi(z.OpMultiRead, gets...))
	z.Expect(t, "bytes", c.AwaitHangUp(), 0)
}

func TestManyWatchersAllHear(t *testing.T) {
	_, address, writer := start(t)
	watchers := make([]*z.Client, 5*maxInlineFlushes)
	for i := range watchers {
		watchers[i] = z.Connect(t, address)
		watchers[i].Gets(z.NoNode, z.Op(z.OpExists, "/n", true))
	}
	zxid := writer.Do(z.Create("/n", "", z.Persistent)).Zxid
	for _, w := range watchers {
		event, err := w.ReadFrame() // without asking anything
		z.Must(t, err)
		z.Expect(t, "the event", event.Bytes(), z.Encode(-1, zxid, 0, 1, 3, "/n"))
	}
}
