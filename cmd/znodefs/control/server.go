package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"path/filepath"
	"time"

	"znodefs/session"
)

const (
	// failureTrailer carries an error, even one that came after the answer had begun.
	failureTrailer = "Failure"
	// maxFailure is in characters. Quoted, they must fit the client's read buffer.
	maxFailure = 16 << 10
	removeWait = 30 * time.Second
	readerWait = 5 * time.Minute
)

// A Subject is the peer that a socket controls.
type Subject struct {
	Peer           *session.Peer
	Version, Mount string
}

// A Server answers on a peer's socket.
type Server struct {
	http http.Server
	path string
}

// Listen replaces any socket that a dead peer left. The subject has dataDir locked.
func Listen(dataDir string, subject Subject) (*Server, error) {
	s := &Server{http: http.Server{Handler: subject.routes()}, path: filepath.Join(dataDir, SocketName)}
	_ = os.Remove(s.path) // if this fails, so does listening
	listener, err := atSocket(dataDir, net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("control socket %s: %w", s.path, err)
	}
	listener.SetUnlinkOnClose(false) // its address was only good for a moment
	if err := os.Chmod(s.path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() { _ = s.http.Serve(listener) }() // ends with Close
	return s, nil
}

// Close lets answers that are nearly complete out, and cuts off the rest.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.http.Shutdown(ctx) // Close deals with what is left
	_ = os.Remove(s.path)    // a socket that stays behind does no harm
	return s.http.Close()
}

func (s Subject) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/status", stream(func(w http.ResponseWriter, _ *http.Request) error {
		return json.NewEncoder(w).Encode(s.status())
	}))
	mux.Handle("POST /remove", stream(s.remove))
	mux.Handle("POST /import", stream(s.runImport))
	mux.Handle("POST /backup", stream(func(w http.ResponseWriter, r *http.Request) error {
		return s.Peer.Backup(r.Context(), impatient{w})
	}))
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}

// impatient gives up on a reader that has stopped. While a backup is being read,
// checkpoints cannot reuse space, and the file grows with every write.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(readerWait)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}

// A stream is a handler that may fail at any point of its answer.
type stream func(http.ResponseWriter, *http.Request) error

func (handle stream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Trailer", failureTrailer)
	if err := handle(w, r); err != nil {
		_ = http.NewResponseController(w).Flush() // so that it goes out as a trailer only
		w.Header().Set(failureTrailer, fmt.Sprintf("%.*q", maxFailure, err.Error()))
	}
}

// decode reads the request to its end, without which the server would not
// notice that its client has left.
func decode(r *http.Request, argument any) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, argument)
}

func (s Subject) remove(_ http.ResponseWriter, r *http.Request) error {
	var name string
	if err := decode(r, &name); err != nil {
		return err
	}
	if err := s.Peer.Sync(r.Context()); err != nil { // refuses sooner than Remove
		return err
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), removeWait, session.ErrOutcomeUnknown)
	defer cancel()
	err := s.Peer.Cluster().Remove(ctx, name)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
