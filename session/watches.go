package session

import (
	"sync"

	"znodefs/znode"
)

// A WatchMode is a set of ZooKeeper's kinds of watch.
type WatchMode uint8

const (
	// WatchData fires once, when the node is created, changed or deleted.
	WatchData WatchMode = 1 << iota
	// WatchChildren fires once, when its children change or it is deleted.
	WatchChildren
	// WatchPersistent fires for all of those, until it is removed.
	WatchPersistent
	// WatchRecursive is a lasting WatchData on the node and all below it.
	WatchRecursive

	oneShot = WatchData | WatchChildren
)

// watchOverhead is the maps' memory for one watched path.
const watchOverhead = 400

var firedBy = [...]WatchMode{
	znode.NodeCreated:         WatchData | WatchPersistent | WatchRecursive,
	znode.NodeDeleted:         WatchData | WatchChildren | WatchPersistent | WatchRecursive,
	znode.NodeDataChanged:     WatchData | WatchPersistent | WatchRecursive,
	znode.NodeChildrenChanged: WatchChildren | WatchPersistent,
}

// A Watcher is told of an event once, however many of its watches match.
type Watcher interface {
	// Notify is called in zxid order, before the change can be read. It must
	// not block, read the tree or change watches. It decides whether its owner
	// may know of the event. watched is the nearest path that matched.
	Notify(watched string, event *znode.Event)
}

// Watches are watchers by path. To arm one atomically with a read, call Add
// inside Peer.Read.
type Watches struct {
	mu        sync.Mutex
	byPath    map[string]map[Watcher]WatchMode
	byWatcher map[Watcher]map[string]struct{}
	count     int
	bytes     int
	recursive int
	notified  map[Watcher]struct{}
}

// Add arms watches on an absolute path, which need not exist.
func (ws *Watches) Add(w Watcher, path string, modes WatchMode) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.set(w, path, ws.byPath[path][w]|modes)
}

// Has reports whether w has any of modes on path.
func (ws *Watches) Has(w Watcher, path string, modes WatchMode) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.byPath[path][w]&modes != 0
}

// Remove drops watches, and reports whether there were any.
func (ws *Watches) Remove(w Watcher, path string, modes WatchMode) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	had := ws.byPath[path][w]
	ws.set(w, path, had&^modes)
	return had&modes != 0
}

// RemoveAll drops every watch of w.
func (ws *Watches) RemoveAll(w Watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for path := range ws.byWatcher[w] {
		ws.set(w, path, 0)
	}
}

// Paths is the number of paths that w watches.
func (ws *Watches) Paths(w Watcher) int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byWatcher[w])
}

// Len adds up Paths for all watchers.
func (ws *Watches) Len() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.count
}

// Bytes is about the memory that all watches take.
func (ws *Watches) Bytes() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.bytes
}

func (ws *Watches) set(w Watcher, path string, modes WatchMode) {
	had := ws.byPath[path][w]
	added := countIf(modes != 0) - countIf(had != 0)
	ws.count, ws.bytes = ws.count+added, ws.bytes+added*(len(path)+watchOverhead)
	ws.recursive += countIf(modes&WatchRecursive != 0) - countIf(had&WatchRecursive != 0)
	if modes == 0 {
		deleteNested(ws.byPath, path, w)
		deleteNested(ws.byWatcher, w, path)
	} else {
		setNested(&ws.byPath, path, w, modes)
		setNested(&ws.byWatcher, w, path, struct{}{})
	}
}

func (ws *Watches) fire(events []znode.Event) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for i := 0; i < len(events) && ws.count > 0; i++ {
		event := &events[i]
		if !event.Type.Watchable() {
			continue
		}
		modes := firedBy[event.Type]
		ws.fireAt(event.Path, modes, event)
		for path := event.Path; path != "/" && modes&WatchRecursive != 0 && ws.recursive > 0; {
			path = znode.ParentPath(path)
			ws.fireAt(path, WatchRecursive, event)
		}
		clear(ws.notified)
	}
}

func (ws *Watches) fireAt(path string, modes WatchMode, event *znode.Event) {
	for w, has := range ws.byPath[path] {
		if has&modes == 0 {
			continue
		}
		if spent := has & modes & oneShot; spent != 0 {
			ws.set(w, path, has&^spent)
		}
		if _, already := ws.notified[w]; already {
			continue
		}
		if ws.recursive > 0 { // without them, no watcher can match twice
			if ws.notified == nil {
				ws.notified = map[Watcher]struct{}{}
			}
			ws.notified[w] = struct{}{}
		}
		w.Notify(path, event)
	}
}

func countIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func setNested[K, L comparable, V any](outer *map[K]map[L]V, key K, inner L, value V) {
	if *outer == nil {
		*outer = map[K]map[L]V{}
	}
	if (*outer)[key] == nil {
		(*outer)[key] = map[L]V{}
	}
	(*outer)[key][inner] = value
}

func deleteNested[K, L comparable, V any](outer map[K]map[L]V, key K, inner L) {
	if delete(outer[key], inner); len(outer[key]) == 0 {
		delete(outer, key)
	}
}
