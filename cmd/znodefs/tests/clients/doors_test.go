package clients

import (
	"os"
	"slices"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
	z "znodefs/session/zkwire/zktest"
)

// twoDoors has $M0 on one peer and an anonymous client on another.
func twoDoors(t *testing.T) (*peertest.Cluster, *z.Client) {
	c := start(t, peertest.Options{Peers: 2, Mount: true})
	return c, z.Connect(t, c.Peers[1].ZKAddr)
}

func TestChangesCrossBothWays(t *testing.T) {
	peertest.Need(t, "inotifywait")
	c, wire := twoDoors(t)
	wire.Do(z.Create("/services", "", z.Persistent), z.Create("/conf", "port=1", z.Persistent), z.Op(z.OpGetData, "/conf", true))
	inotify := c.Script(`exec inotifywait -m -e create,delete,close_write --format '%e %f' $M0/services`)
	inotify.AwaitOutput("Watches established")

	wire.Do(z.Create("/services/web", "10.0.0.1", z.Ephemeral))
	z.Expect(t, "the service", c.Sh(`ls $M0/services; cat $M0/services/web`), "web\n10.0.0.1")
	inotify.AwaitOutput("CREATE web")

	c.Sh(`echo port=2 > $M0/conf`)
	z.Expect(t, "events", wire.Events(), []string{"changed /conf"})
	z.Expect(t, "data", wire.Do(z.Get("/conf")).Text(), "port=2\n")

	saved := c.Script(`exec inotifywait -e close_write $M0/conf`)
	saved.AwaitOutput("Watches established")
	wire.Do(z.Set("/conf", "port=3"), z.Op(z.OpClose))
	saved.Output()
	inotify.AwaitOutput("DELETE web")
	z.Expect(t, "after the session", c.Sh(`ls $M0/services; cat $M0/conf`), "port=3")
}

func TestEveryByteCrosses(t *testing.T) {
	c, wire := twoDoors(t)
	p, all := c.Peers[0], make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	z.Must(t, os.WriteFile(p.Path("mount"), all, 0o644))
	wire.Do(z.Create("/wire", string(all), z.Persistent), z.Op(z.OpCreate, "/null", []byte(nil), z.Open, z.Ephemeral))
	z.Expect(t, "on the wire", wire.Do(z.Get("/mount")).Data(), all)
	z.Expect(t, "on the mount", c.Sh(`cmp $M0/mount $M0/wire; wc -c < $M0/null`), "0")
}

func TestMountAnswersBesideAStalledClient(t *testing.T) {
	c, stalled := twoDoors(t)
	stalled.Do(z.Create("/large", strings.Repeat("x", 1e6), z.Persistent), z.Op(z.OpAddWatch, "/", 1))
	stalled.Send(slices.Repeat([]z.Request{z.Get("/large")}, 100)...)
	z.Expect(t, "cat", c.Sh(`for i in $(seq 20); do echo $i > $M1/f; done; cat $M1/f`), "20")
}

func TestAnonymousClientLearnsNothingOfPrivateFiles(t *testing.T) {
	c, wire := twoDoors(t)
	c.Sh(`cd $M0; umask 0; mkdir -p top/dir/sub; echo a > top/file; echo a > top/dir/open; echo a > top/dir/sub/deep`)
	present, missing := []string{"/top/file", "/top/dir/open", "/top/dir/sub", "/top/dir/sub/deep"}, []string{"/top/dir/new", "/top/dir/sub/new"}
	hidden := slices.Concat(present, missing, []string{"/top/dir"})

	// Watches from the time when all was open must fall silent too.
	wire.Do(z.Op(z.OpSync, "/"), z.Create("/top/dir/mine", "", z.Ephemeral), z.Op(z.OpAddWatch, "/top", 1))
	for _, path := range hidden {
		wire.Call(z.Op(z.OpExists, path, true))
		wire.Call(z.Op(z.OpGetChildren, path, true))
	}
	c.Sh(`chmod 600 $M0/top/file; chmod 700 $M0/top/dir`)
	late := z.Connect(t, c.Peers[0].ZKAddr)
	late.Do(z.Op(z.OpSetWatches2, int64(0), hidden, hidden, hidden, hidden, hidden))
	wire.Events()

	for _, path := range hidden {
		for _, r := range []z.Request{
			z.Op(z.OpExists, path, true), z.Op(z.OpGetData, path, true), z.Op(z.OpGetChildren, path, true), z.Op(z.OpGetChildren2, path, true),
			z.Op(z.OpGetACL, path), z.Op(z.OpGetAllChildrenNumber, path), z.Set(path, ""), z.Op(z.OpSetACL, path, z.Open, -1),
			z.Create(path+"/child", "", z.Persistent), z.Op(z.OpDelete, path+"/open", 5),
		} {
			wire.Gets(z.NoAuth, r)
		}
		refusal := z.Encode(-1, false, z.NoAuth, z.NoAuth, -1, true, -1)
		z.Expect(t, "a check of "+path, wire.Do(z.Multi(z.OpMulti, z.Op(z.OpCheck, path, 5))).Bytes(), refusal)
		z.Expect(t, "a multiRead of "+path, wire.Do(z.Multi(z.OpMultiRead, z.Get(path))).Bytes(), refusal)
	}
	z.Expect(t, "nodes below /top", wire.Do(z.Op(z.OpGetAllChildrenNumber, "/top")).Int(), 2)
	z.Expect(t, "ephemerals", wire.Do(z.Op(z.OpGetEphemerals, "/")).Texts(), nil)

	c.Sh(`cd $M0/top; echo b > file; echo b > dir/open; echo b > dir/new; mv dir/sub dir/moved; rm -r dir/moved file; echo b > public`)
	z.Expect(t, "events of earlier watches", wire.Events(), []string{"created /top/public"})
	z.Expect(t, "events of later watches", late.Events(), nil)
	for _, path := range []string{"/top/dir/open", "/top/dir/never"} {
		wire.Gets(z.NoAuth, z.Op(z.OpCheckWatches, path, 3))
		wire.Gets(z.NoAuth, z.Op(z.OpRemoveWatches, path, 3))
	}
}

func TestClosedDirectoryIsNotListedWhateverItsACL(t *testing.T) {
	c, wire := twoDoors(t)
	wire.Do(z.Op(z.OpCreate, "/dir", "", []z.Grant{{Perms: 31, Scheme: "ip", ID: "127.0.0.0/8"}}, z.Persistent), z.Op(z.OpAddWatch, "/dir", 0))
	c.Sh(`chmod 700 $M0/dir; touch $M0/dir/name`)
	z.Expect(t, "events", wire.Events(), nil)
	wire.Gets(z.NoAuth, z.Op(z.OpGetChildren, "/dir", false))
	wire.Gets(z.NoAuth, z.Op(z.OpGetAllChildrenNumber, "/dir"))
	c.Sh(`chmod 711 $M0/dir; touch $M0/dir/other`)
	z.Expect(t, "events once it is open", wire.Events(), []string{"children /dir"})
	z.Expect(t, "names", wire.Do(z.Op(z.OpGetChildren, "/dir", false)).Texts(), []string{"name", "other"})
}

func TestRecursiveWatchGivesAwayNoUnlistedName(t *testing.T) {
	c, wire := twoDoors(t)
	c.Sh(`mkdir -m 711 $M0/drop; mkdir $M0/drop/known`)
	wire.Do(z.Op(z.OpSync, "/"), z.Op(z.OpAddWatch, "/", 1), z.Op(z.OpAddWatch, "/drop/known", 1))
	c.Sh(`cd $M0; mkdir drop/unguessable; echo > drop/unguessable/below; echo > drop/known/below`)
	z.Expect(t, "events", wire.Events(), []string{"created /drop/known/below"})
	z.Expect(t, "nodes, with the built-in ones", wire.Do(z.Op(z.OpGetAllChildrenNumber, "/")).Int(), 4)
}

func TestRenameIsNoWayRoundAnACL(t *testing.T) {
	peertest.NeedRoot(t)
	peertest.Need(t, "setpriv")
	c := peertest.Start(t, peertest.Options{Mount: true, ZK: true, Flags: []string{"--allow-other"}})
	wire, guarded := z.Connect(t, c.Peers[0].ZKAddr), []z.Grant{{Perms: 31, Scheme: "auth"}, {Perms: 1, Scheme: "world", ID: "anyone"}}
	wire.Do(z.Login("app:secret"), z.Create("/open", "", z.Persistent), z.Create("/open/conf", "x", z.Persistent), z.Create("/top", "", z.Persistent),
		z.Op(z.OpCreate, "/top/app", "", guarded, z.Persistent), z.Op(z.OpCreate, "/top/app/conf", "x", guarded, z.Persistent))
	z.Expect(t, "renames", c.Sh(`cd $M0; for name in open top top/app; do
		setpriv --reuid=1001 --regid=1001 --clear-groups mv $name $name.old 2>/dev/null && echo moved || echo refused; done`), "moved\nrefused\nrefused")
	wire.Do(z.Get("/top/app/conf"))
}
