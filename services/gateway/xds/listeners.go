package xds

import (
	"maps"
	"slices"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	inspector "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	envoytls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// routesName is that of the routes which HTTP and HTTPS share.
	routesName      = "routes"
	rateLimitFilter = "envoy.filters.http.local_ratelimit"
	routerFilter    = "envoy.filters.http.router"
	headerTimeout   = 10 * time.Second
	maxStreams      = 250
)

// newListeners keeps all that Routes say out of those for HTTP, as Envoy drains the connections of one that changes.
func (w *world) newListeners() resources {
	plain := w.place.listener("http", w.place.httpPort)
	plain.FilterChains = []*listener.FilterChain{{Filters: httpFilters("http")}}
	all := resources{plain.Name: newResource(plain, routesName)}

	// Envoy refuses a listener without a filter chain.
	if chains := w.tlsChains(); len(chains) > 0 {
		secure := w.place.listener("https", w.place.httpsPort)
		secure.FilterChains, secure.ListenerFilters = chains, listenerFilters("envoy.filters.listener.tls_inspector", &inspector.TlsInspector{})
		all[secure.Name] = newResource(secure, routesName)
	}
	for _, id := range slices.Sorted(maps.Keys(w.config.Routes)) {
		if route := w.config.Routes[id]; route.Protocol != schemas.RouteHTTP && !w.left[id] {
			l := w.portListener(route)
			if all[l.Name] != nil {
				w.failing[id] = "spec.port: another Route has it; choose another"
				continue
			}
			all[l.Name] = newResource(l)
			all[l.Name].route = id
		}
	}
	return all
}

func (p place) listener(name string, port int) *listener.Listener {
	address := socket(p.address, port)
	address.GetSocketAddress().Ipv4Compat = p.address.Is6() && p.address.IsUnspecified()
	return &listener.Listener{Name: name, Address: address}
}

// tlsChains has one for each certificate. A name is in just one, since the table has each host once.
func (w *world) tlsChains() (chains []*listener.FilterChain) {
	hosts := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(w.table.Hosts)) {
		if key := w.certificate(name); key == "" {
			continue
		} else if name == schemas.AnyHost {
			chains = append(chains, tlsChain(name, key, nil))
		} else {
			hosts[key] = append(hosts[key], name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		chains = append(chains, tlsChain(key, key, &listener.FilterChainMatch{ServerNames: hosts[key]}))
	}
	return chains
}

// certificate is the key of a host's first that Envoy takes, or "".
func (w *world) certificate(host string) string {
	for _, key := range w.table.Hosts[host].Certificates {
		if w.secrets[key] != nil {
			return key
		}
	}
	return ""
}

func tlsChain(name, secret string, match *listener.FilterChainMatch) *listener.FilterChain {
	return &listener.FilterChain{
		Name: name, FilterChainMatch: match, Filters: httpFilters("https"), TransportSocketConnectTimeout: durationpb.New(headerTimeout),
		TransportSocket: &core.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &core.TransportSocket_TypedConfig{
			TypedConfig: pack(&envoytls.DownstreamTlsContext{CommonTlsContext: &envoytls.CommonTlsContext{
				AlpnProtocols:                  []string{"h2", "http/1.1"},
				TlsCertificateSdsSecretConfigs: []*envoytls.SdsSecretConfig{{Name: secret, SdsConfig: overADS()}},
			}}),
		}},
	}
}

func httpFilters(stats string) []*listener.Filter {
	return []*listener.Filter{networkFilter("envoy.filters.network.http_connection_manager", &manager.HttpConnectionManager{
		StatPrefix: stats, RouteSpecifier: routesNamed(routesName),
		// This has Envoy set x-forwarded-proto itself, and drop the headers by which a client could steer it.
		UseRemoteAddress: wrapperspb.Bool(true),
		NormalizePath:    wrapperspb.Bool(true), MergeSlashes: true, PathWithEscapedSlashesAction: manager.HttpConnectionManager_KEEP_UNCHANGED,
		StripTrailingHostDot: true, RequestHeadersTimeout: durationpb.New(headerTimeout),
		ServerHeaderTransformation: manager.HttpConnectionManager_PASS_THROUGH,
		HttpProtocolOptions:        &core.Http1ProtocolOptions{AcceptHttp_10: true},
		Http2ProtocolOptions:       &core.Http2ProtocolOptions{MaxConcurrentStreams: count(maxStreams)},
		UpgradeConfigs:             []*manager.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		HttpFilters: []*manager.HttpFilter{
			httpFilter(rateLimitFilter, &ratelimit.LocalRateLimit{StatPrefix: "routes"}),
			httpFilter(routerFilter, &router.Router{SuppressEnvoyHeaders: true}),
		},
	})}
}

func routesNamed(name string) *manager.HttpConnectionManager_Rds {
	return &manager.HttpConnectionManager_Rds{Rds: &manager.Rds{ConfigSource: overADS(), RouteConfigName: name}}
}

func httpFilter(name string, config proto.Message) *manager.HttpFilter {
	return &manager.HttpFilter{Name: name, ConfigType: &manager.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

func networkFilter(name string, config proto.Message) *listener.Filter {
	return &listener.Filter{Name: name, ConfigType: &listener.Filter_TypedConfig{TypedConfig: pack(config)}}
}

func listenerFilters(name string, config proto.Message) []*listener.ListenerFilter {
	return []*listener.ListenerFilter{{Name: name, ConfigType: &listener.ListenerFilter_TypedConfig{TypedConfig: pack(config)}}}
}
