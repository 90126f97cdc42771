package routing

import (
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

// Down is an endpoint that a gateway has found wanting.
type Down struct {
	Pool   string `json:"pool"`
	Task   string `json:"task"`
	Reason string `json:"reason"`
}
