package fusefs

import (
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
	// toldEarly is a save. Its MODIFY came at the write, when there was nothing
	// new to read, so another must follow.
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
	if ino.file.current == ino || ino.draft != nil {
		return told
	}
	return untold
}

// A replay is one change, as inotify should see it.
type replay struct {
	// verb is done to the name, unless it is 0 or the kernel does not know dir.
	verb helper.Verb
	at   location
	to   location // of a rename
	face face
	id   znode.ID
	// selfVerb is done to the inodes of file that the name does not lead to.
	selfVerb helper.Verb
	file     *file
	// skip is an inode that the kernel has told already.
	skip *inode
	// merged is true if it stands for several changes; a cancelled one for none.
	merged, cancelled bool
}

// A location is a name in a directory that the kernel knows, or nil.
type location struct {
	dir  *file
	name string
}

var (
	createVerbs = [...]helper.Verb{directoryFace: helper.Mkdir, fileFace: helper.Create, symlinkFace: helper.Symlink}
	deleteVerbs = [...]helper.Verb{directoryFace: helper.Rmdir, fileFace: helper.Unlink, symlinkFace: helper.Unlink}
)

func (fs *fileSystem) locate(n *znode.Node) location {
	if n.Parent() == nil {
		return location{fs.files[keyOf(n)], "."}
	}
	return location{fs.files[keyOf(n.Parent())], n.Name()}
}

// note queues the replay of an event, ahead of nodeChanged.
func (q *replayQueue) note(tree *znode.Tree, event *znode.Event) {
	fs, n, tag := q.fs, event.Node, q.fs.tagOf(event)
	if event.Type == znode.NodeChildrenChanged || n.ID() == znode.ZooKeeperID {
		return
	}
	r := replay{at: fs.locate(n), face: faceOf(n), id: n.ID(), file: fs.files[keyOf(n)]}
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
		r.at, r.to, r.id, r.file = fs.locate(event.From), r.at, event.From.ID(), fs.files[keyOf(event.From)]
	}
	if event.Cause == znode.ByRename {
		if event.Type != znode.NodeDataChanged {
			return
		}
		r.verb = 0 // the directory hears of the rename, and the file of its new data
	}
	if tag != untold {
		q.subtractTold(&r, event, tag)
	}
	q.add(r)
}

func (fs *fileSystem) dataReplay(dir *znode.Node) replay {
	verb := helper.Rewrite
	if len(dir.Data()) == 0 {
		verb = helper.Unlink
	}
	return replay{
		verb: verb, selfVerb: verb, at: location{fs.files[keyOf(dir)], dataName},
		face: dataFace, id: dir.ID(), file: fs.files[fileKey{dir.ID(), dataFace}],
	}
}

// subtractTold leaves out what the kernel has reported. If it has overtaken a
// queued replay of the name, all is said again, so that the last word is true.
func (q *replayQueue) subtractTold(r *replay, event *znode.Event, tag znode.Tag) {
	if q.overtakes(r.at) || q.overtakes(r.to) {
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
