package divide

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxRefusals bounds those in an event, and maxNamed the shares in its message.
	maxRefusals = 8
	maxNamed    = 8
	// maxFormer bounds the earlier revisions whose config a cluster keeps.
	maxFormer = 3
)

// division is the work on one app in one pass.
type division struct {
	*pass
	*memory
	app *state.App
	// lots has the sites, and then the clusters that have a share or that the app may use.
	lots []*lot
	turn func(schemas.Share) *state.Version
	// weighed is set once the lots know their room. It is unfinished if that could not be told yet.
	weighed, unfinished bool
}

// lot is an app's part in one place.
type lot struct {
	// Share is what it is to have.
	schemas.Share
	had schemas.Share
	// cluster is nil for the sites.
	cluster *state.Cluster
	*watch
	pods  state.Pods
	known bool
	// version is the one that further Pods would have.
	version *state.Version

	// most is how many replicas it could have, and calm how many without being a last resort.
	most, calm int
	weight     float64
	// merit is why it gets replicas, and refusal why it gets no more.
	merit   string
	refusal schemas.ClusterRefusal
}

// open reads how an app stands, and counts what it has been promised against the clusters.
func (p *pass) open(app *state.App) *division {
	if p.apps[app.Key] == nil {
		p.apps[app.Key] = &memory{}
	}
	v := &division{pass: p, memory: p.apps[app.Key], app: app, turn: workload.Turns(workload.World{State: p.State, Now: p.Now}, app)}
	watches := map[string]*watch{}
	add := func(name string, c *state.Cluster) *lot {
		if watches[name] = v.places[name]; watches[name] == nil {
			watches[name] = &watch{}
		}
		share := app.Division.Share(name)
		watches[name].seen = c
		v.lots = append(v.lots, &lot{Share: share, had: share, cluster: c, watch: watches[name]})
		return v.lots[len(v.lots)-1]
	}
	sites := add("", nil)
	sites.pods, sites.known = onNodes(app), true
	for _, c := range p.clusters {
		if app.Division.Share(c.Name).Runs() == 0 && (!v.selects(c) || !c.Hosts(app.Key.Tenant)) {
			continue
		}
		l := add(c.Name, c)
		if l.pods, l.known = p.observe(app, c); l.Runs() > 0 {
			made := l.pods.All
			if p.rehearsal != nil {
				made = p.rehearsal[stake{app.Key, c.Name}]
			}
			p.promise(c.Name, &app.Numbered(l.Revision).Revision.Template, l.Runs()-made)
		}
	}
	v.places, v.opened = watches, p.Now
	return v
}

func (v *division) selects(c *state.Cluster) bool {
	return v.app.Spec.Clusters != nil && c.Meets(&v.app.Spec.Clusters.ClusterSelector)
}

func (v *division) decide() {
	d := v.app.Division
	next, ready := v.next()
	changed := ready && (v.app.Undivided() || d.Rebalance || !slices.EqualFunc(next.Shares, d.Shares, func(a, b schemas.Share) bool { return reflect.DeepEqual(a, b) }) ||
		next.Unplaced != d.Unplaced || v.weighed && v.pending() && !slices.Equal(next.Refusals, d.Refusals))
	if changed && v.dawdles(&next) {
		changed = false
	}
	// What a decision rests on is recorded with it.
	for _, l := range v.lots {
		v.record(l, changed)
	}
	if !changed {
		return
	}
	for _, l := range v.lots[1:] {
		if more := l.Runs() - l.had.Runs(); more > 0 {
			v.promise(l.Cluster, &l.version.Revision.Template, more)
		}
	}
	v.divided = v.Now
	v.emit(v.app, schemas.EventAppDivided, schemas.EventData{Shares: next.Shares, Message: describe(&next)}, state.Divided{Grounds: &next.Grounds, Rebalanced: d.Rebalance})
}

// pending reports whether some replicas fit nowhere.
func (v *division) pending() bool {
	return v.app.Division.Unplaced > 0 || slices.ContainsFunc(v.lots, func(l *lot) bool { return l.pods.Unschedulable > 0 })
}

// dawdles reports whether a change is only a step of a move, and comes too soon after the last.
func (v *division) dawdles(next *state.Division) bool {
	d := v.app.Division
	return v.rehearsal == nil && !v.app.Undivided() && !d.Rebalance && next.Unplaced == d.Unplaced && v.Now.Sub(v.divided).Abs() < v.pace() &&
		slices.EqualFunc(next.Shares, d.Shares, func(a, b schemas.Share) bool {
			return a.Cluster == b.Cluster && a.Replicas == b.Replicas && a.Revision == b.Revision && (a.Leaving > 0) == (b.Leaving > 0) && len(a.Former) == len(b.Former)
		})
}

// next works out the division, unless something must be heard first.
func (v *division) next() (next state.Division, ready bool) {
	if v.app.Spec.Clusters == nil && v.app.Counted != v.app.Generation {
		return next, false
	}
	for _, l := range v.lots {
		v.review(l)
	}
	if next.Unplaced = v.reshare(); v.unfinished {
		return next, false
	}
	v.bridge(next.Unplaced)
	for _, l := range v.lots {
		if v.revise(l); l.Runs() > 0 {
			next.Shares = append(next.Shares, l.Share)
		}
	}
	if next.Refusals, next.Policy = v.app.Division.Refusals, v.app.Division.Policy; v.weighed {
		next.Refusals, next.Policy = v.refusals(), v.Policy.Version()
	}
	return next, true
}

// revise gives a cluster the revision whose turn it is, and keeps the earlier ones while it has Pods of them.
func (v *division) revise(l *lot) {
	switch {
	case l.cluster == nil || l.Runs() == 0:
	case l.had.Runs() == 0:
		l.Revision = l.version.Revision.Number
	case l.Replicas > 0 && l.version != nil && l.version.Revision.Number != l.Revision:
		former := slices.DeleteFunc(append(slices.Clone(l.Former), l.Revision), func(n int) bool { return n == l.version.Revision.Number })
		// The oldest is the likeliest to be serving.
		if len(former) > maxFormer {
			former = slices.Delete(former, 1, 2)
		}
		l.Revision, l.Former = l.version.Revision.Number, former
	case l.known && l.pods.Outdated == 0 && l.pods.Hash == v.app.Numbered(l.Revision).Revision.Hash:
		l.Former = nil
	}
}

func (v *division) refusals() (all []schemas.ClusterRefusal) {
	selector := v.app.Spec.Clusters
	if selector == nil {
		return nil
	}
	for _, l := range v.lots[1:] {
		if l.refusal.Reason != "" && v.selects(l.cluster) && l.cluster.Hosts(v.app.Key.Tenant) {
			all = append(all, l.refusal)
		}
	}
	// A tenant is not told which clusters there are beside those that host it.
	const hosting = "see skerry get clusters; an admin adds a tenant to a Cluster's spec.tenants"
	for _, name := range selector.Names {
		if c := v.State.Clusters[name]; c == nil || !c.Hosts(v.app.Key.Tenant) {
			all = append(all, schemas.ClusterRefusal{Cluster: name, Reason: "is not attached, or does not host the tenant " + v.app.Key.Tenant, Remedy: hosting})
		}
	}
	if len(all) == 0 && !slices.ContainsFunc(v.lots[1:], func(l *lot) bool { return v.selects(l.cluster) && l.cluster.Hosts(v.app.Key.Tenant) }) {
		return []schemas.ClusterRefusal{{Reason: "no cluster that hosts the tenant " + v.app.Key.Tenant + " matches spec.clusters", Remedy: hosting}}
	}
	if len(all) > maxRefusals {
		all = append(all[:maxRefusals-1], schemas.ClusterRefusal{Reason: fmt.Sprintf("%d more clusters take no more", len(all)-maxRefusals+1)})
	}
	return all
}

func describe(d *state.Division) string {
	var parts []string
	for _, share := range d.Shares[:min(len(d.Shares), maxNamed)] {
		part := fmt.Sprintf("%d on %s", share.Replicas, share.Place())
		if share.Leaving > 0 {
			part += fmt.Sprintf(" (and %d leaving)", share.Leaving)
		}
		parts = append(parts, part)
	}
	if more := len(d.Shares) - maxNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more shares", more))
	}
	if d.Unplaced > 0 || len(parts) == 0 {
		parts = append(parts, fmt.Sprintf("%d pending", d.Unplaced))
	}
	return strings.Join(parts, ", ")
}
