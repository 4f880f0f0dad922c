package cluster

import (
	"bufio"
	"bytes"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
)

func FuzzFrames(f *testing.F) {
	var all []byte
	for _, seed := range []frame{
		raftFrame{&raftpb.Message{Type: raftpb.MsgApp.Enum(), Entries: []*raftpb.Entry{{Data: make([]byte, 100)}}}},
		report{term: 2, settled: 1 << 40, holding: true},
		released{index: 7},
		standing{term: 3, quorum: true},
		health{{id: 1, lag: 2, alive: true}, {id: 1 << 62}},
	} {
		encoded := appendFrame(nil, seed)
		if again := recode(encoded); !bytes.Equal(again, encoded) {
			f.Fatalf("%v is %x, and %x once decoded", seed, encoded, again)
		}
		all = append(all, encoded...)
		f.Add(encoded)
	}
	f.Add(all)
	f.Fuzz(func(t *testing.T, data []byte) {
		once := recode(data)
		if twice := recode(once); !bytes.Equal(once, twice) {
			t.Fatalf("%x became %x", once, twice)
		}
		_ = readJSON(bytes.NewReader(data), &greeting{})
	})
}

// recode encodes again all the frames up to the first bad one.
func recode(data []byte) (encoded []byte) {
	reader := bufio.NewReaderSize(bytes.NewReader(data), 64)
	for {
		f, _, err := readFrame(reader)
		if err != nil {
			return encoded
		}
		if f != nil {
			encoded = appendFrame(encoded, f)
		}
	}
}
