package executor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/schemas"
)

type counts struct {
	starts, failedStarts, links, reports int
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("skerry_agent_"+name, help, labels, nil)
}

var (
	tasksMetric     = describe("tasks", "Tasks on this node, by state.", "state")
	straysMetric    = describe("stray_containers", "Containers with this node's labels that belong to none of its tasks.")
	connectedMetric = describe("connected", "1 while there is a link to the centre.")
	runtimeMetric   = describe("runtime_up", "1 while the runtime answers.")
	revisionMetric  = describe("command_revision", "Revision of the command in force.")
	startsMetric    = describe("starts_total", "Attempts to start a container, by result.", "result")
	linksMetric     = describe("connects_total", "Links made to the centre.")
	reportsMetric   = describe("reports_total", "Reports that the centre has answered.")
)

// collector reads the agent at each scrape.
type collector struct{ *Agent }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{
		tasksMetric, straysMetric, connectedMetric, runtimeMetric, revisionMetric, startsMetric, linksMetric, reportsMetric,
	} {
		out <- metric
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var list schemas.Containers
	var total counts
	var known, connected bool
	c.locked(func() {
		list, known = c.machine.List()
		total, connected = c.counts, c.linkFailure == nil
	})
	strays, states := 0, map[schemas.TaskState]int{schemas.TaskRunning: 0}
	for _, container := range list.Containers {
		if container.Stray {
			strays++
		} else {
			states[container.State]++
		}
	}
	gauge := func(metric *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	counter := func(metric *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(metric, prometheus.CounterValue, float64(value), labels...)
	}
	for state, n := range states {
		gauge(tasksMetric, float64(n), string(state))
	}
	one := map[bool]float64{true: 1}
	gauge(straysMetric, float64(strays))
	gauge(connectedMetric, one[connected])
	gauge(runtimeMetric, one[known])
	gauge(revisionMetric, float64(list.Revision))
	counter(startsMetric, total.starts, "started")
	counter(startsMetric, total.failedStarts, "failed")
	counter(linksMetric, total.links)
	counter(reportsMetric, total.reports)
}
