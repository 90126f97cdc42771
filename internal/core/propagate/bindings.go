package propagate

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/core/state"
)

const (
	grantPrefix = "clustergrant/"
	// admins stands for the name of a grant. No real one has a colon in it.
	admins = grant.Admins
	rbac   = "rbac.authorization.k8s.io"
)

func addBindings(s *state.State, bundles map[string][]bundle.Bundle) {
	all := bindings(admins, grant.Admins, "cluster-admin", nil)
	for name := range s.Clusters {
		bundles[name] = append(bundles[name], all)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Grants)) {
		spec := s.Grants[name]
		if spec.ClusterRole == "" {
			continue
		}
		b := bindings(name, grant.Group(name), spec.ClusterRole, spec.Namespaces)
		for _, cluster := range s.Clusters {
			if cluster.Meets(spec.Clusters) {
				bundles[cluster.Name] = append(bundles[cluster.Name], b)
			}
		}
	}
}

// bindings gives a group a ClusterRole in some namespaces or, with none, everywhere.
func bindings(name, group, role string, namespaces []string) bundle.Bundle {
	binding := func(kind, namespace string) json.RawMessage {
		// A binding's role cannot be changed, so another role makes another binding.
		metadata := kubeobject.Fields{"name": group + ":" + role}
		if namespace != "" {
			metadata["namespace"] = namespace
		}
		return kubeobject.Encode(kubeobject.Fields{
			"apiVersion": rbac + "/v1", "kind": kind, "metadata": metadata,
			"roleRef":  kubeobject.Fields{"apiGroup": rbac, "kind": "ClusterRole", "name": role},
			"subjects": []kubeobject.Fields{{"apiGroup": rbac, "kind": "Group", "name": group}},
		})
	}
	b := bundle.Bundle{Owner: grantPrefix + name, Revokes: true}
	for _, namespace := range namespaces {
		b.Objects = append(b.Objects, binding("RoleBinding", namespace))
	}
	if len(namespaces) == 0 {
		b.Objects = append(b.Objects, binding("ClusterRoleBinding", ""))
	}
	b.Version = bundle.Digest(b.Objects)
	return b
}
