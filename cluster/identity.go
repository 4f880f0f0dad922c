package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"

	"znodefs/cluster/datadir"
	"znodefs/cluster/disklog"
)

const identityFile = "identity"

// An identity is what a data directory knows of itself, outside the log.
type identity struct {
	ID          uint64 `json:"id"`
	Name        string `json:"name"`
	Incarnation uint64 `json:"incarnation"`
	// Cluster is set, last of all, when the peer founds or joins one.
	Cluster uint64 `json:"cluster,omitempty"`
	// Origin is where a founder's log starts, with an empty machine.
	Origin *mark `json:"origin,omitempty"`
	// Refounded means that an earlier cluster's peers may still be around.
	Refounded bool `json:"refounded,omitempty"`
}

// newID is never zero, nor one of the ids at the top that Raft reserves.
func newID() uint64 { return rand.Uint64N(1<<63-1) + 1 }

func defaultName(id uint64) string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return fmt.Sprintf("%s-%06x", host, id&0xffffff)
}

// loadIdentity makes one up for a new directory.
func loadIdentity(dir *datadir.Dir) (identity, error) {
	var id identity
	file, err := os.ReadFile(dir.Path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if disklog.Exists(dir.Path("")) {
			return id, damaged(dir, err)
		}
		return identity{ID: newID()}, nil
	}
	if err != nil {
		return id, err
	}
	line, _, _ := bytes.Cut(file, []byte("\n"))
	if !bytes.Equal(file, withChecksum(line)) || json.Unmarshal(line, &id) != nil {
		return id, damaged(dir, fmt.Errorf("its file %q fails its checksum", identityFile))
	}
	return id, nil
}

func (id identity) save(dir *datadir.Dir) error {
	return dir.WriteFile(identityFile, withChecksum(toJSON(id)))
}

func withChecksum(line []byte) []byte {
	return fmt.Appendf(nil, "%s\n%08x\n", line, crc32.ChecksumIEEE(line))
}

// toJSON encodes this package's own plain structs, which cannot fail.
func toJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func damaged(dir *datadir.Dir, cause error) error {
	return fmt.Errorf("data directory %s is damaged (%w): move it away, then rejoin with --join or restore a backup", dir.Path(""), cause)
}

func diskFailed(cause error) error {
	return fmt.Errorf("cannot write to the data directory (%w): free some space or repair the disk, then start this peer again", cause)
}
