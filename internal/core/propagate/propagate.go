// Package propagate says what Propagations and ClusterGrants want in each attached cluster, and concludes how that stands.
package propagate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const propagationPrefix = "propagation/"

// Planner lasts for one term of a leader. It is not safe for concurrent use.
type Planner struct {
	plans map[string]*plan
	// made has the bundles of the last call to Bundles, by owner and version. Most clusters share one.
	made map[[2]string]bundle.Bundle
	// waiting is since when each choice has been put off for loads that are not known.
	waiting map[string]time.Time
}

// New returns one that has seen nothing.
func New() *Planner { return &Planner{waiting: map[string]time.Time{}} }

// plan is one generation of a Propagation, decoded.
type plan struct {
	schemas.PropagationSpec
	name       string
	generation uint64
	// digest stands for what every cluster gets, and overrides has one for each of those.
	digest    string
	overrides []string
}

func decode(s *state.State, name string) *plan {
	p := &plan{name: name, generation: s.Deliveries.Propagations[name].Generation}
	_ = json.Unmarshal(s.Objects[state.ObjectKey{Kind: schemas.KindPropagation, Name: name}].Manifest.Spec, &p.PropagationSpec) // it was admitted
	p.digest = bundle.Digest(schemas.PropagationSpec{Objects: p.Objects, Secrets: p.Secrets, MayDelete: p.MayDelete})
	for _, override := range p.Overrides {
		override.Clusters = nil
		p.overrides = append(p.overrides, bundle.Digest(override))
	}
	return p
}

// current has the plans of the state, by name.
func (p *Planner) current(s *state.State) []*plan {
	plans, before := make([]*plan, 0, len(s.Deliveries.Propagations)), p.plans
	p.plans = make(map[string]*plan, cap(plans))
	for _, name := range slices.Sorted(maps.Keys(s.Deliveries.Propagations)) {
		known := before[name]
		if known == nil || known.generation != s.Deliveries.Propagations[name].Generation {
			known = decode(s, name)
		}
		p.plans[name], plans = known, append(plans, known)
	}
	return plans
}

func (p *plan) owner() string { return propagationPrefix + p.name }

// goesTo reports whether a cluster is to have it. Until the least loaded are chosen, those that have it keep it.
func (p *plan) goesTo(s *state.State, cluster *state.Cluster) bool {
	chosen := s.Deliveries.Propagations[p.name].Chosen
	_, among := chosen[cluster.Name]
	_, has := s.Deliveries.Found[cluster.Name][p.owner()]
	return cluster.Meets(p.Clusters) && (p.LeastLoaded == nil || among || len(chosen) == 0 && has)
}

// secrets has those that it sends, as they now are, or else why one cannot be.
func (p *plan) secrets(s *state.State) (secrets []bundle.Secret, missing string) {
	for _, wanted := range p.Secrets {
		object := s.Objects[state.ObjectKey{Kind: schemas.KindSecret, Tenant: wanted.Tenant, Name: wanted.From}]
		if object == nil {
			return nil, fmt.Sprintf("the tenant %s has no Secret %s; create it, or take it out of spec.secrets", wanted.Tenant, wanted.From)
		}
		secret := bundle.Secret{Namespace: wanted.Namespace, Name: wanted.Name, Tenant: wanted.Tenant, From: wanted.From}
		spec := schemas.SecretSpec{Sealed: &secret.Sealed}
		_ = json.Unmarshal(object.Manifest.Spec, &spec) // it was admitted
		secret.Type = spec.Type
		secrets = append(secrets, secret)
	}
	return secrets, ""
}

// version follows what a cluster gets and nothing else, so that a change for one leaves the others alone.
func (p *plan) version(cluster *state.Cluster, secrets []bundle.Secret, missing string) string {
	parts := []string{p.digest, missing}
	for _, secret := range secrets {
		parts = append(parts, secret.Type, secret.Sealed.Version)
	}
	for i := range p.Overrides {
		if cluster.Meets(p.Overrides[i].Clusters) {
			parts = append(parts, p.overrides[i])
		}
	}
	return bundle.Digest(parts)
}

// objects has them with a cluster's overrides, or else why those do not go together.
func (p *plan) objects(cluster *state.Cluster) (objects []json.RawMessage, trouble string) {
	objects = slices.Clone(p.Objects)
	var refs []kubeobject.Ref
	for i := range p.Overrides {
		override := &p.Overrides[i]
		if !cluster.Meets(override.Clusters) {
			continue
		}
		for _, object := range objects[len(refs):] {
			ref, _ := kubeobject.Identify(kubeobject.Decode(object))
			refs = append(refs, ref)
		}
		for at, ref := range refs {
			if !ref.Meets(override.Target) {
				continue
			}
			var err error
			if objects[at], err = kubeobject.Patch(objects[at], override); err != nil {
				return nil, fmt.Sprintf("an override does not fit %s as those before it leave that here: %v; change spec.overrides", ref, err)
			}
		}
	}
	return objects, ""
}

// Bundles has, by cluster, those of the grants and the Propagations.
func (p *Planner) Bundles(s *state.State) map[string][]bundle.Bundle {
	bundles, before := make(map[string][]bundle.Bundle, len(s.Clusters)), p.made
	p.made = map[[2]string]bundle.Bundle{}
	addBindings(s, bundles)
	for _, plan := range p.current(s) {
		secrets, missing := plan.secrets(s)
		for name, cluster := range s.Clusters {
			if !plan.goesTo(s, cluster) {
				continue
			}
			key := [2]string{plan.owner(), plan.version(cluster, secrets, missing)}
			b, made := p.made[key]
			if !made {
				b, made = before[key]
			}
			if !made {
				b = bundle.Bundle{Owner: key[0], Version: key[1], MayDelete: plan.MayDelete, Withheld: missing}
				if missing == "" {
					b.Objects, b.Withheld = plan.objects(cluster)
				}
				if b.Withheld == "" {
					b.Secrets = secrets
				}
			}
			p.made[key], bundles[name] = b, append(bundles[name], b)
		}
	}
	return bundles
}
