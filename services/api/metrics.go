package api

import (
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
	recordsMetric = prometheus.NewDesc("skerry_log_records", "Records in the log.", nil, nil)
)

// fleetCollector counts the state at each scrape.
type fleetCollector struct{ view *eventlog.View }

func (c fleetCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c fleetCollector) Collect(out chan<- prometheus.Metric) {
	nodes := map[schemas.NodeState]int{schemas.NodeReady: 0, schemas.NodeSilent: 0, schemas.NodeLost: 0}
	tasks := map[schemas.TaskState]int{schemas.TaskRunning: 0}
	var apps, pending int
	var records uint64
	c.view.Read(func(s *state.State) {
		records = s.Seq
		for _, node := range s.Nodes {
			nodes[node.State]++
		}
		for _, task := range s.Tasks {
			tasks[task.State()]++
		}
		for _, app := range s.Apps {
			if !app.Deleted {
				apps, pending = apps+1, pending+app.Pending.Count
			}
		}
	})
	for name, n := range nodes {
		out <- prometheus.MustNewConstMetric(nodesMetric, prometheus.GaugeValue, float64(n), string(name))
	}
	for name, n := range tasks {
		out <- prometheus.MustNewConstMetric(tasksMetric, prometheus.GaugeValue, float64(n), string(name))
	}
	out <- prometheus.MustNewConstMetric(appsMetric, prometheus.GaugeValue, float64(apps))
	out <- prometheus.MustNewConstMetric(pendingMetric, prometheus.GaugeValue, float64(pending))
	out <- prometheus.MustNewConstMetric(recordsMetric, prometheus.GaugeValue, float64(records))
}
