package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"znodefs/cluster"
	"znodefs/cmd/znodefs/control"
	"znodefs/session"
	"znodefs/session/zkwire"
	"znodefs/znode"
)

// A collector reads the peer at each scrape, so metrics cost nothing in between.
type collector struct {
	peer    *session.Peer
	wire    *zkwire.Server
	version string
}

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	var s scrape
	c.collectCluster(&s)
	c.peer.Read(s.collectTree)
	if c.wire != nil {
		stats := c.wire.Stats()
		s.gauge("zk_connections", "Open connections of ZooKeeper clients.", float64(stats.Connections), nil)
		s.gauge("zk_outstanding_requests", "Requests of ZooKeeper clients that await an answer.", float64(stats.Outstanding), nil)
		s.counter("zk_received_packets_total", "Packets from ZooKeeper clients.", float64(stats.Received))
		s.counter("zk_sent_packets_total", "Packets to ZooKeeper clients.", float64(stats.Sent))
	}
	for _, metric := range s {
		metrics <- metric
	}
}

func (c collector) collectCluster(s *scrape) {
	status := c.peer.Cluster().Status()
	s.gauge("info", "This peer's name and version.", 1, prometheus.Labels{"name": status.Name, "version": c.version})
	s.gauge("ready", "1 if this peer has a quorum and has caught up.", oneIf(control.Ready(c.peer)), nil)
	s.gauge("leader", "1 if this peer leads.", oneIf(status.Role == cluster.RoleLeader), nil)
	s.gauge("raft_term", "Rises with each election.", float64(status.Term), nil)
	s.counter("raft_committed_entries_total", "Log entries known to be committed.", float64(status.Commit))
	s.counter("raft_applied_entries_total", "Log entries applied to this peer's tree.", float64(status.Applied))
	for _, m := range status.Members {
		member := prometheus.Labels{"member": m.Name}
		s.gauge("member_alive", "1 if the member can be reached.", oneIf(m.Alive), member)
		s.gauge("member_voter", "1 if the member votes.", oneIf(m.Role != cluster.RoleObserver), member)
		s.gauge("member_lag_entries", "Committed log entries that the member lacks.", float64(m.Lag), member)
	}
}

// A scrape is the metrics of one moment.
type scrape []prometheus.Metric

func (s *scrape) collectTree(tree *znode.Tree) {
	var sessions, ephemerals, held, awaited float64
	for open := range tree.Sessions() {
		sessions++
		ephemerals += float64(len(tree.Ephemerals(open.ID)))
	}
	for _, requests := range tree.LockQueues() {
		for _, request := range requests {
			held, awaited = held+oneIf(request.Held), awaited+oneIf(!request.Held)
		}
	}
	s.gauge("nodes", "Nodes in the tree.", float64(tree.Len()), nil)
	s.gauge("tree_bytes", "Size of the tree.", float64(tree.Size()), nil)
	s.gauge("tree_limit_bytes", "Size past which the tree refuses to grow.", znode.MaxSize, nil)
	s.gauge("sessions", "Open sessions in the cluster.", sessions, nil)
	s.gauge("ephemeral_nodes", "Ephemeral nodes in the tree.", ephemerals, nil)
	s.gauge("file_locks_held", "Holders of flock and fcntl locks.", held, nil)
	s.gauge("file_locks_awaited", "Waiters for flock and fcntl locks.", awaited, nil)
}

func (s *scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s *scrape) counter(name, help string, value float64) {
	s.add(prometheus.CounterValue, name, help, value, nil)
}

func (s *scrape) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc("znodefs_"+name, help, nil, labels), kind, value))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
