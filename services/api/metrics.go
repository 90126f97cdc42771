package api

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	nodesMetric   = prometheus.NewDesc("skerry_nodes", "Nodes, by state.", []string{"state"}, nil)
	tasksMetric   = prometheus.NewDesc("skerry_tasks", "Current tasks, by state.", []string{"state"}, nil)
	appsMetric    = prometheus.NewDesc("skerry_apps", "Apps.", nil, nil)
	pendingMetric = prometheus.NewDesc("skerry_pending_replicas", "Replicas that fit nowhere.", nil, nil)
	heldMetric    = prometheus.NewDesc("skerry_migration_held", "1 while over half of the fleet is silent.", nil, nil)
	recordsMetric = prometheus.NewDesc("skerry_log_records", "Records in the log.", nil, nil)
)

// fleetCollector counts the state at a scrape, if it has changed since the last.
type fleetCollector struct {
	view *eventlog.View

	mu      sync.Mutex
	status  schemas.Status
	records uint64
}

func (c *fleetCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c *fleetCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	c.view.Read(func(s *state.State) {
		if s.Seq != c.records {
			c.status, c.records = count(s), s.Seq
		}
	})
	status, records := c.status, c.records
	c.mu.Unlock()
	held := 1.0
	if status.HeldSince.IsZero() {
		held = 0
	}
	out <- prometheus.MustNewConstMetric(heldMetric, prometheus.GaugeValue, held)
	for name, n := range status.Nodes {
		out <- prometheus.MustNewConstMetric(nodesMetric, prometheus.GaugeValue, float64(n), string(name))
	}
	for name, n := range status.Tasks {
		out <- prometheus.MustNewConstMetric(tasksMetric, prometheus.GaugeValue, float64(n), string(name))
	}
	out <- prometheus.MustNewConstMetric(appsMetric, prometheus.GaugeValue, float64(status.Apps))
	out <- prometheus.MustNewConstMetric(pendingMetric, prometheus.GaugeValue, float64(status.Pending))
	out <- prometheus.MustNewConstMetric(recordsMetric, prometheus.GaugeValue, float64(records))
}
