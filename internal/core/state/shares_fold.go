package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// followClusters prepares for an app's next spec. The sites keep what they have until that is divided.
func followClusters(app *App, next *ObjectChange) {
	switch template := &next.revision.Template; {
	case template.Job || template.Leased():
		app.Division = nil // no Pod may outlast its replacement
	case next.spec.Clusters != nil && (app.Spec == nil || app.Spec.Clusters == nil):
		var division Division
		if app.Division != nil {
			division = *app.Division
		}
		if division.Shares = division.OnClusters(); app.Desired > 0 {
			division.Shares = slices.Concat([]schemas.Share{{Replicas: app.Desired, Reason: "they had them before the app selected clusters"}}, division.Shares)
		}
		app.Division = &division
	}
}

// divideAlone stands in for the divider in a fleet without clusters, where none need run and there is nothing to weigh.
func (s *State) divideAlone(app *App) {
	if app.Division == nil || len(s.Clusters) > 0 {
		return
	}
	if app.Spec.Clusters == nil {
		app.Division = nil
		return
	}
	next := Division{Decided: app.Generation, Grounds: Grounds{Refusals: []schemas.ClusterRefusal{{Reason: "no cluster is attached", Remedy: "run skerry cluster add NAME"}}}}
	sites := schemas.Share{Replicas: app.Whole(), Reason: "there is no other place"}
	if !app.OnSites() {
		next.Unplaced, sites = app.Whole(), schemas.Share{Leaving: app.Wants(""), Reason: "the app keeps off the sites"}
	}
	if sites.Runs() > 0 {
		next.Shares = []schemas.Share{sites}
	}
	app.Division = &next
	app.Desired = app.Wants("")
}

func (s *State) applyDivided(a *Applied) bool {
	e := a.Event
	app := s.LiveApp(e.AppKey())
	if app == nil || app.Division == nil {
		return false
	}
	next := *app.Division
	switch pods := e.Divided.Found; {
	case pods != nil && e.Cluster != "" && next.Share(e.Cluster).Runs() > 0:
		found := next.Found[e.Cluster]
		if pods.Hash != found.Hash || pods.Updated > found.Updated {
			found.Advanced = a.Time
		}
		found.Pods = *pods
		next.Found = with(next.Found, e.Cluster, found)
	case e.Divided.Grounds != nil && e.Generation == app.Generation:
		next.Decided, next.Shares, next.Grounds, next.Rebalance = e.Generation, e.Shares, *e.Divided.Grounds, next.Rebalance && !e.Divided.Rebalanced
		if slices.ContainsFunc(next.OnClusters(), func(share schemas.Share) bool {
			return s.Clusters[share.Cluster] == nil || app.Numbered(share.Revision) == nil
		}) {
			return false
		}
		next.Found = next.foundOfShares(app.Division, a.Time)
	default:
		return false
	}
	if app.Division = &next; app.Spec.Clusters != nil {
		app.Desired = app.Wants("")
	} else if len(next.OnClusters()) == 0 {
		app.Division = nil
	}
	return true
}

// foundOfShares drops what was found of those that are gone. One that is given more, or another revision, has its time afresh.
func (d *Division) foundOfShares(before *Division, now time.Time) map[string]Found {
	all := map[string]Found{}
	for _, share := range d.OnClusters() {
		found, had := before.Found[share.Cluster], before.Share(share.Cluster)
		if share.Revision != had.Revision || share.Replicas > had.Replicas {
			found.Advanced = now
		}
		all[share.Cluster] = found
	}
	return all
}

// forgetShares takes those of a cluster that is gone, and has their apps divided again.
func (s *State) forgetShares(cluster string) {
	for _, app := range s.Apps {
		if app.Division.Share(cluster).Runs() > 0 {
			if s.divideAlone(app); app.Division == nil {
				continue
			}
			next := *app.Division
			next.Shares = slices.DeleteFunc(slices.Clone(next.Shares), func(share schemas.Share) bool { return share.Cluster == cluster })
			next.Decided, next.Found = 0, maps.Clone(next.Found)
			delete(next.Found, cluster)
			app.Division = &next
		}
	}
}

// askRebalance keeps a request for the divider, which placement may be done with before that has seen it.
func (s *State) askRebalance(app *App, e *Event) {
	if app.Division != nil && len(s.Clusters) > 0 && e.Actor != string(Placement) {
		next := *app.Division
		next.Rebalance = e.Type == schemas.EventAppRebalancing
		app.Division = &next
	}
}
