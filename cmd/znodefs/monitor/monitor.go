// Package monitor serves a peer's metrics and health checks. It shows nothing of the tree's content.
package monitor

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"znodefs/cmd/znodefs/control"
	"znodefs/session"
	"znodefs/session/zkwire"
	"znodefs/znode"
)

const (
	maxConnections = 128
	maxHeaderBytes = 16 << 10
	requestLimit   = 10 * time.Second
)

// Listen serves /metrics, /livez and /readyz. wire may be nil.
func Listen(address string, peer *session.Peer, wire *zkwire.Server, version string) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{peer, wire, version}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		peer.Read(func(*znode.Tree) {}) // a peer that is stuck in its tree gives no answer
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !control.Ready(peer) {
			http.Error(w, "no quorum, or not caught up yet", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{
		Handler: mux, ReadTimeout: requestLimit, WriteTimeout: requestLimit, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(peer.Log().Handler(), slog.LevelDebug),
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // ends with Close
	return server, nil
}
