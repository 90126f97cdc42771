// Package divide shares the replicas of apps among attached clusters and the sites, and says what each cluster is to run.
package divide

import (
	"context"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Input is all that a decision depends on.
type Input struct {
	State  *state.State
	Policy *policy.Policy
	Now    time.Time
	// Reports has the latest of each cluster that has answered in this term, and does not only tunnel.
	Reports map[string]*bundle.Report
	// Offers has the latest of each node. It is filled only while WantsOffers.
	Offers map[schemas.NodeID]schemas.Offer
}

// Divider lasts for one term of a leader. It is not safe for concurrent use.
type Divider struct{}

// New returns one that has seen nothing.
func New() *Divider { return &Divider{} }

// WantsOffers reports whether any decision reads the load of nodes.
func (d *Divider) WantsOffers(_ *state.State) bool { return false }

// Decide returns the events that apps need next; none once they are settled. It is called after
// each report and each change to an object or a cluster, and at least every second.
func (d *Divider) Decide(_ context.Context, _ Input) []state.Event { return nil }

// Bundles has, by cluster, those of the apps. It is called after the events of each Decide are in the state.
func (d *Divider) Bundles(_ *state.State) map[string][]bundle.Bundle { return nil }
