package zkwire

import (
	"fmt"
	"net"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"znodefs/cluster"
	"znodefs/znode"
)

const (
	// protocolVersion leads the version, because clients pick features by it.
	protocolVersion = "3.9.0"
	notServing      = "This ZooKeeper instance is not currently serving requests\n"
)

var (
	fourLetters = regexp.MustCompile(`^[a-z]{4}$`)
	// Parsers of the version accept nothing else.
	notForVersion = regexp.MustCompile(`[^A-Za-z0-9.-]+`)
)

// answerWord answers the four letters that stand in place of a frame's length.
func (s *Server) answerWord(word string) (answer string, isWord bool) {
	serving := s.peer.Connected()
	switch {
	case !fourLetters.MatchString(word):
		return "", false
	case word == "ruok":
		return "imok", true
	case word == "envi":
		return s.envi(), true
	case word == "isro" && serving:
		return "rw", true
	case word == "isro":
		return "null", true
	}
	report := map[string]func() string{
		"srvr": func() string { return s.srvr(false) },
		"stat": func() string { return s.srvr(true) },
		"mntr": s.mntr,
		"conf": s.conf,
	}[word]
	switch {
	case report == nil:
		return word + " is not executed because it is not in the whitelist.\n", true
	case !serving:
		return notServing, true
	}
	return report(), true
}

func (s *Server) version() string {
	built := time.Unix(0, 0) // unless the binary knows the time of its commit
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if at, err := time.Parse(time.RFC3339, setting.Value); err == nil && setting.Key == "vcs.time" {
				built = at
			}
		}
	}
	return fmt.Sprintf("%s-znodefs-%s, built on %s",
		protocolVersion, notForVersion.ReplaceAllString(s.config.Version, "-"), built.UTC().Format("01/02/2006 15:04 MST"))
}

func (s *Server) mode() string {
	switch status := s.peer.Cluster().Status(); {
	case len(status.Members) == 1:
		return "standalone"
	case status.Role == cluster.RoleCandidate:
		return cluster.RoleFollower // the nearest that parsers know
	default:
		return status.Role
	}
}

func (s *Server) srvr(withClients bool) string {
	sum, each := s.summaries()
	text := new(strings.Builder)
	fmt.Fprintf(text, "Zookeeper version: %s\n", s.version())
	if withClients {
		text.WriteString("Clients:\n")
		for _, c := range each {
			fmt.Fprintf(text, " /%s[1](queued=%d,recved=%d,sent=%d)\n", c.address, c.outstanding, c.received, c.sent())
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(text, "Latency min/avg/max: %d/%.4f/%d\n", sum.fastest.Milliseconds(), sum.meanMillis(), sum.slowest.Milliseconds())
	fmt.Fprintf(text, "Received: %d\nSent: %d\nConnections: %d\nOutstanding: %d\n", sum.received, sum.sent(), len(each), sum.outstanding)
	mode := s.mode()
	s.peer.Read(func(tree *znode.Tree) {
		fmt.Fprintf(text, "Zxid: %#x\nMode: %s\nNode count: %d\n", tree.Zxid(), mode, tree.Len())
	})
	return text.String()
}

type field struct {
	name  string
	value any
}

func lines(format string, fields []field) string {
	var text strings.Builder
	for _, f := range fields {
		fmt.Fprintf(&text, format, f.name, f.value)
	}
	return text.String()
}

func (s *Server) mntr() string {
	sum, each := s.summaries()
	var nodes, ephemerals, sessions int
	var size int64
	s.peer.Read(func(tree *znode.Tree) {
		nodes, size = tree.Len(), tree.Size()
		for session := range tree.Sessions() {
			sessions, ephemerals = sessions+1, ephemerals+len(tree.Ephemerals(session.ID))
		}
	})
	return lines("zk_%s\t%v\n", []field{
		{"version", s.version()},
		{"server_state", s.mode()},
		{"uptime", time.Since(s.started).Milliseconds()},
		{"avg_latency", fmt.Sprintf("%.4f", sum.meanMillis())},
		{"max_latency", sum.slowest.Milliseconds()},
		{"min_latency", sum.fastest.Milliseconds()},
		{"packets_received", sum.received},
		{"packets_sent", sum.sent()},
		{"num_alive_connections", len(each)},
		{"outstanding_requests", sum.outstanding},
		{"znode_count", nodes},
		{"watch_count", s.peer.Watches.Len()},
		{"ephemerals_count", ephemerals},
		{"global_sessions", sessions},
		{"approximate_data_size", size},
	})
}

func (s *Server) conf() string {
	port := "clientPort"
	if s.config.TLS != nil {
		port = "secureClientPort"
	}
	return lines("%s=%v\n", []field{
		{port, s.Addr().(*net.TCPAddr).Port},
		{"tickTime", tick.Milliseconds()},
		{"maxClientCnxns", maxConnections},
		{"minSessionTimeout", minTimeout.Milliseconds()},
		{"maxSessionTimeout", maxTimeout.Milliseconds()},
		{"serverId", uint64(s.peer.Origin()) >> 1}, // parsed as signed
	})
}

func (s *Server) envi() string {
	return "Environment:\n" + lines("%s=%v\n", []field{
		{"zookeeper.version", s.version()},
		{"go.version", runtime.Version()},
		{"os.name", "Linux"},
		{"os.arch", runtime.GOARCH},
	})
}
