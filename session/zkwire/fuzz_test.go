package zkwire

import (
	"bytes"
	"testing"

	z "znodefs/session/zkwire/zktest"
)

// FuzzRequest sends any frame to a live server, which must answer it once.
func FuzzRequest(f *testing.F) {
	paths := []string{"/a", "/"}
	for _, seed := range []z.Request{
		z.Create("/a", "data", z.EphemeralSequential), z.Set("/a", "data"), z.Op(z.OpDelete, "/a", -1),
		z.Op(z.OpCreateTTL, "/a", "", []z.Grant{{Perms: 1, Scheme: "auth"}}, z.TTL, int64(5)),
		z.Op(z.OpSetACL, "/a", []z.Grant{{Perms: 31, Scheme: "ip", ID: "10.0.0.0/8"}}, -1),
		z.Op(z.OpGetChildren2, "/", true), z.Op(z.OpGetACL, "/"), z.Op(z.OpSync, "/"), z.Op(z.OpClose),
		z.Multi(z.OpMulti, z.Create("/a", "", z.Container), z.Op(z.OpCheck, "/a", 0)),
		z.Multi(z.OpMultiRead, z.Get("/"), z.Op(z.OpGetChildren, "/a", true)),
		z.Op(z.OpSetWatches2, int64(0), paths, paths, paths, paths, paths),
		z.Op(z.OpAddWatch, "/", 1), z.Op(z.OpRemoveWatches, "/", 3), z.Login("user:password"), z.Op(z.OpWhoAmI),
		z.Op(z.OpGetEphemerals, "/"), z.Op(z.OpGetAllChildrenNumber, "/"),
	} {
		f.Add(int32(seed.Op), z.Encode(seed.Fields...))
	}
	_, address := listen(f)
	session := z.Session{Timeout: 40_000}
	f.Fuzz(func(t *testing.T, op int32, body []byte) {
		c := z.Resume(t, address, session)
		if session = c.Session; c.ID == 0 {
			c = z.Connect(t, address)
		}
		request := z.Op(int(op))
		for _, b := range body[:min(len(body), maxFrame-8)] {
			request.Fields = append(request.Fields, b)
		}
		if reply := c.Call(request); reply.Err == int(codeSystemError) || reply.Err != z.OK && reply.Len() > 0 {
			t.Fatalf("error %d, with %d bytes of body", reply.Err, reply.Len())
		}
	})
}

func FuzzHello(f *testing.F) {
	f.Add(z.Encode(0, int64(7), 9000, int64(8), make([]byte, 16), false))
	f.Add(z.Encode(0, int64(0), -1, int64(0), 1<<30))
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, err := decodeHello(frame)
		if err != nil {
			return
		}
		if h.timeout < minTimeout || h.timeout > maxTimeout || !bytes.HasPrefix(frame[16:], z.Encode(int64(h.session), h.password)) {
			t.Fatalf("%x read as %+v", frame, h)
		}
	})
}
