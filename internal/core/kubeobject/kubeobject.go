// Package kubeobject names, patches and merges Kubernetes objects of any kind, with no type for each.
package kubeobject

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// The kinds whose deletion takes other objects with it.
const (
	KindNamespace  = "Namespace"
	KindDefinition = "CustomResourceDefinition"
)

// Fields is a decoded object. Its numbers are json.Number, so that none is rounded.
type Fields = map[string]any

// Decode returns nil for anything but a JSON object.
func Decode(object json.RawMessage) (fields Fields) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if decoder.UseNumber(); decoder.Decode(&fields) != nil {
		return nil
	}
	return fields
}

// Encode gives equal objects equal bytes.
func Encode(fields Fields) json.RawMessage {
	object, _ := json.Marshal(fields) // what came from JSON always encodes
	return object
}

// Canonical is the same for a value of any type.
func Canonical(value json.RawMessage) json.RawMessage {
	encoded, _ := json.Marshal(Decode(fmt.Appendf(nil, `{"":%s}`, value))[""]) // what came from JSON always encodes
	return encoded
}

// Ref names an object, whichever version of its API it is read by.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Identify leaves empty what an object lacks, or has as anything but text.
func Identify(fields Fields) (ref Ref, version string) {
	metadata, _ := fields["metadata"].(Fields)
	version, _ = fields["apiVersion"].(string)
	if group, rest, grouped := strings.Cut(version, "/"); grouped {
		ref.Group, version = group, rest
	}
	ref.Kind, _ = fields["kind"].(string)
	ref.Namespace, _ = metadata["namespace"].(string)
	ref.Name, _ = metadata["name"].(string)
	return ref, version
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// IsNamespace reports whether it is one of Kubernetes' own, and not a custom kind of that name.
func (r Ref) IsNamespace() bool { return r.Group == "" && r.Kind == KindNamespace }

// IsDefinition is the same for a CustomResourceDefinition.
func (r Ref) IsDefinition() bool {
	return r.Group == "apiextensions.k8s.io" && r.Kind == KindDefinition
}

// IsSecret is the same for a Secret.
func (r Ref) IsSecret() bool { return r.Group == "" && r.Kind == "Secret" }

// IsDeployment is the same for a Deployment.
func (r Ref) IsDeployment() bool { return r.Group == "apps" && r.Kind == "Deployment" }

// IsNetworkPolicy is the same for a NetworkPolicy.
func (r Ref) IsNetworkPolicy() bool {
	return r.Group == "networking.k8s.io" && r.Kind == "NetworkPolicy"
}

// Meets reports whether a target picks the object.
func (r Ref) Meets(target schemas.ObjectTarget) bool {
	return r.Kind == target.Kind && (target.Namespace == "" || r.Namespace == target.Namespace) && (target.Name == "" || r.Name == target.Name)
}
