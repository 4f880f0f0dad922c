package clients

import (
	"math/rand/v2"

	z "znodefs/session/zkwire/zktest"
)

// amy is the identity of "amy:secret".
const amy = "amy:Iq0onHjzb4KyxPAp8YWOIC8zzwY="

// A generator makes requests on a few paths below root, so that they collide.
type generator struct {
	*rand.Rand
	root string
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) rarely() bool { return g.IntN(12) == 0 }

func (g generator) validPath() string {
	return g.root + pick(g, "/a", "/a", "/a", "/b", "/b", "/a/a", "/a/é", "/b/a", "/a/a/a", "/a0000000001", "/a/a0000000000")
}

func (g generator) path() string {
	if !g.rarely() {
		return g.validPath()
	}
	return pick(g, "relative", "relative/a", "/"+g.root, g.validPath()+pick(g,
		"/", "//a", "/.", "/..", "/../a", "/...", "/\x00", "/\x01", "/\u0085", "/\ue000", "/\ufff0", "/😀", "/\xff", "/ "))
}

func (g generator) paths() []string {
	paths := make([]string, g.IntN(3))
	for i := range paths {
		paths[i] = g.validPath()
	}
	return paths
}

func (g generator) data() []byte { return pick(g, nil, []byte{}, []byte("one"), []byte{0, 255}) }
func (g generator) version() int { return pick(g, -1, -1, -1, -1, 0, 0, 1, 2, -2) }

func (g generator) acl() []z.Grant {
	if g.IntN(4) > 0 {
		return z.Open
	}
	acl := make([]z.Grant, g.IntN(4))
	for i := range acl {
		who := pick(g, [2]string{"world", "anyone"}, [2]string{"digest", amy}, [2]string{"auth", ""},
			[2]string{"ip", pick(g, "127.0.0.1", "127.0.0.0/8", "127.0.0.2/32")})
		if g.rarely() {
			who = pick(g, [2]string{"world", "me"}, [2]string{"digest", "amy"}, [2]string{"digest", "a:b:c"},
				[2]string{"ip", "127.0.0"}, [2]string{"ip", "127.0.0.1/33"}, [2]string{"unknown", "me"})
		}
		acl[i] = z.Grant{Perms: pick(g, 31, 31, g.IntN(32)), Scheme: who[0], ID: who[1]}
	}
	return acl
}

// write makes a request that a multi can hold.
func (g generator) write() z.Request {
	switch g.IntN(12) {
	case 0, 1, 2, 3:
		return z.Op(z.OpCreate, g.path(), g.data(), g.acl(), pick(g, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3))
	case 4, 5, 6:
		return z.Op(z.OpDelete, g.path(), g.version())
	case 7:
		// ZooKeeper sweeps less often, so these are never due.
		return pick(g, z.Op(z.OpCreateContainer, g.root+"/box", g.data(), g.acl(), z.Container),
			z.Op(z.OpCreateTTL, g.path(), g.data(), g.acl(), pick(g, 5, 6), int64(1e9)))
	}
	return z.Op(z.OpSetData, g.path(), g.data(), g.version())
}

func (g generator) multi(op int, entry func() z.Request) z.Request {
	entries := make([]z.Request, g.IntN(4))
	for i := range entries {
		entries[i] = entry()
	}
	return z.Multi(op, entries...)
}

func (g generator) oddity() z.Request {
	return pick(g,
		z.Op(z.OpClose), z.Op(z.OpWhoAmI), z.Op(z.OpSync, g.path()),
		z.Op(z.OpGetEphemerals, pick(g, "/", "", g.validPath())),
		z.Op(z.OpCreate, g.path(), g.data(), g.acl(), pick(g, 5, 7, -1)),
		z.Op(z.OpCreateTTL, g.path(), g.data(), g.acl(), pick(g, 0, 5), pick[int64](g, 0, 1<<40)),
		z.Op(z.OpDelete, pick(g, "/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"), -1),
		z.Create(pick(g, "/", "/zookeeper"), "", z.Persistent), z.Set("/zookeeper/config", ""),
	)
}

func (g generator) request() (who int, _ z.Request) {
	who, watch := pick(g, anonymous, loggedIn), pick(g, true, false)
	switch g.IntN(20) {
	case 0, 1, 2, 3:
		return who, z.Op(pick(g, z.OpExists, z.OpGetData, z.OpGetChildren, z.OpGetChildren2), g.path(), watch)
	case 4:
		return who, z.Op(pick(g, z.OpGetACL, z.OpGetAllChildrenNumber), g.path())
	case 5:
		return who, z.Op(z.OpSetACL, g.path(), g.acl(), g.version())
	case 6:
		return who, z.Op(z.OpCreate2, g.path(), g.data(), g.acl(), g.IntN(4))
	case 7, 8:
		return who, g.multi(z.OpMulti, func() z.Request { return pick(g, g.write(), g.write(), z.Op(z.OpCheck, g.path(), g.version())) })
	case 9:
		return who, g.multi(z.OpMultiRead, func() z.Request { return z.Op(pick(g, z.OpGetData, z.OpGetChildren), g.path(), watch) })
	case 10:
		// Not checkWatches: ZooKeeper 3.8 counts other clients' watches in it.
		return who, pick(g, z.Op(z.OpRemoveWatches, g.validPath(), 1+g.IntN(3)),
			z.Op(z.OpSetWatches, g.Int64N(20), g.paths(), g.paths(), g.paths())) // so many zxids ago
	case 11:
		return lastingWatcher, pick(g, z.Op(z.OpAddWatch, g.root+pick(g, "/b", "/a/a"), 0), z.Op(z.OpAddWatch, g.root+"/a", 1),
			z.Op(z.OpRemoveWatches, g.validPath(), 3))
	case 12:
		return who, g.oddity()
	}
	return who, g.write()
}
