package xds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	xdscore "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcher "github.com/cncf/xds/go/xds/type/matcher/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	connlimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/local_ratelimit/v3"
	tcp "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	udp "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// portListener is that of a Route for TCP or UDP. It is named for the port, as Envoy lets no second name take one over.
func (w *world) portListener(route *routing.Route) *listener.Listener {
	l := w.place.listener(fmt.Sprintf("%s-%d", strings.ToLower(string(route.Protocol)), route.Port), route.Port)
	policy, stats := &route.Policy, statName(route.ID)
	targets := w.live(&route.Rules[0])
	if route.Protocol == schemas.RouteUDP {
		heaviest := slices.MaxFunc(targets, func(a, b routing.Target) int { return cmp.Compare(a.Weight, b.Weight) })
		l.Address.GetSocketAddress().Protocol = core.SocketAddress_UDP
		l.ListenerFilters = listenerFilters("envoy.filters.udp_listener.udp_proxy", &udp.UdpProxyConfig{
			StatPrefix: stats, IdleTimeout: durationpb.New(policy.IdleTimeout),
			RouteSpecifier: &udp.UdpProxyConfig_Matcher{Matcher: &xdsmatcher.Matcher{OnNoMatch: &xdsmatcher.Matcher_OnMatch{
				OnMatch: &xdsmatcher.Matcher_OnMatch_Action{Action: &xdscore.TypedExtensionConfig{Name: "route", TypedConfig: pack(&udp.Route{Cluster: heaviest.Pool})}},
			}}},
		})
		return l
	}

	var filters []*listener.Filter
	if limit := policy.RateLimit; limit.RequestsPerSecond > 0 && !limit.PerClient {
		filters = append(filters, networkFilter("envoy.filters.network.local_ratelimit", &connlimit.LocalRateLimit{StatPrefix: stats, TokenBucket: bucket(limit)}))
	}
	weighted := &tcp.TcpProxy_WeightedCluster{}
	for _, target := range targets {
		weighted.Clusters = append(weighted.Clusters, &tcp.TcpProxy_WeightedCluster_ClusterWeight{Name: target.Pool, Weight: uint32(target.Weight)})
	}
	l.FilterChains = []*listener.FilterChain{{Filters: append(filters, networkFilter("envoy.filters.network.tcp_proxy", &tcp.TcpProxy{
		StatPrefix: stats, IdleTimeout: durationpb.New(policy.IdleTimeout), MaxConnectAttempts: count(policy.Retries + 1),
		ClusterSpecifier: &tcp.TcpProxy_WeightedClusters{WeightedClusters: weighted},
	}))}}
	// A tenant must not come to share the port of another program on that machine.
	l.EnableReusePort = wrapperspb.Bool(false)
	return l
}
