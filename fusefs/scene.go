package fusefs

import (
	"slices"
	"strconv"
	"strings"

	"znodefs/fusefs/helper"
	"znodefs/znode"
)

// backstage is a directory that only the helper can see, where inodes get events
// that no real directory should hear of. No node can have its name, and its id is 0.
const backstage = "\x01backstage"

// A scene is the tree as the helper sees it during one call: just the names
// that the call uses, as they were when the change happened.
type scene struct {
	replay *replay
	verb   helper.Verb
	at, to place
	face   face
	// actor is the inode that the name leads to. Without one, an extra stands in.
	actor *inode
	// directories are those on the way.
	directories map[place]znode.ID
	// present is false until the call has made the name.
	present bool
}

// namedScene acts a replay out under its real name, for watchers of its directory.
func (fs *fileSystem) namedScene(r *replay) scene {
	if r.verb == 0 || !fs.mayBeWatched(r) {
		return scene{replay: r}
	}
	s := scene{replay: r, verb: r.verb, at: r.at, to: r.to, face: r.face, present: r.verb != createVerbs[r.face]}
	switch {
	case r.face == symlinkFace && (r.verb == helper.Rewrite || r.verb == helper.Chattr):
		s.face = fileFace // a symlink cannot be opened
	case r.file == nil || r.file.current == nil:
	case r.verb == r.selfVerb, r.verb == helper.Touch && r.file.current.idle(): // a Touch is for the directory alone
		s.actor = r.file.current
	}
	return s
}

func backstageScene(r *replay, ino *inode) scene {
	if ino.file != r.file || ino.lookups == 0 {
		return scene{replay: r}
	}
	return scene{replay: r, verb: r.selfVerb, at: place{name: "a"}, to: place{name: "b"}, face: r.face, actor: ino, present: true}
}

// callFor words a scene for the helper, and notes the directories on its way.
func (fs *fileSystem) callFor(tree *znode.Tree, s *scene) helper.Call {
	if s.verb == 0 {
		return helper.Call{}
	}
	s.directories = map[place]znode.ID{}
	target := func(p place) helper.Target {
		var names []string
		// Renames that the kernel has half heard of can make a loop.
		for dir := p.dir; dir != znode.RootID && len(names) < znode.MaxPath/2; {
			at := fs.kernelPlace(tree, dir)
			s.directories[at], dir, names = dir, at.dir, append(names, at.name)
		}
		slices.Reverse(names)
		return helper.Target{Dir: strings.Join(names, "/"), Name: p.name}
	}
	call := helper.Call{Verb: s.verb, Target: target(s.at)}
	if s.verb == helper.Rename {
		call.To = target(s.to)
	}
	return call
}

// kernelPlace prefers the name that the kernel has for a directory to the
// tree's: finding it under another name would move it.
func (fs *fileSystem) kernelPlace(tree *znode.Tree, dir znode.ID) place {
	if dir == 0 {
		return place{znode.RootID, backstage}
	}
	if f := fs.files[fileKey{dir, directoryFace}]; f != nil && f.parent != nil {
		return place{f.parent.id, f.name}
	}
	if n := tree.Node(dir); n != nil {
		return placeOf(n)
	}
	return place{name: strconv.FormatUint(uint64(dir), 10)}
}
