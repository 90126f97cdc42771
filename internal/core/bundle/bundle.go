// Package bundle is what the centre wants in an attached cluster, and what that cluster's agent reports of it.
package bundle

import (
	"encoding/json"

	"github.com/skerry-edge/skerry/schemas"
)

// The labels of what Skerry runs for an app. Its Pods have LabelApp and LabelTenant too.
const (
	LabelTenant = "skerry/tenant"
	LabelApp    = "skerry/app"
)

// Namespace is where a tenant's apps run in a cluster.
func Namespace(tenant string) string { return "skerry-" + tenant }

// Bundle is all the objects that one owner wants in one cluster. An agent applies them, and deletes those that it no longer has.
type Bundle struct {
	// Owner is KIND/NAME or KIND/TENANT/NAME, in lower case.
	Owner string `json:"owner"`
	// Version is the owner's to choose. It differs whenever the rest does, and comes back in the Status.
	Version string `json:"version"`
	// Objects are whole Kubernetes objects. Several owners may have the same Namespace, which is never deleted for an app.
	Objects []json.RawMessage `json:"objects"`
	// Secrets become further objects as the bundle is sent, so that no value is in the fold.
	Secrets []Secret `json:"-"`
	// MayDelete has those of Namespace and CustomResourceDefinition that are deleted like any other kind. Otherwise they stay.
	MayDelete []string `json:"mayDelete,omitempty"`
	// Revokes has what left it deleted even while the rest fails. Otherwise that waits until all of it is applied.
	Revokes bool `json:"revokes,omitempty"`
	// Isolated keeps its Deployments from being applied until its NetworkPolicies have been, in some version.
	Isolated bool `json:"isolated,omitempty"`
	// Withheld says why it could not be made. What the owner has in the cluster then stays as it is, and this is the Error of its Status.
	Withheld string `json:"withheld,omitempty"`
}

// Secret is a Kubernetes Secret with the values of one version of a Skerry Secret.
type Secret struct {
	Namespace, Name, Type string
	Tenant, From          string
	Sealed                schemas.Sealed
}

// Status is how a bundle stands in a cluster.
type Status struct {
	// Version is the latest that the agent has tried, and Error is empty if all of it was applied.
	// It is empty until the agent has tried any, and for an owner whose objects are being deleted.
	Version string `json:"version"`
	Error   string `json:"error,omitempty"`
	// Deployments has those among its objects.
	Deployments []Deployment `json:"deployments,omitempty"`
}

// Deployment is the status of one.
type Deployment struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Observed is set once its controller has seen its latest generation.
	Observed bool `json:"observed"`
	// Replicas counts its Pods, Updated those of its latest template, and Unschedulable those that fit no node.
	Replicas      int `json:"replicas"`
	Updated       int `json:"updated"`
	Ready         int `json:"ready"`
	Unschedulable int `json:"unschedulable"`
	// Trouble is why Pods are not made, placed or started, if that is known.
	Trouble string `json:"trouble,omitempty"`
}

// Report is all that an agent says of its cluster. The centre has checked and bounded it.
type Report struct {
	// Load is nil until the agent has listed the nodes and Pods.
	Load *schemas.ClusterLoad `json:"load,omitempty"`
	// Bundles is by owner.
	Bundles map[string]Status `json:"bundles"`
}
