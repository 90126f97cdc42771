package xds_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcp "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	udp "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	envoytls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	matcher "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// holdings is what a client has.
type holdings struct {
	listeners map[string]*listener.Listener
	routes    map[string]*route.RouteConfiguration
	clusters  map[string]*cluster.Cluster
	endpoints map[string]*endpoint.ClusterLoadAssignment
	secrets   map[string]*envoytls.Secret
}

func newHoldings() holdings {
	return holdings{routes: map[string]*route.RouteConfiguration{}, endpoints: map[string]*endpoint.ClusterLoadAssignment{}, secrets: map[string]*envoytls.Secret{}}
}

func nameOf(message proto.Message) string {
	if set, ok := message.(*endpoint.ClusterLoadAssignment); ok {
		return set.ClusterName
	}
	return message.(interface{ GetName() string }).GetName()
}

// walk visits every message within one, also those that are packed.
func walk(root proto.Message, visit func(proto.Message)) {
	_ = protorange.Range(root.ProtoReflect(), func(at protopath.Values) error {
		if message, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
			visit(message.Interface())
		}
		return nil
	})
}

// validate applies the protos' own rules, which do not look into what is packed.
func validate(root proto.Message) error {
	errs := []error{root.(interface{ ValidateAll() error }).ValidateAll()}
	walk(root, func(message proto.Message) {
		if packed, ok := message.(*anypb.Any); ok {
			inner, err := packed.UnmarshalNew()
			if err == nil {
				err = inner.(interface{ ValidateAll() error }).ValidateAll()
			}
			errs = append(errs, err)
		}
	})
	return errors.Join(errs...)
}

func (h *holdings) store(response *discovery.DiscoveryResponse) (names []string, _ error) {
	switch response.TypeUrl {
	case lds:
		h.listeners = map[string]*listener.Listener{}
	case cds:
		h.clusters = map[string]*cluster.Cluster{}
	}
	var errs []error
	for _, body := range response.Resources {
		message, err := body.UnmarshalNew()
		if err != nil || body.TypeUrl != response.TypeUrl {
			return nil, fmt.Errorf("a %s in a response for %s: %w", body.TypeUrl, response.TypeUrl, err)
		}
		names, errs = append(names, nameOf(message)), append(errs, validate(message))
		switch m := message.(type) {
		case *listener.Listener:
			h.listeners[m.Name], errs = m, append(errs, checkListener(m))
		case *route.RouteConfiguration:
			var domains []string
			for _, host := range m.VirtualHosts {
				domains = append(domains, host.Domains...)
			}
			h.routes[m.Name], errs = m, append(errs, distinct("domain", domains))
		case *cluster.Cluster:
			h.clusters[m.Name] = m
		case *endpoint.ClusterLoadAssignment:
			h.endpoints[m.ClusterName], errs = m, append(errs, checkEndpoints(m))
		case *envoytls.Secret:
			h.secrets[m.Name] = m
		}
	}
	var sockets []string
	for _, l := range h.listeners {
		sockets = append(sockets, fmt.Sprint(l.Address.GetSocketAddress().Protocol, l.Address.GetSocketAddress().GetPortValue()))
	}
	slices.Sort(names)
	return names, errors.Join(append(errs, distinct("name", names), distinct("socket", sockets))...)
}

func distinct(what string, texts []string) error {
	seen := map[string]bool{}
	for _, text := range texts {
		if seen[strings.ToLower(text)] {
			return fmt.Errorf("the %s %q is there twice", what, text)
		}
		seen[strings.ToLower(text)] = true
	}
	return nil
}

func checkListener(l *listener.Listener) error {
	if len(l.FilterChains) == 0 && !strings.HasPrefix(l.Name, "udp") {
		return fmt.Errorf("the listener %s has no filter chain", l.Name)
	}
	var names []string
	for _, chain := range l.FilterChains {
		own := chain.GetFilterChainMatch().GetServerNames()
		if slices.Contains(own, "*") {
			return errors.New("* is not a server name")
		}
		if names = append(names, own...); len(own) == 0 {
			names = append(names, "")
		}
	}
	return distinct("server name", names)
}

func checkEndpoints(set *endpoint.ClusterLoadAssignment) error {
	var addresses []string
	for i, locality := range set.Endpoints {
		if i == 0 && locality.Priority != 0 || i > 0 && locality.Priority-set.Endpoints[i-1].Priority > 1 || len(locality.LbEndpoints) == 0 {
			return fmt.Errorf("%s has a gap in its priorities", set.ClusterName)
		}
		for _, e := range locality.LbEndpoints {
			addresses = append(addresses, addressOf(e))
		}
	}
	return distinct("address", addresses)
}

func addressOf(e *endpoint.LbEndpoint) string {
	address := e.GetEndpoint().Address.GetSocketAddress()
	return fmt.Sprintf("%s:%d", address.Address, address.GetPortValue())
}

// named has the routes and secrets that the listeners need.
func (h *holdings) named() (routes, secrets []string) {
	for _, l := range h.listeners {
		walk(l, func(message proto.Message) {
			switch m := message.(type) {
			case *manager.Rds:
				routes = append(routes, m.RouteConfigName)
			case *envoytls.SdsSecretConfig:
				secrets = append(secrets, m.Name)
			}
		})
	}
	return routes, secrets
}

func clustersOf(root proto.Message) (names []string) {
	walk(root, func(message proto.Message) {
		switch m := message.(type) {
		case *route.RouteAction:
			if m.GetCluster() != "" {
				names = append(names, m.GetCluster())
			}
		case *route.WeightedCluster_ClusterWeight:
			names = append(names, m.Name)
		case *tcp.TcpProxy_WeightedCluster_ClusterWeight:
			names = append(names, m.Name)
		case *udp.Route:
			names = append(names, m.Cluster)
		}
	})
	return names
}

func (h *holdings) leadsNowhere() error {
	var used []string
	for _, l := range h.listeners {
		used = append(used, clustersOf(l)...)
	}
	for _, r := range h.routes {
		used = append(used, clustersOf(r)...)
	}
	for _, name := range used {
		if h.endpoints[h.clusters[name].GetEdsClusterConfig().GetServiceName()] == nil {
			return fmt.Errorf("traffic goes to %s, which lacks its cluster or its endpoints", name)
		}
	}
	return nil
}

// pick finds a request's route by the rules in the comments of Envoy's protos. Its headers include :method.
func (h *holdings) pick(host, path string, headers map[string]string) *route.Route {
	var best *route.VirtualHost
	longest := -1
	for _, v := range h.routes["routes"].VirtualHosts {
		domain := v.Domains[0]
		if suffix, wild := strings.CutPrefix(domain, "*"); domain == host {
			best, longest = v, len(host)
		} else if wild && strings.HasSuffix(host, suffix) && len(suffix) > longest {
			best, longest = v, len(suffix)
		}
	}
	for _, r := range best.GetRoutes() {
		if matches(r.Match, path, headers) {
			return r
		}
	}
	return nil
}

func matches(m *route.RouteMatch, path string, headers map[string]string) bool {
	whole := func(r *matcher.RegexMatcher, text string) bool {
		return r != nil && regexp.MustCompile("^(?:"+r.Regex+")$").MatchString(text)
	}
	begins := func(text, prefix string) bool { return prefix != "" && strings.HasPrefix(text, prefix) }
	for _, header := range m.Headers {
		value, present := headers[header.Name]
		text := header.GetStringMatch()
		if !present || text != nil && text.GetExact() != value && !begins(value, text.GetPrefix()) && !whole(text.GetSafeRegex(), value) {
			return false
		}
	}
	if m.Grpc != nil && headers["content-type"] != "application/grpc" {
		return false
	}
	segments := m.GetPathSeparatedPrefix()
	return m.GetPath() == path || begins(path, m.GetPrefix()) || whole(m.GetSafeRegex(), path) || segments != "" && begins(path+"/", segments+"/")
}
