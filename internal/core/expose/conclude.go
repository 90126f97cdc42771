package expose

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func about(kind schemas.EventType, cluster *state.Cluster, name, message string) state.Event {
	return state.Event{Type: kind, Exported: &state.Exported{UID: cluster.UID}, EventData: schemas.EventData{
		Actor: string(state.Reconciler), Tenant: cluster.Spec.IngressTenant, Cluster: cluster.Name, Name: name, Message: report.Text("in "+cluster.Name+", "+message, 2*report.MaxTextBytes),
	}}
}

// Conclude returns the events that make the state agree with a Bounded offer of the cluster with a UID; none if it is no news.
func (o Offer) Conclude(s *state.State, name, uid string) (events []state.Event) {
	cluster, known := s.Clusters[name], s.Exports.Clusters[name]
	if cluster == nil || cluster.UID != uid {
		return nil
	}
	named := map[string]bool{}
	for _, name := range keysOf(known.Ingresses, o.Ingresses) {
		ingress := o.Ingresses[name]
		if ingress == nil {
			events = append(events, about(schemas.EventIngressRemoved, cluster, name, "it is deleted, or no longer marked"))
			continue
		}
		for _, group := range Groups(ingress) {
			named[group] = true
		}
		if old := known.Ingresses[name]; old == nil || !old.Created.Equal(ingress.Created) || old.Fault != ingress.Fault || !reflect.DeepEqual(old.Hosts, ingress.Hosts) {
			found := about(schemas.EventIngressFound, cluster, name, describe(ingress))
			found.Exported.Ingress, events = ingress, append(events, found)
		}
	}
	for _, group := range keysOf(known.Pods, o.Pods) {
		pods, tenant := o.Pods[group], cluster.Spec.IngressTenant
		if app, isApp := appOf(group); isApp {
			if tenant = app.Tenant; !routedOn(s, app, name) {
				pods = nil
			}
		} else if !named[group] && (known.Pods[group] == nil || !routedTo(s, tenant, group)) {
			pods = nil // one that an Ingress has just ceased to name stays for as long as its agent offers it, and a Route needs it
		}
		if ready, gone := lacking(known.Pods[group], pods), lacking(pods, known.Pods[group]); len(ready)+len(gone) > 0 {
			changed := about(schemas.EventEndpointsChanged, cluster, group, fmt.Sprintf("%s ready, after %d came and %d left", units.Count(len(pods), "Pod"), len(ready), len(gone)))
			changed.Tenant, changed.Exported.Ready, changed.Exported.Gone = tenant, ready, gone
			events = append(events, changed)
		}
	}
	return events
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// lacking has those of wanted that are not in have, which is in order.
func lacking(have, wanted []string) (missing []string) {
	for _, name := range wanted {
		if _, found := slices.BinarySearch(have, name); !found {
			missing = append(missing, name)
		}
	}
	return missing
}

func describe(ingress *state.Ingress) string {
	var hosts []string
	for _, host := range ingress.Hosts {
		hosts = append(hosts, host.Name)
	}
	return "it asks for " + cmp.Or(strings.Join(hosts, ", "), "what cannot be served")
}

func appOf(group string) (app state.AppKey, isApp bool) {
	rest, isApp := strings.CutPrefix(group, "app/")
	app.Tenant, app.Name, _ = strings.Cut(rest, "/")
	return app, isApp
}

// routedOn reports whether gateways may need an app's Pods in a cluster.
func routedOn(s *state.State, key state.AppKey, cluster string) bool {
	app := s.LiveApp(key)
	return app != nil && len(s.Routes[key.Tenant]) > 0 && app.ReadyOn()[cluster] > 0
}

func routedTo(s *state.State, tenant, group string) bool {
	leads := func(b schemas.Backend) bool { return state.ServiceGroup(b.ClusterService, b.Port) == group }
	for _, spec := range s.Routes[tenant] {
		if slices.ContainsFunc(spec.Backends, leads) || slices.ContainsFunc(spec.Rules, func(r schemas.RouteRule) bool { return slices.ContainsFunc(r.Backends, leads) }) {
			return true
		}
	}
	return false
}

// Status is a verdict as it is written on its Ingress.
func Status(verdict state.Verdict) string {
	return strings.TrimSuffix(string(verdict.State)+": "+verdict.Message, ": ")
}
