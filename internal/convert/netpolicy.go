package convert

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// controllerLabels are on a cluster's pods, and on no task.
var controllerLabels = append([]string{
	"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index",
}, serverLabels...)

func (b *batch) networkPolicy(o *object) {
	o.metadata()
	from := o.at("spec")
	o.origins[specPath] = from
	from.failHoles()
	var spec schemas.NetworkPolicySpec
	from.copyTo(&spec, "podSelector", "policyTypes")
	taskSelector(from.at("podSelector"))
	// Rules that are left out below must not change what it governs.
	if len(spec.PolicyTypes) == 0 {
		if spec.PolicyTypes = []schemas.PolicyType{schemas.Ingress}; len(from.at("egress").parts) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, schemas.Egress)
		}
	}
	policyRules(from.at("ingress"), "from", slices.Contains(spec.PolicyTypes, schemas.Ingress), func(peers []schemas.PolicyPeer, ports []schemas.PolicyPort) {
		spec.Ingress = append(spec.Ingress, schemas.IngressRule{From: peers, Ports: ports})
	})
	policyRules(from.at("egress"), "to", slices.Contains(spec.PolicyTypes, schemas.Egress), func(peers []schemas.PolicyPeer, ports []schemas.PolicyPort) {
		spec.Egress = append(spec.Egress, schemas.EgressRule{To: peers, Ports: ports})
	})
	b.admitNetwork(o, &spec)
}

// admitNetwork gives no manifest in a plan for a cluster's nodes, where it has no bearing.
func (b *batch) admitNetwork(o *object, spec any) {
	if o.admit(o.kind, spec); b.planning {
		o.Manifest = nil
	}
}

// failHoles refuses each empty item of a list, as a list of peers or ports without it may allow anything.
func (f *field) failHoles() {
	for _, index := range f.holes {
		(&field{object: f.object, parent: f, index: index}).fail("is empty", "remove its dash, or fill it in")
	}
	for _, part := range f.parts {
		part.failHoles()
	}
}

// policyRules reads those of one direction. One with only SCTP ports is left out whole, as with no ports it would allow all.
func policyRules(list *field, peersName string, governed bool, add func([]schemas.PolicyPeer, []schemas.PolicyPort)) {
	if !governed && len(list.parts) > 0 {
		list.warn("is left out, as policyTypes does not name this direction, so Kubernetes ignores it too", "add the direction there, or remove these rules")
		return
	}
	kept := 0
	for _, rule := range list.parts {
		var peers []schemas.PolicyPeer
		var ports []schemas.PolicyPort
		path, origins := specPath.Field(list.name).Index(kept), origins{}
		rule.at(peersName).copyTo(&peers)
		for _, peer := range rule.at(peersName).parts {
			taskSelector(peer.at("podSelector"))
			tenantSelector(peer.at("namespaceSelector"))
		}
		for _, port := range rule.at("ports").parts {
			if port.at("protocol").value == "SCTP" {
				port.warn("is left out, so SCTP stays closed", "use TCP or UDP, or a rule without ports")
				continue
			}
			origins[path.Field("ports").Index(len(ports))], ports = port, append(ports, schemas.PolicyPort{})
			port.copyTo(&ports[len(ports)-1])
		}
		if len(ports) > 0 || len(rule.at("ports").parts) == 0 {
			origins[path] = rule
			maps.Copy(list.object.origins, origins)
			add(peers, ports)
			kept++
		}
	}
}

// keysOf has the field of each label that a selector reads.
func keysOf(selector *field) map[string]*field {
	keys := map[string]*field{}
	for _, label := range selector.at("matchLabels").parts {
		keys[label.name] = label
	}
	for _, requirement := range selector.at("matchExpressions").parts {
		keys[requirement.at("key").value] = requirement.at("key")
	}
	return keys
}

func taskSelector(selector *field) {
	keys := keysOf(selector)
	for _, key := range controllerLabels {
		if at := keys[key]; at != nil {
			at.lose(loss{refused: true, instead: "no task gets the label " + key + ", so the policy would not select the same ones", remedy: "use a label of the pod's template"})
		}
	}
}

func tenantSelector(selector *field) {
	keys := keysOf(selector)
	if delete(keys, schemas.LabelTenant); len(keys) > 0 {
		selector.warn(fmt.Sprintf("reads the labels of Tenants, and not of Namespaces: %.200s", join(slices.Sorted(maps.Keys(keys)))),
			"have an admin put them on each Tenant, or select one by "+schemas.LabelTenant)
	}
}
