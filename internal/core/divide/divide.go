// Package divide shares the replicas of apps among attached clusters and the sites, and says what each cluster is to run.
//
// A place is one cluster, or all the sites together. Each is weighed by its room for the app and by the
// policy's score, and gets replicas in proportion. A share then stays as it is until something speaks
// against it. The replicas that it loses go on running, as Leaving, until their replacements are ready.
package divide

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/place"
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
// All that it remembers is for how long things have been so, which a successor counts afresh.
type Divider struct {
	began  time.Time
	placer *place.Placer
	apps   map[state.AppKey]*memory
	// unheard has since when each cluster has been ready without a report.
	unheard map[string]time.Time
	// rehearsal is set if nothing takes time. It has the Pods that there were as it began.
	rehearsal map[stake]int
	rendered  map[stake]rendered
}

// stake is one app in one cluster.
type stake struct {
	state.AppKey
	cluster string
}

// memory is that of one app.
type memory struct {
	// opened is when it was last looked at in full, reviewed when its places were weighed, and divided when that came to an event.
	opened, reviewed, divided time.Time
	places                    map[string]*watch
}

// New returns one that has seen nothing.
func New() *Divider {
	return &Divider{placer: place.New(), apps: map[state.AppKey]*memory{}, unheard: map[string]time.Time{}}
}

// Rehearsal returns one for a plan. It waits for nothing, and finds each Pod ready as soon as it is asked for. Of reports it reads only the load.
func Rehearsal(s *state.State) *Divider {
	d := New()
	d.rehearsal = map[stake]int{}
	for key, app := range s.Apps {
		for _, share := range app.Division.OnClusters() {
			d.rehearsal[stake{key, share.Cluster}] = app.Division.Found[share.Cluster].All
		}
	}
	return d
}

// Needed reports whether any app has a division.
func Needed(s *state.State) bool {
	for _, app := range s.Apps {
		if app.Division != nil {
			return true
		}
	}
	return false
}

// WantsOffers reports whether any decision reads the load of nodes.
func (d *Divider) WantsOffers(s *state.State) bool {
	for _, app := range s.Apps {
		if app.Division != nil && app.OnSites() {
			return true
		}
	}
	return false
}

// divided lists the apps that have a division, the most important first.
func divided(s *state.State) (apps []*state.App) {
	for _, app := range s.Apps {
		if app.Division != nil {
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b *state.App) int {
		if a.Spec.Priority != b.Spec.Priority {
			return b.Spec.Priority - a.Spec.Priority
		}
		return a.Key.Compare(b.Key)
	})
	return apps
}

// pass is one call of Decide.
type pass struct {
	*Divider
	Input
	ctx context.Context
	// clusters is in the order of their names.
	clusters []*state.Cluster
	// unseen is, by cluster, what has been promised and does not show in its report yet.
	unseen map[string]claim
	// offered is set once the placer has heard the offers.
	offered bool
	events  []state.Event
}

// Decide returns the events that apps need next; none once they are settled. It is called after
// each report and each change to an object or a cluster, and at least every second.
func (d *Divider) Decide(ctx context.Context, in Input) []state.Event {
	if d.began.IsZero() {
		d.began = in.Now
	}
	maps.DeleteFunc(d.apps, func(key state.AppKey, _ *memory) bool {
		return in.State.Apps[key] == nil || in.State.Apps[key].Division == nil
	})
	p := &pass{Divider: d, Input: in, ctx: ctx, unseen: map[string]claim{}}
	p.listClusters()
	var all []*division
	for _, app := range divided(in.State) {
		if !p.atRest(app) {
			all = append(all, p.open(app))
		}
	}
	if len(all) > 0 {
		in.Policy.Renew()
	}
	for _, v := range all {
		v.decide()
	}
	return p.events
}

// atRest reports whether an app has all that it wants, and has been looked at of late. Most have, whenever a report comes.
func (p *pass) atRest(app *state.App) bool {
	m, d := p.apps[app.Key], app.Division
	if m == nil || p.rehearsal != nil || p.Now.Sub(m.opened).Abs() >= p.pace() || app.Spec.Clusters == nil || app.Undivided() || d.Rebalance ||
		d.Unplaced+app.Pending.Count+d.Share("").Leaving > 0 {
		return false
	}
	for _, share := range d.OnClusters() {
		c, w := p.State.Clusters[share.Cluster], m.places[share.Cluster]
		done := state.Pods{Hash: app.Revision.Hash, All: share.Replicas, Ready: share.Replicas, Updated: share.Replicas}
		if w == nil || w.seen != c || share.Leaving+len(share.Former) > 0 || d.Found[c.Name].Pods != done {
			return false
		}
		if pods, known := p.observe(app, c); !known || pods != done {
			return false
		}
	}
	return true
}

func (p *pass) listClusters() {
	unheard := map[string]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(p.State.Clusters)) {
		c := p.State.Clusters[name]
		if p.clusters = append(p.clusters, c); c.State == schemas.ClusterReady && p.load(c) == nil && !p.State.ClusterHeld(name) {
			if unheard[name] = p.unheard[name]; unheard[name].IsZero() {
				unheard[name] = p.Now
			}
		}
	}
	p.unheard = unheard
}

// load is nil unless the cluster is ready, and has reported one.
func (p *pass) load(c *state.Cluster) *schemas.ClusterLoad {
	if report := p.Reports[c.Name]; report != nil && c.State == schemas.ClusterReady {
		return report.Load
	}
	return nil
}

// firstReport is how long a cluster that is ready is waited for, before replicas are divided without it.
const firstReport = 5 * time.Second

// The times below follow the fleet's. By default they are 5 s, 30 s, 2 min and 5 min.

// pace is the usual time between two events of one kind about one app.
func (p *pass) pace() time.Duration { return p.State.Timings.OfferEvery() }

// patience is how long replicas may fit no node, before they go elsewhere.
func (p *pass) patience() time.Duration { return max(6*p.pace(), 2*time.Second) }

// forbearance is how long they may fail in one cluster, while they work in another place.
func (p *pass) forbearance() time.Duration { return 4 * p.patience() }

// endurance is how long a cluster may be overloaded, unheard or without the right to an app, and how long one that has failed it is avoided.
func (p *pass) endurance() time.Duration { return 10 * p.patience() }

// lasted reports whether something that began at a time, if it has, has gone on for so long.
func (p *pass) lasted(since time.Time, wait time.Duration) bool {
	return !since.IsZero() && p.Now.Sub(since) >= wait
}

// clock keeps since when something has been so.
func (p *pass) clock(since *time.Time, is bool) {
	if !is {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = p.Now
	}
}

// emit takes the rest of the event's data.
func (p *pass) emit(app *state.App, kind schemas.EventType, data schemas.EventData, divided state.Divided) {
	data.Actor, data.Tenant, data.App = string(state.Placement), app.Key.Tenant, app.Key.Name
	p.events = append(p.events, state.Event{Type: kind, EventData: data, Generation: app.Generation, Divided: &divided})
}
