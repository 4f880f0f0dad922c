package fusefs

import (
	"slices"
	"strings"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

// backstage is a directory that only the helper can see, where inodes get events
// that no real directory should hear of. No node can have its name.
const backstage = "\x01backstage"

// A scene is the tree as the helper sees it during one call: just the names
// that the call uses, as they were when the change happened.
type scene struct {
	replay *replay
	verb   helper.Verb
	// at and to lie backstage if they have no directory.
	at, to location
	face   face
	// actor is the inode that the name leads to. Without one, an extra stands in.
	actor *inode
	// directories are those on the way.
	directories map[place]znode.ID
	// present is false until the call has made the name.
	present bool
}

// namedScene acts a replay out under its real name, for watchers of its directory.
func (fs *fileSystem) namedScene(r *replay) (s scene, wanted bool) {
	s = scene{replay: r, verb: r.verb, at: r.at, to: r.to, face: r.face}
	for _, at := range []*location{&s.at, &s.to} {
		if at.dir != nil && (at.dir.removedHere || fs.files[at.dir.fileKey] != at.dir) {
			at.dir = nil // nobody can be watching it
		}
	}
	f := r.file
	if r.verb == helper.Mkdir { // it may have been entered since
		f = fs.files[fileKey{r.id, directoryFace}]
	}
	// A Touch is for the directory alone; the file's own watchers get a Rewrite.
	if f != nil && (r.face == directoryFace || r.verb == r.selfVerb) {
		s.actor = f.current
	}
	if r.face == symlinkFace && (r.verb == helper.Rewrite || r.verb == helper.Chattr) {
		s.face, s.actor = fileFace, nil // a symlink cannot be opened
	}
	if s.at.dir == nil && s.to.dir == nil {
		if s.verb, s.at.name = r.selfVerb, "-"; r.face != directoryFace || s.actor == nil || s.actor == r.skip {
			return s, false
		}
	}
	s.present = !slices.Contains(createVerbs[:], s.verb)
	return s, s.verb != 0
}

func backstageScene(r *replay, ino *inode) scene {
	s := scene{replay: r, verb: r.selfVerb, at: location{name: "a"}, face: r.face, actor: ino, present: true}
	if s.verb == helper.Rename {
		s.to.name = "b"
	}
	return s
}

func (s *scene) call() helper.Call {
	s.directories = map[place]znode.ID{}
	call := helper.Call{Verb: s.verb, Target: helper.Target{Dir: s.path(s.at.dir), Name: s.at.name}}
	if s.verb == helper.Rename {
		call.To = helper.Target{Dir: s.path(s.to.dir), Name: s.to.name}
	}
	return call
}

// path goes by the names that the kernel has for directories, not the tree's:
// finding one under another name would move it.
func (s *scene) path(dir *file) string {
	if dir == nil {
		return backstage
	}
	var names []string
	// Renames that the kernel has half heard of can make a loop.
	for ; dir.parent != nil && len(names) < znode.MaxPath/2; dir = dir.parent {
		s.directories[place{dir.parent.id, dir.name}] = dir.id
		names = append(names, dir.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}
