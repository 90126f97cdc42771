package routing

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Report is what a gateway, or an xDS client, last said of its work.
type Report struct {
	schemas.Gateway
	// Log and Seq are those of the Config that it serves.
	Log string `json:"log"`
	Seq uint64 `json:"seq"`
	// Vantage is from where it dials.
	Vantage Vantage `json:"vantage"`
	// Busy has the tasks that have left that Config, and still have requests or connections of the gateway's.
	Busy []string `json:"busy,omitempty"`
	// Down has the endpoints that it keeps out of traffic, and Standby the Routes that it serves from standby sites.
	Down    []Down   `json:"down,omitempty"`
	Standby []string `json:"standby,omitempty"`
	// Failing has why it cannot serve a Route, by ID.
	Failing map[string]string `json:"failing,omitempty"`
	// Trips and Probes are its part of the Latency.
	Trips  map[string]time.Duration `json:"trips,omitempty"`
	Probes map[string]time.Duration `json:"probes,omitempty"`
	// Unanswered has the IDs of the gateways that do not answer its probes.
	Unanswered []string `json:"unanswered,omitempty"`
}

// MaxReportBytes bounds a Report as JSON.
const MaxReportBytes = 768 << 10

// Trim halves the lists of a Report until it fits. Busy is the last to lose anything, as it keeps tasks running.
func (r *Report) Trim() {
	for {
		if encoded, _ := json.Marshal(r); len(encoded) <= MaxReportBytes { // it is of strings and numbers
			return
		}
		if len(r.Down)+len(r.Standby)+len(r.Unanswered)+len(r.Failing)+len(r.Probes)+len(r.Troubles) == 0 {
			r.Busy = half(r.Busy)
		}
		r.Down, r.Standby, r.Unanswered, r.Troubles = half(r.Down), half(r.Standby), half(r.Unanswered), half(r.Troubles)
		r.Failing, r.Probes = halfOf(r.Failing), halfOf(r.Probes)
	}
}

func half[T any](list []T) []T { return list[:len(list)/2] }

func halfOf[T any](all map[string]T) map[string]T {
	kept := map[string]T{}
	for _, key := range half(slices.Sorted(maps.Keys(all))) {
		kept[key] = all[key]
	}
	return kept
}

// Down is an endpoint that a gateway has found wanting.
type Down struct {
	Pool   string `json:"pool"`
	Task   string `json:"task"`
	Reason string `json:"reason"`
}
