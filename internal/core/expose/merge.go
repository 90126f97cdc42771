package expose

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxHostInName leaves room for the rest of a Route's name, and for -tls after that.
const maxHostInName = 40

// RouteName is that of the Route which the centre keeps for a host.
func RouteName(host string) string {
	readable := strings.NewReplacer(".", "-", "*", "any").Replace(host)
	sum := sha256.Sum256([]byte(host))
	return fmt.Sprintf("ingress-%.*s-%x", maxHostInName, readable, sum[:4])
}

// Kept reports whether a Route is one of those. A copy under another name is not.
func Kept(m *schemas.Manifest) bool {
	host, has := m.Metadata.Annotations[schemas.AnnotationIngressHost]
	return has && m.Metadata.Name == RouteName(host)
}

func admit(tenant string, spec *schemas.RouteSpec) (schemas.Manifest, error) {
	encoded, _ := json.Marshal(spec) // it is of strings and numbers
	return kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindRoute, Spec: encoded, Metadata: schemas.Metadata{
		Name: RouteName(spec.Hosts[0]), Namespace: tenant, Annotations: map[string]string{schemas.AnnotationIngressHost: spec.Hosts[0]},
	}})
}

// origin is one Ingress of one cluster.
type origin struct{ cluster, ingress string }

// merger gathers the Route for one host of one tenant.
type merger struct {
	key  state.ObjectKey
	spec schemas.RouteSpec
	// taken has the Ingress that has each path in each cluster, and origins all that have any.
	taken   map[claim]holder
	origins []origin
}

type claim struct {
	cluster string
	path    schemas.TextMatch
}

type holder struct {
	ingress string
	path    state.IngressPath
}

func newMerger(tenant, host string) *merger {
	return &merger{key: state.ObjectKey{Kind: schemas.KindRoute, Tenant: tenant, Name: RouteName(host)}, spec: schemas.RouteSpec{Hosts: []string{host}}, taken: map[claim]holder{}}
}

func ruleOf(path state.IngressPath) schemas.RouteRule {
	return schemas.RouteRule{
		Path:     schemas.TextMatch{Exact: path.Exact, Prefix: path.Prefix},
		Backends: []schemas.Backend{{ClusterService: path.Service, Port: path.Port, Protocol: path.Protocol}},
	}
}

// add returns why it could not, or "". Clusters that lead a path to the same Service share a backend, whose weight is their number.
func (m *merger) add(from origin, path state.IngressPath) string {
	rule := ruleOf(path)
	where, backend, own := m.spec.Hosts[0]+cmp.Or(path.Exact, path.Prefix, "/"), rule.Backends[0], claim{from.cluster, rule.Path}
	if first, taken := m.taken[own]; taken {
		if ruleOf(first.path).Backends[0] == backend {
			m.note(from)
		} else if !path.Default || first.path.Default {
			return fmt.Sprintf("%s leads to %s by the Ingress %s, which came first; take it out of one", where, first.path.Service, first.ingress)
		}
		return ""
	}
	at := slices.IndexFunc(m.spec.Rules, func(r schemas.RouteRule) bool { return r.Path == rule.Path })
	if at < 0 {
		if at = len(m.spec.Rules); at == kinds.MaxRouteRules {
			return fmt.Sprintf("%s is beyond the %d paths that a host may have; use fewer", where, kinds.MaxRouteRules)
		}
		m.spec.Rules = append(m.spec.Rules, schemas.RouteRule{Path: rule.Path})
	}
	backends := &m.spec.Rules[at].Backends
	same := slices.IndexFunc(*backends, func(b schemas.Backend) bool {
		return b.ClusterService == backend.ClusterService && b.Port == backend.Port && b.Protocol == backend.Protocol
	})
	if same < 0 {
		if same = len(*backends); same == kinds.MaxBackends {
			return fmt.Sprintf("%s leads to %d other Services already; give it the same name and port in each cluster", where, kinds.MaxBackends)
		}
		backend.Clusters = &schemas.ClusterSelector{}
		*backends = append(*backends, backend)
	}
	shared := &(*backends)[same]
	shared.Clusters.Names = append(shared.Clusters.Names, from.cluster)
	shared.Weight, m.taken[own] = new(len(shared.Clusters.Names)), holder{from.ingress, path}
	m.note(from)
	return ""
}

func (m *merger) note(from origin) {
	if len(m.origins) == 0 || m.origins[len(m.origins)-1] != from {
		m.origins = append(m.origins, from)
	}
}

// certify keeps the first certificate that it is given, and redirects if any Ingress asks for that.
func (m *merger) certify(host state.IngressHost) {
	if len(m.spec.TLS) == 0 && host.Issuer != "" {
		m.spec.TLS = []schemas.RouteTLS{{Issuer: host.Issuer}}
	} else if len(m.spec.TLS) == 0 && host.Secret != "" {
		m.spec.TLS = []schemas.RouteTLS{{SecretName: host.Secret}}
	}
	m.spec.HTTPSRedirect = m.spec.HTTPSRedirect || host.Redirect
}

// manifest has what matches every path as the Route's backends, which yield to any rule of the tenant's other Routes.
func (m *merger) manifest() (schemas.Manifest, error) {
	spec := m.spec
	spec.Rules = slices.SortedFunc(slices.Values(spec.Rules), func(a, b schemas.RouteRule) int {
		return cmp.Or(cmp.Compare(a.Path.Exact, b.Path.Exact), cmp.Compare(a.Path.Prefix, b.Path.Prefix))
	})
	if len(spec.Rules) > 0 && spec.Rules[0].Path == (schemas.TextMatch{}) {
		spec.Backends, spec.Rules = spec.Rules[0].Backends, spec.Rules[1:]
	}
	for i := range spec.Rules {
		spec.Rules[i].Backends = plainWeights(spec.Rules[i].Backends)
	}
	spec.Backends = plainWeights(spec.Backends)
	return admit(m.key.Tenant, &spec)
}

// plainWeights drops that of a lone backend, which says nothing.
func plainWeights(backends []schemas.Backend) []schemas.Backend {
	if len(backends) == 1 {
		backends[0].Weight = nil
	}
	return backends
}
