// Package nodelabels has MetricLabels label the nodes of attached clusters.
//
// The leader gives one agent of each cluster its orders, and then calls for a round at each interval. The Nodes themselves hold
// what was found and since when, so any agent can go on from there. One that hears no more lets the labels expire.
package nodelabels

import (
	"github.com/skerry-edge/skerry/internal/agentcall"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/schemas"
)

const maxCallBytes = 32 << 20

var (
	// giveOrders returns once the Nodes have nothing of any other metric.
	giveOrders = agentcall.Method[orders, struct{}]{Path: "/nodelabels/v1/orders", MaxBytes: maxCallBytes}
	runRound   = agentcall.Method[round, measure.Result]{Path: "/nodelabels/v1/round", MaxBytes: maxCallBytes}
)

// orders has all the MetricLabels that select the cluster, by name.
type orders struct {
	// Standby is set for an agent that is to leave the Nodes to another.
	Standby bool             `json:"standby,omitempty"`
	Metrics map[string]order `json:"metrics,omitempty"`
}

type order struct {
	Generation uint64           `json:"generation"`
	Manifest   schemas.Manifest `json:"manifest"`
}

// round has an answer if the centre has asked Prometheus.
type round struct {
	Cluster    string           `json:"cluster"`
	Name       string           `json:"name"`
	Generation uint64           `json:"generation"`
	Answer     *measure.Excerpt `json:"answer,omitempty"`
}

// metric is one generation of a MetricLabel.
type metric struct {
	kinds.MetricLabel
	generation uint64
}
