package expose

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxEndpoints bounds what one cluster adds to every gateway's config: the ready Pods behind each path of each host.
const maxEndpoints = 50_000

// Facts is what Routes follow from. It shares only what the fold never changes, so a plan is made without holding that up.
type Facts struct {
	clusters map[string]*state.Cluster
	exports  map[string]state.Export
	routes   map[state.ObjectKey]schemas.Manifest
	// sources has the Secrets and CertificateIssuers that there are.
	sources map[state.ObjectKey]bool
}

// FactsOf takes them from a state.
func FactsOf(s *state.State) Facts {
	f := Facts{clusters: maps.Clone(s.Clusters), exports: maps.Clone(s.Exports.Clusters), routes: map[state.ObjectKey]schemas.Manifest{}, sources: map[state.ObjectKey]bool{}}
	for key, object := range s.Objects {
		switch key.Kind {
		case schemas.KindRoute:
			f.routes[key] = object.Manifest
		case schemas.KindSecret, schemas.KindCertificateIssuer:
			f.sources[key] = true
		}
	}
	return f
}

// Plan is what would bring the Routes in line with the Ingresses.
type Plan struct {
	// Deletes come first, as a host may have gone to another tenant. Puts are admitted, and in the order of their tenants.
	Deletes []state.ObjectKey
	Puts    []schemas.Manifest

	facts   Facts
	mergers map[state.ObjectKey]*merger
	refused map[state.ObjectKey]bool
	// troubles has the first of each Ingress that has any.
	troubles map[origin]string
}

// Plan merges the Ingresses by tenant and host. Clusters count in the order of their names, and a cluster's Ingresses from the oldest.
func (f Facts) Plan() *Plan {
	p := &Plan{facts: f, mergers: map[state.ObjectKey]*merger{}, refused: map[state.ObjectKey]bool{}, troubles: map[origin]string{}}
	for _, name := range slices.Sorted(maps.Keys(f.clusters)) {
		p.merge(f.clusters[name], f.exports[name])
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.mergers), state.CompareKeys) {
		old, exists := f.routes[key]
		switch m, err := p.mergers[key].manifest(); {
		case exists && !Kept(&old):
			p.Refuse(key, fmt.Sprintf("the route %s/%s has been taken over, as it lacks the annotation %s; delete it to hand it back", key.Tenant, key.Name, schemas.AnnotationIngressHost))
		case err != nil:
			p.Refuse(key, fmt.Sprintf("as a Route for %s: %v", p.mergers[key].spec.Hosts[0], err))
		case !bytes.Equal(old.Spec, m.Spec):
			p.Puts = append(p.Puts, m)
		}
	}
	for key, m := range f.routes {
		if p.mergers[key] == nil && Kept(&m) {
			p.Deletes = append(p.Deletes, key)
		}
	}
	slices.SortFunc(p.Deletes, state.CompareKeys)
	return p
}

func (p *Plan) trouble(of origin, why string) { p.troubles[of] = cmp.Or(p.troubles[of], why) }

func (p *Plan) merge(cluster *state.Cluster, export state.Export) {
	var fitting []string
	room := maxEndpoints
	for _, name := range OldestFirst(export.Ingresses) {
		endpoints := 0
		for _, group := range Groups(export.Ingresses[name]) {
			endpoints += len(export.Pods[group])
		}
		if p.trouble(origin{cluster.Name, name}, export.Ingresses[name].Fault); endpoints > room {
			p.trouble(origin{cluster.Name, name}, fmt.Sprintf("with it, the Pods behind each path of the cluster's hosts come to over %d; use fewer paths, or wildcards for the hosts", maxEndpoints))
		} else {
			fitting, room = append(fitting, name), room-endpoints
		}
	}
	// A default backend yields to the path / of even a younger Ingress.
	for _, defaults := range []bool{false, true} {
		for _, name := range fitting {
			for _, host := range export.Ingresses[name].Hosts {
				p.mergeHost(origin{cluster.Name, name}, cluster.Spec.IngressTenant, host, defaults)
			}
		}
	}
}

func (p *Plan) mergeHost(from origin, tenant string, host state.IngressHost, defaults bool) {
	fresh := newMerger(tenant, host.Name)
	m := cmp.Or(p.mergers[fresh.key], fresh)
	p.mergers[m.key] = m
	for _, path := range host.Paths {
		if path.Default == defaults {
			p.trouble(from, m.add(from, path))
		}
	}
	m.certify(host)
}

// Refuse notes why one of Puts was not accepted.
func (p *Plan) Refuse(route state.ObjectKey, why string) {
	p.refused[route] = true
	for _, from := range p.mergers[route].origins {
		p.trouble(from, why)
	}
}

// uncertified says why a host that asks for a certificate has none to come, or is "".
func (p *Plan) uncertified(m *merger) string {
	for _, entry := range m.spec.TLS {
		if entry.Issuer != "" && !p.facts.sources[state.ObjectKey{Kind: schemas.KindCertificateIssuer, Name: entry.Issuer}] {
			return fmt.Sprintf("%s has no HTTPS, as the centre has no CertificateIssuer %s; name one that it has in the annotation %s", m.spec.Hosts[0], entry.Issuer, schemas.AnnotationIssuer)
		}
		if entry.Issuer == "" && !p.facts.sources[state.ObjectKey{Kind: schemas.KindSecret, Tenant: m.key.Tenant, Name: entry.SecretName}] {
			return fmt.Sprintf("%s has no HTTPS, as a cluster's Secrets never leave it; make the Secret %s in the tenant %s at the centre, or add the annotation %s",
				m.spec.Hosts[0], entry.SecretName, m.key.Tenant, schemas.AnnotationIssuer)
		}
	}
	return ""
}

// Verdicts returns the events for those that have changed, once the plan has been carried out. It says nothing of an Ingress that has changed since.
func (p *Plan) Verdicts(s *state.State) (events []state.Event) {
	served := map[origin]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(p.mergers), state.CompareKeys) {
		for _, from := range p.mergers[key].origins {
			if !p.refused[key] {
				served[from] = true
				p.trouble(from, p.uncertified(p.mergers[key]))
			}
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(p.facts.clusters)) {
		planned, now := p.facts.exports[cluster].Ingresses, s.Exports.Clusters[cluster]
		for _, name := range slices.Sorted(maps.Keys(planned)) {
			from := origin{cluster, name}
			verdict := state.Verdict{State: schemas.IngressServed, Message: report.Text(p.troubles[from], report.MaxTextBytes)}
			if verdict.Message != "" && served[from] {
				verdict.State = schemas.IngressPartial
			} else if verdict.Message != "" {
				verdict.State = schemas.IngressRefused
			}
			if now.Ingresses[name] == planned[name] && now.Verdicts[name] != verdict {
				checked := about(schemas.EventIngressChecked, s.Clusters[cluster], name, Status(verdict))
				checked.Reason, checked.Exported.Verdict = string(verdict.State), &verdict
				events = append(events, checked)
			}
		}
	}
	return events
}
