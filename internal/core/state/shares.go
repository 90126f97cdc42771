package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Divided is what an event says of an app on clusters. Just one of Grounds and Found is set.
type Divided struct {
	// Grounds goes with the Shares of app.divided.
	Grounds *Grounds `json:"grounds,omitempty"`
	// Rebalanced is set if that answers a request to rebalance.
	Rebalanced bool `json:"rebalanced,omitempty"`
	// Found is that of app.observed.
	Found *Pods `json:"found,omitempty"`
}

// Grounds is what a division has beside its shares.
type Grounds struct {
	Unplaced int                      `json:"unplaced,omitzero"`
	Refusals []schemas.ClusterRefusal `json:"refusals,omitzero"`
	Policy   string                   `json:"policy,omitzero"`
}

// Division is how an app's replicas are shared. It is replaced, never changed. An app has one
// while its spec selects clusters, and after that until the last of its Pods has been replaced.
type Division struct {
	// Decided is the generation of the app for which it was, or 0.
	Decided uint64 `json:"decided,omitzero"`
	// Shares is in the order of the clusters' names, and so has the sites first.
	Shares []schemas.Share `json:"shares,omitzero"`
	Grounds
	// Rebalance is set from a request until its answer.
	Rebalance bool `json:"rebalance,omitzero"`
	// Found is by cluster, and has only those with a share.
	Found map[string]Found `json:"found,omitzero"`
}

// Pods is how those of an app stand in one cluster. Of one that is lost, none count.
type Pods struct {
	// Hash is that of the revision of which Updated are ready. Outdated are of another.
	Hash          string `json:"hash,omitzero"`
	All           int    `json:"all,omitzero"`
	Ready         int    `json:"ready,omitzero"`
	Updated       int    `json:"updated,omitzero"`
	Outdated      int    `json:"outdated,omitzero"`
	Unschedulable int    `json:"unschedulable,omitzero"`
	Trouble       string `json:"trouble,omitzero"`
}

// Against counts them as for a revision, which may be another than that of Hash.
func (p Pods) Against(revision *Revision) Pods {
	if p.Hash != revision.Hash {
		p.Hash, p.Updated, p.Outdated = revision.Hash, 0, p.All
	}
	return p
}

// Found is Pods, and when they last got further: to another revision, or to more of it.
type Found struct {
	Pods
	Advanced time.Time `json:"advanced,omitzero"`
}

// Share is that of a cluster or, for "", of the sites. It is empty if there is none, or no division.
func (d *Division) Share(cluster string) schemas.Share {
	if d != nil {
		if i := slices.IndexFunc(d.Shares, func(s schemas.Share) bool { return s.Cluster == cluster }); i >= 0 {
			return d.Shares[i]
		}
	}
	return schemas.Share{Cluster: cluster}
}

// OnClusters has the shares but for that of the sites. There may be no division.
func (d *Division) OnClusters() []schemas.Share {
	switch {
	case d == nil:
		return nil
	case len(d.Shares) > 0 && d.Shares[0].Cluster == "":
		return d.Shares[1:]
	}
	return d.Shares
}

// Revisions has the numbers of those that clusters run, or may still. Their versions and secrets must be kept.
func (d *Division) Revisions() (numbers []int) {
	for _, share := range d.OnClusters() {
		numbers = append(append(numbers, share.Revision), share.Former...)
	}
	return numbers
}

// ReadyOn has, by cluster, how many of the app's Pods are ready there. It leaves out those with none.
func (a *App) ReadyOn() (ready map[string]int) {
	for _, share := range a.Division.OnClusters() {
		if n := a.Division.Found[share.Cluster].Ready; n > 0 {
			if ready == nil {
				ready = map[string]int{}
			}
			ready[share.Cluster] = n
		}
	}
	return ready
}

// Undivided reports whether the app's latest change has yet to be shared out.
func (a *App) Undivided() bool { return a.Division != nil && a.Division.Decided != a.Generation }

// Whole is how many replicas the app wants in all, on sites and clusters.
func (a *App) Whole() int {
	if a.Spec.Clusters != nil {
		return *a.Spec.Replicas
	}
	return a.Desired
}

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
			next := *app.Division
			next.Shares = slices.DeleteFunc(slices.Clone(next.Shares), func(share schemas.Share) bool { return share.Cluster == cluster })
			next.Decided, next.Found = 0, maps.Clone(next.Found)
			delete(next.Found, cluster)
			app.Division = &next
		}
	}
}

// askRebalance keeps a request for the divider, which placement may be done with before that has seen it.
func askRebalance(app *App, e *Event) {
	if app.Division != nil && e.Actor != string(Placement) {
		next := *app.Division
		next.Rebalance = e.Type == schemas.EventAppRebalancing
		app.Division = &next
	}
}
