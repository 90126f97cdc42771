package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// In a rollout each cluster with a share counts as a site, under a name that no site can have.
const clusterPrefix = "cluster/"

// untroubledDeadline is how long a cluster that reports no trouble may get no further, as it may be pulling.
const untroubledDeadline = 10 * time.Minute

// given reports whether a cluster has been told to run the app's template.
func given(app *state.App, share schemas.Share) bool {
	version := app.Numbered(share.Revision)
	return version != nil && version.Revision.Hash == app.Revision.Hash
}

// missing counts the Pods of a share that are not ready on the app's revision. As pending
// replicas do not, those that fit no node or that the cluster refuses to make hold up no rollout.
func missing(share schemas.Share, pods state.Pods) int {
	wanted := share.Replicas
	if pods.Trouble != "" {
		wanted = min(wanted, pods.All)
	}
	return max(wanted-pods.Updated-pods.Unschedulable, 0)
}

func (p *planner) surveyClusters(all sites) {
	stable, waves := p.app.Numbered(p.app.Rollout.Stable), p.app.Spec.Strategy.Waves
	fresh := stable == nil || stable.Revision == p.app.Revision || stable.Revision.Hash != p.app.Revision.Hash
	for _, share := range p.app.Division.OnClusters() {
		cluster, found := p.State.Clusters[share.Cluster], p.app.Division.Found[share.Cluster]
		if share.Replicas == 0 {
			continue
		}
		s := &site{name: clusterPrefix + share.Cluster, outdated: share.Replicas, wave: slices.IndexFunc(waves, func(w schemas.Wave) bool {
			return slices.Contains(w.Sites, cluster.Name) || len(w.SiteSelector) > 0 && match.Equal(w.SiteSelector).Unmet(cluster.Labels) == nil
		})}
		if all[s.name] = s; s.wave < 0 {
			s.wave = len(waves)
		}
		ready := cluster.State == schemas.ClusterReady
		if pods := found.Against(p.app.Revision); given(p.app, share) {
			s.outdated, s.updated, s.trouble = pods.Outdated, pods.Updated, pods.Trouble
			s.fresh, s.busy = count(fresh)*pods.Updated, count(fresh && ready)*(missing(share, pods)+pods.Outdated)
			if s.fresh > 0 && s.wave < len(waves) && waves[s.wave].SoakSeconds > 0 {
				s.soaked = found.Advanced.Add(time.Duration(waves[s.wave].SoakSeconds) * time.Second)
			}
		}
		s.reachable = count(ready) * s.outdated
	}
}

// Turns tells, of a cluster's share, which revision it should now have: the app's, unless that may not go there yet.
func Turns(w World, app *state.App) func(schemas.Share) *state.Version {
	p := planner{World: w, app: app}
	return func(share schemas.Share) *state.Version {
		had := app.Numbered(share.Revision)
		if had == nil && (app.Rollout.Active() || app.Halted()) {
			had = app.Numbered(app.Rollout.Stable)
		}
		switch {
		case had == nil, given(app, share), (had.Failure != "" || had.Undone) && (share.Revision == 0 || !p.frozen()):
			return app.Version()
		case p.frozen():
			return had
		case p.sites == nil:
			p.sites = p.survey(state.SortedTasks(app.Tasks))
		}
		if s := p.sites[clusterPrefix+share.Cluster]; s != nil && s.waiting {
			return had
		}
		return app.Version()
	}
}

// clustersGoing notes those in which an update is under way, or about to be.
func (p *planner) clustersGoing(going map[string]bool) {
	for _, share := range p.app.Division.OnClusters() {
		if s := p.sites[clusterPrefix+share.Cluster]; s != nil && s.reachable > 0 && !p.frozen() && (!s.waiting || given(p.app, share)) {
			going[s.name] = true
		}
	}
}

// stalled finds a cluster that has had the app's revision for too long without getting further.
func (p *planner) stalled() *schemas.Failure {
	for _, share := range p.app.Division.OnClusters() {
		if s := p.sites[clusterPrefix+share.Cluster]; s == nil || s.busy == 0 {
			continue
		}
		found, wait := p.app.Division.Found[share.Cluster], p.deadline(&p.app.Revision.Template)
		if found.Trouble == "" && p.app.Spec.ProgressDeadlineSeconds == 0 {
			wait = max(wait, untroubledDeadline)
		}
		since := latest(found.Advanced, p.State.Clusters[share.Cluster].Since, p.app.Rollout.Began, p.Awake)
		if p.due(since.Add(wait + time.Duration(p.app.Spec.MinReadySeconds)*time.Second)) {
			return &schemas.Failure{Message: fmt.Sprintf("the cluster %s got no further within %s: %s", share.Cluster, wait, cmp.Or(found.Trouble, "its Pods are not ready"))}
		}
	}
	return nil
}

// Shares is an app's division as users see it, or nil.
func Shares(app *state.App) *schemas.Division {
	d := app.Division
	if d == nil {
		return nil
	}
	view := &schemas.Division{Shares: make([]schemas.ShareStatus, len(d.Shares)), Unplaced: d.Unplaced, Refusals: d.Refusals, Policy: d.Policy}
	for i, share := range d.Shares {
		pods := d.Found[share.Cluster].Against(app.Revision)
		status := schemas.ShareStatus{Share: share, Ready: pods.Ready, Updated: pods.Updated, Pending: pods.Unschedulable, Trouble: pods.Trouble}
		if share.Cluster == "" {
			status.Pending = app.Pending.Count
			for _, task := range app.Tasks {
				serving := task.Serving() && !task.Orphan
				status.Ready, status.Updated = status.Ready+count(serving), status.Updated+count(serving && app.Current(task))
			}
		}
		view.Shares[i] = status
	}
	return view
}

// addClusters makes the view of an app's tasks one of the whole app.
func addClusters(view *schemas.App, app *state.App) {
	d := app.Division
	view.Division, view.Desired, view.Pending = Shares(app), app.Whole(), view.Pending+d.Unplaced
	sites := d.Share("")
	leaving := min(sites.Leaving, max(view.Updated-sites.Replicas, 0))
	view.Updated, view.Retiring = view.Updated-leaving, view.Retiring+leaving
	view.Converged = view.Converged && !app.Undivided() && d.Unplaced+sites.Leaving == 0
	for _, share := range d.OnClusters() {
		pods := d.Found[share.Cluster].Against(app.Revision)
		updated := min(pods.Updated, share.Replicas)
		view.Ready, view.Updated, view.Pending = view.Ready+pods.Ready, view.Updated+updated, view.Pending+pods.Unschedulable
		view.Retiring += pods.All - min(pods.All-pods.Outdated, share.Replicas)
		view.Converged = view.Converged && share.Leaving == 0 && updated == share.Replicas && pods.All == share.Replicas
		if pods.Trouble != "" && share.Replicas > 0 {
			view.Reasons = append(view.Reasons, schemas.ClusterRefusal{Cluster: share.Cluster, Reason: pods.Trouble}.String())
		}
	}
	if view.Pending > 0 {
		for _, refusal := range d.Refusals {
			view.Reasons = append(view.Reasons, refusal.String())
		}
	}
	if d.Unplaced > 0 && len(view.Reasons) == 0 {
		view.Reasons = []string{"no cluster takes " + units.Count(d.Unplaced, "replica")}
	}
}

// shifting reports whether replicas are moving between places, or about to.
func shifting(app *state.App) bool {
	d := app.Division
	return d != nil && (d.Rebalance || d.Unplaced+app.Pending.Count == 0 && slices.ContainsFunc(d.Shares, func(s schemas.Share) bool { return s.Leaving > 0 }))
}
