package xds

import (
	"net/netip"
	"strings"
	"time"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstream "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// grpcSuffix marks the second cluster of a pool that speaks HTTP/1.1, by which gRPC calls reach it in HTTP/2.
	grpcSuffix = "+grpc"
	// noSpill is an overprovisioning factor, in percent, with which one healthy endpoint in 10,000 keeps a priority's traffic.
	noSpill = 1_000_000
	// maxPriority is the last that Envoy takes.
	maxPriority = 128
	// maxCheckTimeout bounds how long one tenant's new cluster, which waits for its first check, holds up the routes of all.
	maxCheckTimeout = 5 * time.Second
	// leastRetries may be under way whatever the budget.
	leastRetries = 10
)

func (p place) clusterNames(route *routing.Route, pool *routing.Pool) []string {
	if p.library || pool.HTTP2 || route.Protocol != schemas.RouteHTTP {
		return []string{pool.ID}
	}
	return []string{pool.ID, pool.ID + grpcSuffix}
}

func newCluster(name string, route *routing.Route, pool *routing.Pool) *resource {
	policy := &route.Policy
	c := &cluster.Cluster{
		Name: name, AltStatName: statName(name), ConnectTimeout: durationpb.New(policy.ConnectTimeout),
		ClusterDiscoveryType: &cluster.Cluster_Type{Type: cluster.Cluster_EDS},
		EdsClusterConfig:     &cluster.Cluster_EdsClusterConfig{EdsConfig: overADS(), ServiceName: pool.ID},
		// Otherwise a task that is to stop would stay in traffic for as long as it passed its checks.
		IgnoreHealthOnHostRemoval: true,
		CircuitBreakers: &cluster.CircuitBreakers{Thresholds: []*cluster.CircuitBreakers_Thresholds{{
			MaxRequests: count(policy.MaxRequests), MaxConnections: count(policy.MaxRequests), MaxPendingRequests: count(policy.MaxRequests),
			RetryBudget: &cluster.CircuitBreakers_Thresholds_RetryBudget{
				BudgetPercent: &envoytype.Percent{Value: float64(policy.RetryBudgetPercent)}, MinRetryConcurrency: count(leastRetries),
			},
		}}},
	}
	if route.Protocol != schemas.RouteUDP {
		c.HealthChecks, c.OutlierDetection = healthChecks(route, pool), outlierDetection(policy)
	}
	if pool.HTTP2 || name != pool.ID {
		c.TypedExtensionProtocolOptions = map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(&upstream.HttpProtocolOptions{
			UpstreamProtocolOptions: &upstream.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: &upstream.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstream.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &core.Http2ProtocolOptions{}},
			}},
		})}
	}
	return newResource(c, pool.ID)
}

func outlierDetection(policy *routing.Policy) *cluster.OutlierDetection {
	if policy.EjectAfter == 0 {
		return nil
	}
	return &cluster.OutlierDetection{
		Consecutive_5Xx: count(policy.EjectAfter), EnforcingSuccessRate: count(0), MaxEjectionPercent: count(policy.MaxEjectedPercent),
		BaseEjectionTime: durationpb.New(policy.EjectFor), MaxEjectionTime: durationpb.New(policy.EjectFor), Interval: durationpb.New(time.Second),
	}
}

// healthChecks gives a failover one even if it names none. A task that has failed must then pass for FailbackAfter.
func healthChecks(route *routing.Route, pool *routing.Pool) []*core.HealthCheck {
	check := route.Policy.Check
	if check.Interval == 0 {
		if len(route.Policy.Primary) == 0 {
			return nil
		}
		check = routing.PolicyOf(&schemas.RouteSpec{HealthCheck: &schemas.HealthCheck{}}).Check
	}
	passes := int((route.Policy.FailbackAfter + check.Interval - 1) / check.Interval)
	h := &core.HealthCheck{
		Interval: durationpb.New(check.Interval), NoTrafficInterval: durationpb.New(check.Interval), Timeout: durationpb.New(min(check.Timeout, maxCheckTimeout)),
		UnhealthyThreshold: count(check.Unhealthy), HealthyThreshold: count(max(check.Healthy, passes)),
		HealthChecker: &core.HealthCheck_TcpHealthCheck_{TcpHealthCheck: &core.HealthCheck_TcpHealthCheck{}},
	}
	if check.Path != "" {
		get := &core.HealthCheck_HttpHealthCheck{
			Host: "localhost", Path: check.Path, ExpectedStatuses: []*envoytype.Int64Range{{Start: 200, End: 400}},
			// Any other status would take it out at once, whatever the threshold.
			RetriableStatuses: []*envoytype.Int64Range{{Start: 400, End: 600}},
		}
		for _, host := range route.Hosts {
			if !strings.HasPrefix(host, "*") {
				get.Host = host
				break
			}
		}
		if pool.HTTP2 {
			get.CodecClientType = envoytype.CodecClientType_HTTP2
		}
		h.HealthChecker = &core.HealthCheck_HttpHealthCheck_{HttpHealthCheck: get}
	}
	return []*core.HealthCheck{h}
}

// newEndpoints has a locality for each site, and a priority for each tier in which there is something to dial.
func newEndpoints(c *routing.Config, pool *routing.Pool, from routing.Vantage) *resource {
	bySite := map[string][]netip.AddrPort{}
	for i := range pool.Endpoints {
		if address, direct := pool.Endpoints[i].Direct(from); direct {
			bySite[pool.Endpoints[i].Site] = append(bySite[pool.Endpoints[i].Site], address)
		}
	}
	set := &endpoint.ClusterLoadAssignment{ClusterName: pool.ID, Policy: &endpoint.ClusterLoadAssignment_Policy{OverprovisioningFactor: count(noSpill)}}
	priority, seen := uint32(0), map[netip.AddrPort]bool{}
	for _, tier := range c.TiersFrom(from.Site, pool) {
		before := len(set.Endpoints)
		for _, site := range tier.Sites {
			locality := &endpoint.LocalityLbEndpoints{Locality: &core.Locality{Zone: site}, Priority: priority}
			for _, address := range bySite[site] {
				if address = netip.AddrPortFrom(address.Addr().WithZone(""), address.Port()); !seen[address] {
					seen[address] = true
					locality.LbEndpoints = append(locality.LbEndpoints, &endpoint.LbEndpoint{
						HostIdentifier: &endpoint.LbEndpoint_Endpoint{Endpoint: &endpoint.Endpoint{Address: socket(address.Addr(), int(address.Port()))}},
					})
				}
			}
			if n := len(locality.LbEndpoints); n > 0 {
				locality.LoadBalancingWeight, set.Endpoints = count(n), append(set.Endpoints, locality)
			}
		}
		if len(set.Endpoints) > before {
			priority = min(priority+1, maxPriority)
		}
	}
	r := newResource(set)
	r.empty = len(set.Endpoints) == 0
	return r
}
