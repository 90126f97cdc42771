package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	announceEvery = 2 * time.Second
	// A report that is not repeated for so long is of a server that has gone.
	staleAfter = 3 * announceEvery
	// A gateway whose link has ended is waited for a moment, as it may be dialling another server.
	redialTime  = time.Second
	maxTroubles = 16
	// maxTrips bounds what one site adds to the Latency.
	maxTrips = 32
)

// bulletin is what servers tell one another of one link.
type bulletin struct {
	Key    string          `json:"key"`
	Report *routing.Report `json:"report,omitempty"`
	Gone   bool            `json:"gone,omitempty"`
}

func (h *Hub) announce(b bulletin) {
	if r := b.Report; r != nil {
		latest := h.latest.Load().config
		r.Current = r.Log == latest.Log && r.Seq == latest.Seq
		r.Troubles = slices.Clone(r.Troubles[:min(len(r.Troubles), maxTroubles)])
		for i, trouble := range r.Troubles {
			r.Troubles[i] = report.Text(trouble, report.MaxTextBytes)
		}
	}
	data, _ := json.Marshal(b)                        // it came from JSON
	_ = h.Bus.Conn.Publish(bus.SubjectGateways, data) // it is repeated, or goes stale
}

func (h *Hub) passEnvoyReports(ctx context.Context) {
	told, repeated := map[string]routing.Report{}, time.Now()
	for ; h.xdsNews.Wait(ctx, announceEvery); wake.Sleep(ctx, reportGap) {
		now, repeat := map[string]routing.Report{}, time.Since(repeated) >= announceEvery/2
		for _, r := range h.envoys.Reports() {
			key := fmt.Sprintf("%s/%s/%d", h.name, r.ID(), r.Since.UnixNano())
			if now[key] = r; repeat || !reflect.DeepEqual(r, told[key]) {
				h.announce(bulletin{Key: key, Report: &r})
			}
		}
		for key := range told {
			if _, still := now[key]; !still {
				h.announce(bulletin{Key: key, Gone: true})
			}
		}
		if told = now; repeat {
			repeated = time.Now()
		}
	}
}

// reports has the last word of every gateway and xDS client, whichever server it is on.
type reports struct {
	changed wake.Signal
	mu      sync.Mutex
	heard   map[string]heard
}

type heard struct {
	routing.Report
	until time.Time
}

func newReports(changed wake.Signal) *reports {
	return &reports{changed: changed, heard: map[string]heard{}}
}

func (r *reports) hear(m *nats.Msg) {
	var b bulletin
	if json.Unmarshal(m.Data, &b) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, known := r.heard[b.Key]; b.Report != nil {
		r.heard[b.Key] = heard{*b.Report, time.Now().Add(staleAfter)}
	} else if known {
		last.Connected, last.until = false, time.Now().Add(redialTime)
		r.heard[b.Key] = last
	}
	r.changed.Send()
}

// all has, in order, those that are connected or were a moment ago.
func (r *reports) all() []routing.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.heard, func(_ string, h heard) bool { return now.After(h.until) })
	all := make([]routing.Report, 0, len(r.heard))
	for _, h := range r.heard {
		all = append(all, h.Report)
	}
	slices.SortFunc(all, func(a, b routing.Report) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Name, b.Name), a.Since.Compare(b.Since))
	})
	return all
}

// Reports has what the gateways and xDS clients that are connected last said.
func (h *Hub) Reports() []routing.Report {
	return slices.DeleteFunc(h.reports.all(), func(r routing.Report) bool { return !r.Connected })
}

// latency takes each site's measurements from its first gateway that has any. A site that is away keeps those that it had.
func (r *reports) latency(last *routing.Latency, fleet *routing.Fleet) *routing.Latency {
	next := &routing.Latency{}
	set := func(table *map[string]map[string]time.Duration, site string, trips map[string]time.Duration) {
		if len(trips) == 0 || (*table)[site] != nil {
			return
		}
		if *table == nil {
			*table = map[string]map[string]time.Duration{}
		}
		(*table)[site] = trips
	}
	for _, report := range r.all() {
		if len(report.Trips) <= maxTrips {
			set(&next.Sites, report.Site, report.Trips)
		}
		set(&next.Probes, report.Site, report.Probes)
	}
	for site := range fleet.Capacity {
		set(&next.Sites, site, last.Sites[site])
		set(&next.Probes, site, last.Probes[site])
	}
	return next
}

// Settle waits until every gateway that is connected serves all that was acknowledged before the call, or ctx ends.
func (h *Hub) Settle(ctx context.Context) {
	if h.running.Load() == nil || len(h.Reports()) == 0 {
		return
	}
	config, err := h.Current(ctx)
	for err == nil && slices.ContainsFunc(h.Reports(), func(r routing.Report) bool { return r.Seq < config.Seq }) && wake.Sleep(ctx, 2*time.Millisecond) {
	}
}
