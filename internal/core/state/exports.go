package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Exports is what each cluster offers to gateways, and how its nodes are labelled. It is stored in a Snapshot as JSON.
type Exports struct {
	// Clusters is by name. Its values, and all that they hold, are replaced and never changed.
	Clusters map[string]Export `json:"clusters,omitempty"`
}

// Export is that of one cluster.
type Export struct {
	// Ingresses has the marked ones, by NAMESPACE/NAME, and Verdicts what has become of them.
	Ingresses map[string]*Ingress `json:"ingresses,omitempty"`
	Verdicts  map[string]Verdict  `json:"verdicts,omitempty"`
	// Pods has the names of the ready ones, in order, by ServiceGroup or AppGroup.
	Pods map[string][]string `json:"pods,omitempty"`
	// Metrics is by the name of a MetricLabel.
	Metrics map[string]ClusterMetric `json:"metrics,omitempty"`
}

// ServiceGroup stands for the Pods behind a port of a cluster's Service, which is NAMESPACE/NAME.
func ServiceGroup(service string, port schemas.IntOrString) string {
	return "cluster/" + service + ":" + string(port)
}

// AppGroup stands for the Pods of an app.
func AppGroup(app AppKey) string { return "app/" + app.String() }

// Ingress is what a marked one asks for.
type Ingress struct {
	Created time.Time     `json:"created"`
	Hosts   []IngressHost `json:"hosts,omitempty"`
	// Fault says why it cannot be served at all. It then has no hosts.
	Fault string `json:"fault,omitempty"`
}

// IngressHost is the part of an Ingress that is about one host.
type IngressHost struct {
	Name  string        `json:"name"`
	Paths []IngressPath `json:"paths"`
	// Its certificate comes from a CertificateIssuer or a Secret at the centre, or it has none.
	Issuer   string `json:"issuer,omitempty"`
	Secret   string `json:"secret,omitempty"`
	Redirect bool   `json:"redirect,omitempty"`
}

// IngressPath leads to a port of a Service. With neither Exact nor Prefix it has every path, and a Default one yields to any other such.
type IngressPath struct {
	Exact   string `json:"exact,omitempty"`
	Prefix  string `json:"prefix,omitempty"`
	Default bool   `json:"default,omitempty"`
	// Service is NAMESPACE/NAME, and Protocol that of a schemas.Backend.
	Service  string              `json:"service"`
	Port     schemas.IntOrString `json:"port"`
	Protocol string              `json:"protocol,omitempty"`
}

// Verdict is how much of an Ingress is served, and why not all.
type Verdict struct {
	State   schemas.IngressState `json:"state"`
	Message string               `json:"message,omitempty"`
}

// Exported is the rest of an event about a cluster's Export. One about another UID is void.
type Exported struct {
	UID     string   `json:"uid"`
	Ingress *Ingress `json:"ingress,omitempty"` // ingress.found
	Verdict *Verdict `json:"verdict,omitempty"` // ingress.checked
	// Ready and Gone are Pods of the group that the event names: endpoints.changed.
	Ready []string `json:"ready,omitempty"`
	Gone  []string `json:"gone,omitempty"`
	// Nodes is how many have the label: metriclabel.cluster-checked.
	Nodes int `json:"nodes,omitempty"`
}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (x Exports) clone() Exports {
	clusters := make(map[string]Export, len(x.Clusters))
	maps.Copy(clusters, x.Clusters)
	return Exports{Clusters: clusters}
}

func (x Exports) forget(cluster string) { delete(x.Clusters, cluster) }

// replaced returns a copy of a table in which key has value or, unless keep is set, is missing. An empty one is nil.
func replaced[V any](table map[string]V, key string, value V, keep bool) map[string]V {
	next := make(map[string]V, len(table)+1)
	maps.Copy(next, table)
	if next[key] = value; !keep {
		delete(next, key)
	}
	if len(next) == 0 {
		return nil
	}
	return next
}

func (s *State) applyExported(a *Applied) bool {
	e, x := a.Event, s.Exports.Clusters[a.Event.Cluster]
	if cluster := s.Clusters[e.Cluster]; cluster == nil || cluster.UID != e.Exported.UID {
		return false
	}
	switch metric := s.Metrics[e.Name]; {
	case e.Type == schemas.EventIngressFound && e.Exported.Ingress != nil:
		x.Ingresses = replaced(x.Ingresses, e.Name, e.Exported.Ingress, true)
	case e.Type == schemas.EventIngressRemoved:
		x.Ingresses, x.Verdicts = replaced(x.Ingresses, e.Name, nil, false), replaced(x.Verdicts, e.Name, Verdict{}, false)
	case e.Type == schemas.EventIngressChecked && e.Exported.Verdict != nil && x.Ingresses[e.Name] != nil:
		x.Verdicts = replaced(x.Verdicts, e.Name, *e.Exported.Verdict, true)
	case e.Type == schemas.EventEndpointsChanged:
		pods := slices.DeleteFunc(slices.Concat(x.Pods[e.Name], e.Exported.Ready), func(pod string) bool { return slices.Contains(e.Exported.Gone, pod) })
		slices.Sort(pods)
		x.Pods = replaced(x.Pods, e.Name, slices.Compact(pods), len(pods) > 0)
	case e.Type == schemas.EventMetricClusterChecked && metric != nil && metric.Generation == e.Generation:
		x.Metrics = replaced(x.Metrics, e.Name, x.Metrics[e.Name].after(a), true)
	default:
		return false
	}
	s.Exports.Clusters[e.Cluster] = x
	return true
}
