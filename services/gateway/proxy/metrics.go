package proxy

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// bounds are those of the buckets of durations, in seconds.
var bounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

// counters is one Route's metrics. They are read from the view, and so go with the Route.
type counters struct {
	// classes is by the first digit of the status, or 0 for a connection or flow.
	classes                 [10]atomic.Uint64
	durations               [len(bounds) + 1]atomic.Uint64
	micros                  atomic.Uint64
	received, sent, retries atomic.Uint64
	refusals                [refusalCount]atomic.Uint64
}

// countersOf takes nil for no Route.
func (p *Proxy) countersOf(r *route) *counters {
	if r == nil {
		return &p.unrouted
	}
	return r.counters
}

// begun notes a try.
func (r *route) begun(entry *accesslog.Entry, try *upstream.Try) {
	if entry.Tries++; entry.Tries > 1 {
		r.counters.retries.Add(1)
	}
	entry.Task, entry.Site = try.Endpoint().Task, try.Endpoint().Site
}

// refused notes why no task has served. err, which may be nil, says more.
func (p *Proxy) refused(r *route, entry *accesslog.Entry, why refusal, err error) {
	p.countersOf(r).refusals[why].Add(1)
	if entry.Error = refusals[why].reason; err != nil {
		entry.Error += ": " + err.Error()
	}
}

// record counts and logs what has ended.
func (p *Proxy) record(r *route, entry *accesslog.Entry) {
	c := p.countersOf(r)
	entry.Duration = time.Since(entry.Start)
	bucket, _ := slices.BinarySearch(bounds[:], entry.Duration.Seconds())
	c.classes[entry.Status/100].Add(1)
	c.durations[bucket].Add(1)
	c.micros.Add(uint64(entry.Duration.Microseconds()))
	c.received.Add(uint64(entry.Received))
	c.sent.Add(uint64(entry.Sent))
	if r != nil {
		entry.Route = r.ID
	}
	if p.access != nil {
		p.access.Add(entry)
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("skerry_gateway_"+name, help, labels, nil)
}

var (
	requestsMetric = describe("requests_total", "Requests that have ended, by the class of their status. Connections and flows have the class none.", "route", "class")
	durationMetric = describe("request_duration_seconds", "How long requests, connections and flows have taken.", "route")
	bytesMetric    = describe("bytes_total", "Bytes of bodies, connections and flows that have ended, in from clients and out to them.", "route", "direction")
	retriesMetric  = describe("retries_total", "Tries after the first.", "route")
	refusalsMetric = describe("refusals_total", "Requests, connections and flows that no task has served.", "route", "reason")
	healthyMetric  = describe("healthy_endpoints", "Endpoints that may get traffic.", "route")
	droppedMetric  = describe("access_log_dropped_total", "Lines that the access log has lost.")
)

type collector struct{ proxy *Proxy }

func (collector) Describe(to chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{requestsMetric, durationMetric, bytesMetric, retriesMetric, refusalsMetric, healthyMetric, droppedMetric} {
		to <- metric
	}
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	v, healthy := c.proxy.view.Load(), map[string]int{}
	for id, pool := range v.pools {
		healthy[v.config.Pools[id].Route] += pool.Healthy()
	}
	for id, r := range v.routes {
		r.counters.collect(to, id)
		to <- prometheus.MustNewConstMetric(healthyMetric, prometheus.GaugeValue, float64(healthy[id]), id)
	}
	c.proxy.unrouted.collect(to, "")
	if log := c.proxy.access; log != nil {
		to <- prometheus.MustNewConstMetric(droppedMetric, prometheus.CounterValue, float64(log.Dropped()))
	}
}

// collect leaves out what is still 0, as most Routes have most of that.
func (c *counters) collect(to chan<- prometheus.Metric, route string) {
	count := func(metric *prometheus.Desc, counter *atomic.Uint64, labels ...string) {
		if n := counter.Load(); n > 0 {
			to <- prometheus.MustNewConstMetric(metric, prometheus.CounterValue, float64(n), labels...)
		}
	}
	count(requestsMetric, &c.classes[0], route, "none")
	for digit := 1; digit < len(c.classes); digit++ {
		count(requestsMetric, &c.classes[digit], route, strconv.Itoa(digit)+"xx")
	}
	count(bytesMetric, &c.received, route, "in")
	count(bytesMetric, &c.sent, route, "out")
	count(retriesMetric, &c.retries, route)
	for why := range c.refusals {
		count(refusalsMetric, &c.refusals[why], route, refusals[why].reason)
	}
	total, buckets := uint64(0), make(map[float64]uint64, len(bounds))
	for i := range c.durations {
		if total += c.durations[i].Load(); i < len(bounds) {
			buckets[bounds[i]] = total
		}
	}
	if total > 0 {
		to <- prometheus.MustNewConstHistogram(durationMetric, total, float64(c.micros.Load())/1e6, buckets, route)
	}
}
