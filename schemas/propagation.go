package schemas

import (
	"encoding/json"
	"time"
)

// KindPropagation is the kind whose spec is a PropagationSpec. Only an admin may apply one.
const KindPropagation = "Propagation"

// What is decided or found of a Propagation. All but the first are about one Cluster.
const (
	EventPropagationChosen    EventType = "propagation.chosen" // its least loaded clusters
	EventPropagationDelivered EventType = "propagation.delivered"
	EventPropagationFailed    EventType = "propagation.failed"
	EventPropagationRemoved   EventType = "propagation.removed"
)

// What else is found as clusters are kept.
const (
	EventGrantFailing   EventType = "clustergrant.failing" // its bindings cannot be made, or removed, in a Cluster
	EventGrantRecovered EventType = "clustergrant.recovered"
	EventClusterAhead   EventType = "cluster.ahead" // it holds what the log lacks, and is left as it is
)

// PropagationSpec sends Kubernetes objects to attached clusters.
type PropagationSpec struct {
	Clusters *ClusterSelector `json:"clusters"`
	// LeastLoaded, if set, is how many of those get them.
	LeastLoaded *int `json:"leastLoaded,omitempty"`
	// Objects are whole Kubernetes objects of any kind.
	Objects []json.RawMessage  `json:"objects,omitempty"`
	Secrets []PropagatedSecret `json:"secrets,omitempty"`
	// Overrides take effect in their order.
	Overrides []ClusterOverride `json:"overrides,omitempty"`
	// MayDelete has those of Namespace and CustomResourceDefinition that are deleted when they leave it, with all that they hold.
	MayDelete []string `json:"mayDelete,omitempty"`
}

// PropagatedSecret is a Kubernetes Secret that has the type and values of a Skerry Secret.
type PropagatedSecret struct {
	// From names a Secret of Tenant.
	From   string `json:"from"`
	Tenant string `json:"tenant,omitempty"`
	// Namespace and Name are those in the cluster. Left out, Name is From.
	Namespace string `json:"namespace"`
	Name      string `json:"name,omitempty"`
}

// ClusterOverride changes some of a Propagation's objects in some clusters, by one of its two patches.
type ClusterOverride struct {
	Clusters *ClusterSelector `json:"clusters"`
	Target   ObjectTarget     `json:"target"`
	// MergePatch is as in RFC 7386, and JSONPatch as in RFC 6902.
	MergePatch json.RawMessage  `json:"mergePatch,omitempty"`
	JSONPatch  []PatchOperation `json:"jsonPatch,omitempty"`
}

// ObjectTarget picks the objects that have all of its fields.
type ObjectTarget struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// PatchOperation is one step of a JSON patch: add, remove or replace.
type PatchOperation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// DeliveryState is how a Propagation stands in one cluster.
type DeliveryState string

// The states of a Delivery.
const (
	DeliveryApplied  DeliveryState = "applied"
	DeliveryPending  DeliveryState = "pending"
	DeliveryFailed   DeliveryState = "failed"
	DeliveryAway     DeliveryState = "away"     // the cluster is not heard, and catches up when it is
	DeliveryRemoving DeliveryState = "removing" // the cluster is no longer to have it
)

// Propagation is how one stands.
type Propagation struct {
	Name string `json:"name"`
	// Manifest is nil if Deleted is set.
	Manifest *Manifest `json:"manifest,omitempty"`
	// Objects counts its Secrets too.
	Objects int `json:"objects"`
	// Deleted is set for one that is gone from the centre, but not yet from every cluster.
	Deleted bool `json:"deleted,omitempty"`
	// Message says why it goes to fewer clusters than it might.
	Message  string     `json:"message,omitempty"`
	Clusters []Delivery `json:"clusters"`
}

// Delivery is a Propagation in one cluster.
type Delivery struct {
	Cluster string        `json:"cluster"`
	State   DeliveryState `json:"state"`
	Since   time.Time     `json:"since,omitzero"`
	Message string        `json:"message,omitempty"`
	// Chosen is why the cluster counted as one of the least loaded.
	Chosen string `json:"chosen,omitempty"`
}
