package schemas

// Share is the part of an app's replicas that one cluster, or the sites together, are to run.
type Share struct {
	// Cluster is empty for the sites.
	Cluster  string `json:"cluster,omitempty"`
	Replicas int    `json:"replicas"`
}
