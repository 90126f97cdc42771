package state

import (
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

// OnSites reports whether the sites may have a share.
func (a *App) OnSites() bool {
	return a.Spec.Clusters == nil || a.Spec.Clusters.Sites == nil || *a.Spec.Clusters.Sites
}

// Whole is how many replicas the app wants in all, on sites and clusters.
func (a *App) Whole() int {
	if a.Spec.Clusters != nil {
		return *a.Spec.Replicas
	}
	return a.Desired
}
