// Package expose turns what attached clusters offer to gateways into events, and their marked Ingresses into Routes.
//
// The log holds what each Ingress asks for and which Pods are ready, so the Routes follow from the state alone,
// and a cluster that is away keeps its hosts.
package expose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// The bounds of an Offer. An agent keeps to them, and the centre drops what is beyond.
const (
	MaxIngresses = 1000
	// MaxGroupPods is for one port of a Service, or one app, and MaxPods for them all.
	MaxGroupPods = 500
	MaxPods      = 20_000
	// MaxOfferBytes is that of its JSON.
	MaxOfferBytes = 16 << 20

	maxIngressBytes = 64 << 10
	// maxAskedBytes is for all of a cluster's Ingresses.
	maxAskedBytes = 4 << 20
	maxNameBytes  = 63 + 1 + 253
)

// Offer is all that an agent says. Nothing of a Secret is in it, nor any annotation's value.
type Offer struct {
	// Version differs whenever the rest does.
	Version string `json:"version"`
	// Ingresses has the marked ones by NAMESPACE/NAME, and Statuses the schemas.AnnotationStatus that each has.
	Ingresses map[string]*state.Ingress `json:"ingresses,omitempty"`
	Statuses  map[string]string         `json:"statuses,omitempty"`
	// Pods is as in a state.Export.
	Pods map[string][]string `json:"pods,omitempty"`
}

// Faulty is an Ingress that cannot be served.
func Faulty(created time.Time, why string) *state.Ingress {
	return &state.Ingress{Created: created, Fault: report.Text(why, report.MaxTextBytes)}
}

// NewIngress spells out, for each host, the Route that an Ingress in a namespace would be by itself.
func NewIngress(namespace string, created time.Time, spec *schemas.RouteSpec) *state.Ingress {
	ingress := &state.Ingress{Created: created}
	for _, name := range spec.Hosts {
		host := state.IngressHost{Name: name}
		for i, rule := range append(slices.Clip(spec.Rules), schemas.RouteRule{Backends: spec.Backends}) {
			if len(rule.Backends) > 0 && (len(rule.Hosts) == 0 || slices.Contains(rule.Hosts, name)) {
				to := rule.Backends[0]
				host.Paths = append(host.Paths, state.IngressPath{
					Exact: rule.Path.Exact, Prefix: rule.Path.Prefix, Default: i == len(spec.Rules), Service: namespace + "/" + to.Service, Port: to.Port, Protocol: to.Protocol,
				})
			}
		}
		for i, entry := range spec.TLS {
			// An issuer's Secret is named by the centre, so that an Ingress cannot have one of the tenant's own overwritten.
			if slices.Contains(kinds.TLSHosts(spec, &spec.TLS[i]), name) {
				if host.Issuer, host.Redirect = entry.Issuer, spec.HTTPSRedirect; entry.Issuer == "" {
					host.Secret = entry.SecretName
				}
			}
		}
		if len(host.Paths) > 0 {
			ingress.Hosts = append(ingress.Hosts, host)
		}
	}
	return ingress
}

// OldestFirst has the names of Ingresses in the order in which they count.
func OldestFirst(ingresses map[string]*state.Ingress) []string {
	return slices.SortedFunc(maps.Keys(ingresses), func(a, b string) int {
		return cmp.Or(ingresses[a].Created.Compare(ingresses[b].Created), cmp.Compare(a, b))
	})
}

// Groups has those of the Services that an Ingress leads to, once for each path.
func Groups(ingress *state.Ingress) (groups []string) {
	for _, host := range ingress.Hosts {
		for _, path := range host.Paths {
			groups = append(groups, state.ServiceGroup(path.Service, path.Port))
		}
	}
	return groups
}

func plainName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("-.:/", r)
	})
}

// Bounded returns the offer within its bounds, with each Ingress either fit for a Route or faulty. Doing that again changes nothing.
func (o Offer) Bounded() Offer {
	given := maps.Clone(o.Ingresses)
	maps.DeleteFunc(given, func(name string, ingress *state.Ingress) bool { return ingress == nil || !plainName(name) })
	next, size := Offer{Version: report.Text(o.Version, report.MaxIDBytes), Ingresses: map[string]*state.Ingress{}, Statuses: map[string]string{}, Pods: map[string][]string{}}, 0
	for _, name := range OldestFirst(given)[:min(len(given), MaxIngresses)] {
		ingress, bytes := checked(given[name])
		if size+bytes > maxAskedBytes {
			ingress, bytes = Faulty(ingress.Created, fmt.Sprintf("the cluster's marked Ingresses come to over %d MiB; unmark some", maxAskedBytes>>20)), 0
		}
		next.Ingresses[name], next.Statuses[name], size = ingress, report.Text(o.Statuses[name], 2*report.MaxTextBytes), size+bytes
	}
	room := MaxPods
	for _, group := range slices.Sorted(maps.Keys(o.Pods)) {
		pods := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(o.Pods[group]))), func(pod string) bool { return !plainName(pod) })
		if pods = pods[:min(len(pods), MaxGroupPods, room)]; len(pods) > 0 && plainName(group) {
			next.Pods[group], room = pods, room-len(pods)
		}
	}
	return next
}

// checked also returns the size of one that is not faulty.
func checked(given *state.Ingress) (*state.Ingress, int) {
	created := time.Unix(min(max(given.Created.Unix(), 0), 1<<33), 0).UTC()
	if given.Fault != "" || len(given.Hosts) == 0 {
		return Faulty(created, cmp.Or(report.Text(given.Fault, report.MaxTextBytes), "it leads to no Service; add a rule with a path")), 0
	}
	ingress := &state.Ingress{Created: created, Hosts: given.Hosts}
	encoded, _ := json.Marshal(ingress) // it is of strings and a time in range
	if len(encoded) > maxIngressBytes {
		return Faulty(created, fmt.Sprintf("its paths for each of its hosts come to over %d KiB; split it", maxIngressBytes>>10)), 0
	}
	for _, host := range ingress.Hosts {
		// A second spelling of a host would make a second Route for it.
		if host.Name != strings.TrimSuffix(strings.ToLower(host.Name), ".") {
			return Faulty(created, fmt.Sprintf("%.80q is not a host name in lower case", host.Name)), 0
		}
		alone := newMerger(schemas.DefaultTenant, host.Name)
		for _, path := range host.Paths {
			alone.spec.Rules = append(alone.spec.Rules, ruleOf(path))
		}
		alone.certify(host)
		if _, err := admit(schemas.DefaultTenant, &alone.spec); err != nil {
			return Faulty(created, fmt.Sprintf("as a Route for %.80q: %v", host.Name, err)), 0
		}
	}
	return ingress, len(encoded)
}
