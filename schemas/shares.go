package schemas

import "cmp"

// What is decided and found of an app on clusters.
const (
	EventAppDivided  EventType = "app.divided"  // its Shares are all that it now has
	EventAppObserved EventType = "app.observed" // its Pods in one Cluster stand otherwise
)

// RuntimeKubernetes is the runtime of a cluster, as a policy sees it.
const RuntimeKubernetes = "kubernetes"

// AppClusters lets an app's replicas run on the attached clusters that it selects.
type AppClusters struct {
	ClusterSelector
	// Sites, if false, keeps them off the sites.
	Sites *bool `json:"sites,omitempty"`
}

// Share is the part of an app's replicas that one cluster, or the sites together, are to run.
type Share struct {
	// Cluster is empty for the sites.
	Cluster  string `json:"cluster,omitempty"`
	Replicas int    `json:"replicas"`
	// Leaving are further ones, which go on running until those that replace them elsewhere are ready.
	Leaving int `json:"leaving,omitempty"`
	// Revision is the one that a cluster is to run, and Former those that it may still have Pods of.
	Revision int   `json:"revision,omitempty"`
	Former   []int `json:"former,omitempty"`
	// Reason says why Replicas last changed.
	Reason string `json:"reason,omitempty"`
}

// Runs is how many it is to have at present.
func (s Share) Runs() int { return s.Replicas + s.Leaving }

// Place names its cluster, or the sites.
func (s Share) Place() string { return cmp.Or(s.Cluster, "the sites") }

// ShareStatus is a Share, and how far it is.
type ShareStatus struct {
	Share
	// Of its Pods or tasks, Ready are ready, Updated are ready on the app's revision, and Pending fit no node.
	Ready   int `json:"ready"`
	Updated int `json:"updated"`
	Pending int `json:"pending"`
	// Trouble is why Pods are not made, placed or started, if that is known.
	Trouble string `json:"trouble,omitempty"`
}

// ClusterRefusal is why a cluster that an app selects takes no more of its replicas.
type ClusterRefusal struct {
	// Cluster is empty if it is about none in particular.
	Cluster string `json:"cluster,omitempty"`
	Reason  string `json:"reason"`
	Remedy  string `json:"remedy,omitempty"`
}

func (r ClusterRefusal) String() string {
	if r.Cluster == "" {
		return r.Reason
	}
	return "cluster " + r.Cluster + ": " + r.Reason
}

// Division is how an app's replicas are shared among clusters and the sites.
type Division struct {
	// Shares has the sites first, if they have one.
	Shares []ShareStatus `json:"shares"`
	// Unplaced are in no share, as the app keeps off the sites and no cluster takes them.
	Unplaced int `json:"unplaced,omitempty"`
	// Refusals are as of the last decision, which was under Policy.
	Refusals []ClusterRefusal `json:"refusals,omitempty"`
	Policy   string           `json:"policy,omitempty"`
}
