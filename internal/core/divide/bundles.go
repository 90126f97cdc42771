package divide

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// agentNamespace is where a cluster's agents usually run.
const agentNamespace = "skerry-system"

func owner(key state.AppKey) string { return "app/" + key.String() }

// hasNamespace reports whether a tenant's apps have one of their own to run in.
func hasNamespace(tenant string) bool {
	return len(bundle.Namespace(tenant)) <= schemas.MaxNameLength && bundle.Namespace(tenant) != agentNamespace
}

// rendered is a bundle, and what it was made of.
type rendered struct {
	bundle.Bundle
	from origin
}

// origin differs whenever a bundle might. What it points to is replaced, never changed.
type origin struct {
	spec     *schemas.AppSpec
	division *state.Division
	cluster  *state.Cluster
	frozen   bool
	digests  int
	// declared follows all that users apply, for a tenant whose NetworkPolicies may name others.
	declared uint64
}

// Bundles has, by cluster, those of the apps. It is called after the events of each Decide are in the state.
func (d *Divider) Bundles(s *state.State) map[string][]bundle.Bundle {
	all, kept := map[string][]bundle.Bundle{}, map[stake]rendered{}
	apps := divided(s)
	for _, app := range apps {
		for _, share := range app.Division.OnClusters() {
			r := renderer{State: s, app: app, share: share, cluster: s.Clusters[share.Cluster], version: app.Numbered(share.Revision), others: apps}
			from := origin{spec: app.Spec, division: app.Division, cluster: r.cluster, frozen: app.Rollout.Paused || app.Halted(), digests: len(r.version.Digests)}
			if len(s.Rules[app.Key.Tenant].Policies) > 0 {
				from.declared = max(s.Heads[state.Intents], s.Heads[state.GitOps])
			}
			key := stake{app.Key, share.Cluster}
			if kept[key] = d.rendered[key]; kept[key].from != from {
				kept[key] = rendered{r.bundle(from.frozen), from}
			}
			all[share.Cluster] = append(all[share.Cluster], kept[key].Bundle)
		}
	}
	d.rendered = kept
	return all
}

// renderer makes the bundle of one share.
type renderer struct {
	*state.State
	app     *state.App
	share   schemas.Share
	cluster *state.Cluster
	version *state.Version
	// others has all the apps on clusters.
	others []*state.App
	// configs and secrets are what the Pods made so far refer to.
	configs []object
	secrets []bundle.Secret
}

func (r *renderer) bundle(frozen bool) bundle.Bundle {
	// The Pods of former revisions must find their config for as long as they run.
	for _, number := range r.share.Former {
		if former := r.app.Numbered(number); former != nil {
			r.pod(former)
		}
	}
	template := r.pod(r.version)
	objects := slices.Concat(
		[]object{{APIVersion: "v1", Kind: "Namespace", Metadata: metadata{Name: r.namespace(), Labels: map[string]string{bundle.LabelTenant: r.app.Key.Tenant}}}},
		r.configs, []object{r.networkPolicy(), r.deployment(template, frozen)}, r.service())

	b, sum := bundle.Bundle{Owner: owner(r.app.Key), Secrets: r.secrets, Isolated: true}, sha256.New()
	for _, o := range objects {
		encoded, _ := json.Marshal(o) // strings and numbers always encode
		b.Objects = append(b.Objects, encoded)
		sum.Write(encoded)
	}
	for _, secret := range r.secrets {
		sum.Write([]byte(secret.Name))
	}
	// A status tells by its beginning which template it is about.
	b.Version = r.version.Revision.Hash + "-" + hex.EncodeToString(sum.Sum(nil)[:8])
	return b
}

func (r *renderer) namespace() string { return bundle.Namespace(r.app.Key.Tenant) }

// own has the labels that tell the app's objects and Pods from all others.
func (r *renderer) own() map[string]string {
	return map[string]string{bundle.LabelTenant: r.app.Key.Tenant, bundle.LabelApp: r.app.Key.Name}
}

func (r *renderer) object(apiVersion, kind, name string) object {
	return object{APIVersion: apiVersion, Kind: kind, Metadata: metadata{Name: name, Namespace: r.namespace(), Labels: r.own()}}
}

// nameFor is that of some config of the app's. No app's own name has a dot.
func (r *renderer) nameFor(content ...string) string {
	return r.app.Key.Name + "." + digest([]byte(strings.Join(content, "\x00")))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

func (r *renderer) deployment(template podTemplate, frozen bool) object {
	found, budget := r.app.Division.Found[r.share.Cluster], r.app.Spec.Strategy.RollingUpdate
	updating := found.Outdated > 0 && found.Hash == r.version.Revision.Hash
	// As on sites, an update without room for a Pod too many stops one first, unless the app has set a number.
	if budget.MaxUnavailable == "" && updating && found.Unschedulable > 0 && kinds.Amount("25%", r.share.Runs(), false) == 0 {
		budget.MaxUnavailable = "1"
	}
	o := r.object("apps/v1", "Deployment", r.app.Key.Name)
	o.Metadata.Annotations = map[string]string{"skerry/revision": strconv.Itoa(r.share.Revision)}
	o.Spec = deploymentSpec{
		Replicas: r.share.Runs(), Selector: schemas.LabelSelector{MatchLabels: r.own()}, Template: template,
		Strategy: strategy{Type: "RollingUpdate", RollingUpdate: budget}, MinReadySeconds: r.app.Spec.MinReadySeconds, RevisionHistoryLimit: 1,
		// Kubernetes wants it to be the longer. The app's own deadline is kept by the centre.
		ProgressDeadline: r.app.Spec.MinReadySeconds + 600,
		// One that is paused before it has begun makes no Pod.
		Paused: frozen && updating,
	}
	return o
}

func (r *renderer) service() []object {
	t := &r.version.Revision.Template
	if len(t.Ports) == 0 {
		return nil
	}
	spec := serviceSpec{Selector: r.own()}
	for _, port := range containerPorts(t) {
		spec.Ports = append(spec.Ports, schemas.ServicePort{Name: port.Name, Protocol: port.Protocol, Port: port.ContainerPort, TargetPort: schemas.IntOrString(port.Name)})
	}
	o := r.object("v1", "Service", r.app.Key.Name)
	o.Spec = spec
	return []object{o}
}
