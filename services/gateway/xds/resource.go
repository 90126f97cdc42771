package xds

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The types of resource.
const (
	listenerType = "type.googleapis.com/envoy.config.listener.v3.Listener"
	routeType    = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	clusterType  = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	endpointType = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	secretType   = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"
)

// resource is one as it is sent. It does not change.
type resource struct {
	body *anypb.Any
	hash uint64
	// needs names what a client goes on to ask for: a listener's routes, their clusters, and a cluster's endpoints.
	needs []string
	// empty is set for endpoints of which there are none.
	empty bool
	// route is the ID of the Route that a listener for TCP or UDP belongs to.
	route string
}

// resources are of one type, by name.
type resources map[string]*resource

func newResource(message proto.Message, needs ...string) *resource {
	body := pack(message)
	sum := sha256.Sum256(body.Value)
	return &resource{body: body, hash: binary.BigEndian.Uint64(sum[:]), needs: needs}
}

func (r *resource) same(other *resource) bool {
	return r == other || r != nil && other != nil && r.hash == other.hash
}

// pack gives the same bytes for the same message.
func pack(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(err) // only for text that is not UTF-8, and all of a Config has been JSON
	}
	return packed
}

func count(n int) *wrapperspb.UInt32Value { return wrapperspb.UInt32(uint32(n)) }

// overADS has a resource fetched on the stream that named it.
func overADS() *core.ConfigSource {
	return &core.ConfigSource{ResourceApiVersion: core.ApiVersion_V3, ConfigSourceSpecifier: &core.ConfigSource_Ads{Ads: &core.AggregatedConfigSource{}}}
}

func socket(ip netip.Addr, port int) *core.Address {
	return &core.Address{Address: &core.Address_SocketAddress{SocketAddress: &core.SocketAddress{
		Address: ip.WithZone("").String(), PortSpecifier: &core.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// statName has no dots or colons, by which Envoy takes the names of its statistics apart.
var statName = strings.NewReplacer(".", "_", ":", "_").Replace
