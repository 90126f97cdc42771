package routing

import (
	"fmt"
	"strconv"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Pod is a port of one in an attached cluster, as that cluster's agent is asked for it.
type Pod struct {
	// Group is a state.ServiceGroup, which says the port too, or a state.AppGroup.
	Group string `json:"group"`
	Name  string `json:"name"`
	// Port is the name or number of an app's.
	Port string `json:"port,omitempty"`
}

// clusterService is a port of a Service in some of the clusters whose Ingresses are a tenant's.
type clusterService struct {
	tenant, group string
	// among is nil for all of them.
	among *schemas.ClusterSelector
}

func (c clusterService) takes(cluster *state.Cluster) bool {
	return cluster.Spec.IngressTenant == c.tenant && (c.among == nil || cluster.Meets(c.among))
}

func (c clusterService) endpoints(s *state.State) (endpoints []Endpoint) {
	for _, cluster := range s.Clusters {
		if c.takes(cluster) {
			endpoints = append(endpoints, podsIn(s, cluster, Pod{Group: c.group})...)
		}
	}
	return endpoints
}

// CountPods is how many endpoints a backend with a ClusterService has at present.
func CountPods(s *state.State, tenant string, backend schemas.Backend) (count int) {
	service := clusterServiceOf(tenant, backend)
	for _, cluster := range s.Clusters {
		if service.takes(cluster) {
			count += len(s.Exports.Clusters[cluster.Name].Pods[service.group])
		}
	}
	return count
}

func clusterServiceOf(tenant string, backend schemas.Backend) clusterService {
	return clusterService{tenant: tenant, group: state.ServiceGroup(backend.ClusterService, backend.Port), among: backend.Clusters}
}

func (c clusterService) trouble(s *state.State) string {
	taken, named := false, false
	for _, cluster := range s.Clusters {
		if !c.takes(cluster) {
			continue
		}
		export := s.Exports.Clusters[cluster.Name]
		if len(export.Pods[c.group]) > 0 {
			return ""
		}
		taken, named = true, named || names(export, c.group)
	}
	switch {
	case !taken:
		return fmt.Sprintf("none of its clusters has the ingressTenant %s; see skerry get clusters", c.tenant)
	case !named:
		return "no marked Ingress names that Service and port; mark one with " + schemas.AnnotationGlobal + `: "true", and write the port as it does`
	}
	return "no cluster has a ready endpoint of it; see that the Service is there with that port and is no ExternalName, and that its Pods are ready"
}

func names(export state.Export, group string) bool {
	for _, ingress := range export.Ingresses {
		for _, host := range ingress.Hosts {
			for _, path := range host.Paths {
				if state.ServiceGroup(path.Service, path.Port) == group {
					return true
				}
			}
		}
	}
	return false
}

// appPods believes a cluster of an app's Pods only while it has been given some to run.
func (from *source) appPods(s *state.State, app *state.App) (endpoints []Endpoint) {
	ready := app.ReadyOn()
	if len(ready) == 0 {
		return nil
	}
	index, _, found := from.find(&app.Revision.Template)
	if !found {
		return nil
	}
	pod := Pod{Group: state.AppGroup(app.Key)}
	if number, numbered := from.port.Int(); numbered {
		pod.Port = strconv.Itoa(number)
	} else {
		pod.Port = app.Revision.Template.Ports[index].Name
	}
	for name := range ready {
		if cluster := s.Clusters[name]; cluster != nil {
			endpoints = append(endpoints, podsIn(s, cluster, pod)...)
		}
	}
	return endpoints
}

// podsIn has an endpoint for each ready Pod in the group of like. They have no address, so only the relay leads there.
func podsIn(s *state.State, cluster *state.Cluster, like Pod) (endpoints []Endpoint) {
	doubtful := cluster.State == schemas.ClusterSilent || cluster.State == schemas.ClusterLost
	for _, like.Name = range s.Exports.Clusters[cluster.Name].Pods[like.Group] {
		endpoints = append(endpoints, Endpoint{Task: cluster.Name + "/" + like.Name, Site: cluster.Name, Pod: like, Doubtful: doubtful})
	}
	return endpoints
}
