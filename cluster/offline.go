package cluster

import (
	"errors"
	"log/slog"

	"znodefs/cluster/datadir"
	"znodefs/cluster/disklog"
)

// HasState reports whether a peer has ever belonged to a cluster in this directory.
func HasState(dir *datadir.Dir) bool {
	id, err := loadIdentity(dir)
	return err != nil || id.Cluster != 0
}

// startingMark returns the position of a machine that has loaded a checkpoint, or none.
func startingMark(dir *datadir.Dir, id identity, checkpoint []byte) (mark, error) {
	switch {
	case checkpoint != nil:
		start, err := parseMark(checkpoint)
		if err != nil {
			return start, damaged(dir, err)
		}
		return start, nil
	case id.Origin != nil:
		return *id.Origin, nil
	}
	return mark{Cluster: id.Cluster}, nil
}

// Replay applies the whole local log after the machine's checkpoint, also what
// is not known to be committed, as that may have been acknowledged.
func Replay(dir *datadir.Dir, machine Machine, checkpoint []byte) error {
	id, err := loadIdentity(dir)
	if err != nil && checkpoint == nil {
		return err
	}
	start, err := startingMark(dir, id, checkpoint)
	if err != nil {
		return err
	}
	if start.Cluster == 0 {
		return errors.New("this data directory has never been part of a cluster")
	}
	contents, err := disklog.Read(dir.Path(""), start.position())
	if err != nil {
		return damaged(dir, err)
	}
	if start.Index == 0 {
		return errors.New("this peer had not received the tree yet")
	}
	return machine.Apply(append([]Entry{{Term: start.Term, Index: start.Index}}, machineEntries(contents.Entries)...))
}

// Refound makes the machine's present state a new cluster of one, whose log
// starts again at term 1 and index 1. If it is interrupted, the directory is
// either as it was or refused by Open, and Replay and Refound can be run again.
func Refound(dir *datadir.Dir, machine Machine) error {
	old, _ := loadIdentity(dir) // only to keep the name
	id := identity{ID: newID(), Name: old.Name, Incarnation: old.Incarnation, Refounded: true}
	origin := newOrigin([]member{{ID: id.ID, Name: id.Name}})
	id.Cluster = origin.Cluster
	log, err := disklog.Create(dir.Path(""), origin.position(), origin.hardState(), slog.Default())
	if err != nil {
		return diskFailed(err)
	}
	defer log.Close()
	if err := machine.Checkpoint(toJSON(origin))(); err != nil {
		return diskFailed(err)
	}
	if err := id.save(dir); err != nil {
		return diskFailed(err)
	}
	return log.RemoveOthers()
}
