package fusefs

import (
	"slices"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

// What inotify is to be told of each change. The kernel reports only what is
// done through this mount, so the helper acts the rest out: see stage.go.

// The tags of this mount's transactions say what the kernel has reported itself.
const (
	// untold changes are replayed like another host's.
	untold znode.Tag = iota
	// told changes were reported to the directory and the current inode.
	told
	// toldEarly changes went through a draft, so only the directory has heard. A
	// save's MODIFY came when there was nothing new to read: another must follow.
	toldEarly
)

func (fs *fileSystem) tagOf(event *znode.Event) znode.Tag {
	if event.Origin != fs.peer.Origin() {
		return untold
	}
	return event.Tag
}

// tag is that of a change of attributes made through ino.
func (ino *inode) tag() znode.Tag {
	switch {
	case ino.draft != nil:
		return toldEarly
	case ino.file.current == ino:
		return told
	}
	return untold
}

// A replay is one change, as inotify should see it.
type replay struct {
	// verb is done to the name, unless it is 0.
	verb helper.Verb
	at   place
	to   place // of a rename
	face face
	id   znode.ID
	// selfVerb is done to the inodes of file that the name does not lead to.
	selfVerb helper.Verb
	file     *file
	// skip is an inode that the kernel has told already.
	skip *inode
}

var (
	createVerbs = [...]helper.Verb{directoryFace: helper.Mkdir, fileFace: helper.Create, symlinkFace: helper.Symlink, dataFace: helper.Create}
	deleteVerbs = [...]helper.Verb{directoryFace: helper.Rmdir, fileFace: helper.Unlink, symlinkFace: helper.Unlink, dataFace: helper.Unlink}
)

func placeOf(n *znode.Node) place {
	if n.Parent() == nil {
		return place{n.ID(), "."}
	}
	return place{n.Parent().ID(), n.Name()}
}

// places returns the one name that the replay uses, or the two of a rename.
func (r *replay) places() []place {
	if r.to == (place{}) {
		return []place{r.at}
	}
	return []place{r.at, r.to}
}

// note queues the replay of an event, ahead of nodeChanged.
func (q *replayQueue) note(tree *znode.Tree, event *znode.Event) {
	fs, n := q.fs, event.Node
	if event.Type == znode.NodeChildrenChanged || n.ID() == znode.ZooKeeperID {
		return
	}
	r := replay{at: placeOf(n), face: faceOf(n), id: n.ID(), file: fs.files[keyOf(n)]}
	switch event.Type {
	case znode.NodeCreated:
		r.verb = createVerbs[r.face]
	case znode.NodeDeleted:
		r.verb, r.selfVerb = deleteVerbs[r.face], deleteVerbs[r.face]
		if tree.Node(n.ID()) != nil { // moved, as a snapshot shows it: its inodes live on
			r.file, r.id = nil, 0
		}
	case znode.AttrChanged:
		r.verb, r.selfVerb = helper.Chattr, helper.Chattr
	case znode.NodeDataChanged:
		r.verb, r.selfVerb = helper.Rewrite, helper.Rewrite
		if r.face == directoryFace {
			r = fs.dataReplay(n)
		}
	case znode.NodeMoved:
		r.verb, r.selfVerb = helper.Rename, helper.Rename
		r.at, r.to, r.id, r.file = placeOf(event.From), r.at, event.From.ID(), fs.files[keyOf(event.From)]
	}
	if event.Cause == znode.ByRename {
		if event.Type != znode.NodeDataChanged {
			return
		}
		r.verb = 0 // the directory hears of the rename, and the file of its new data
	}
	if tag := fs.tagOf(event); tag != untold {
		q.subtractTold(&r, event, tag)
	}
	if !fs.mayBeWatched(&r) {
		r.verb = 0
	}
	if r.verb != 0 || len(r.others(nil)) > 0 {
		q.add(r)
	}
}

func (fs *fileSystem) dataReplay(dir *znode.Node) replay {
	verb := helper.Rewrite
	if len(dir.Data()) == 0 {
		verb = helper.Unlink
	}
	return replay{
		verb: verb, selfVerb: verb, at: place{dir.ID(), dataName},
		face: dataFace, id: dir.ID(), file: fs.files[fileKey{dir.ID(), dataFace}],
	}
}

// subtractTold leaves out what the kernel has reported. If a name came or went
// ahead of its queued replays, that is said again, so that the last word is true.
func (q *replayQueue) subtractTold(r *replay, event *znode.Event, tag znode.Tag) {
	stays := r.verb == helper.Rewrite || r.verb == helper.Chattr || r.verb == 0
	if !stays && slices.ContainsFunc(r.places(), q.overtake) {
		return
	}
	throughDraft := tag == toldEarly || event.Cause == znode.ByAppend
	if r.file != nil && !throughDraft {
		r.skip = r.file.current
	}
	if r.verb = 0; tag == toldEarly && event.Type != znode.AttrChanged {
		r.verb = helper.Touch
	}
}

// mayBeWatched reports whether acting r out by its name could reach a watch.
// That keeps its inode in the kernel, but not the directories above it.
func (fs *fileSystem) mayBeWatched(r *replay) bool {
	known := func(id znode.ID) bool {
		f := fs.files[fileKey{id, directoryFace}]
		return f != nil && !f.removedHere
	}
	return known(r.at.dir) || known(r.to.dir) || r.face == directoryFace && known(r.id)
}

// others returns the file's inodes that may be watched and have not been told.
func (r *replay) others(told *inode) (others []*inode) {
	if r.file == nil || r.selfVerb == 0 || r.face == directoryFace {
		return nil
	}
	for _, ino := range r.file.inodes {
		if ino.watchable() && ino != told && ino != r.skip && ino.draft == nil {
			others = append(others, ino)
		}
	}
	return others
}
