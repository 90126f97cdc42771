package schemas

// KindPropagation is the kind whose spec is a PropagationSpec. Only an admin may apply one.
const KindPropagation = "Propagation"

// PropagationSpec sends Kubernetes objects to attached clusters.
type PropagationSpec struct {
	Clusters *ClusterSelector `json:"clusters"`
}
