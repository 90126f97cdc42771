package xds_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"sync"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	lds = "type.googleapis.com/envoy.config.listener.v3.Listener"
	rds = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	cds = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	eds = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	sds = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"
)

type adsClient = discovery.AggregatedDiscoveryService_StreamAggregatedResourcesClient

func (c *centre) dial(ctx context.Context, token string) adsClient {
	c.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.ca)
	connection, err := grpc.NewClient(strings.TrimPrefix(c.url, "https://"), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = connection.Close() })
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(connection).StreamAggregatedResources(ctx)
	require.NoError(c.t, err)
	return stream
}

// standIn asks and answers as Envoy's xDS protocol describes: it wants all clusters, then all listeners, and whatever those
// name. A new or changed cluster is warming until its endpoints come, and no clusters are acknowledged meanwhile.
// It notes as a fault whatever would not pass validation, and any moment at which a route leads nowhere.
type standIn struct {
	stream adsClient
	close  context.CancelFunc
	ended  chan error

	mu sync.Mutex
	// judge, if set, returns why a response is rejected, or "". It may block.
	judge func(*discovery.DiscoveryResponse) string
	holdings
	warming   map[string]bool
	unacked   bool
	names     map[string][]string
	nonces    map[string]string
	responses []*discovery.DiscoveryResponse
	faults    []error
}

// envoy connects a stand-in with the node that Bootstrap writes.
func (c *centre) envoy(site string, prepare ...func(*standIn, *core.Node)) *standIn {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	e := &standIn{
		stream: c.dial(ctx, goodToken), close: cancel, ended: make(chan error, 1), holdings: newHoldings(),
		warming: map[string]bool{}, names: map[string][]string{}, nonces: map[string]string{},
	}
	node := readBootstrap(c.t, c.options(site)).GetNode()
	for _, f := range prepare {
		f(e, node)
	}
	require.NoError(c.t, e.stream.Send(&discovery.DiscoveryRequest{TypeUrl: cds, Node: node}))
	go func() {
		for {
			response, err := e.stream.Recv()
			if err != nil {
				e.ended <- err
				return
			}
			e.receive(response)
		}
	}()
	c.t.Cleanup(func() { e.look(func() { require.Empty(c.t, e.faults) }) })
	return e
}

func (e *standIn) look(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

// news returns the responses since it was last called, as in "Cluster a b".
func (e *standIn) news() (lines []string) {
	e.look(func() {
		for _, response := range e.responses {
			line := response.TypeUrl[strings.LastIndex(response.TypeUrl, ".")+1:]
			for _, body := range response.Resources {
				message, _ := body.UnmarshalNew()
				line += " " + nameOf(message)
			}
			lines = append(lines, line)
		}
		e.responses = nil
	})
	return lines
}

func (e *standIn) request(typeURL, rejection string) {
	request := &discovery.DiscoveryRequest{TypeUrl: typeURL, ResourceNames: e.names[typeURL], ResponseNonce: e.nonces[typeURL]}
	if rejection != "" {
		request.ErrorDetail = status.New(codes.Internal, rejection).Proto()
	}
	_ = e.stream.Send(request) // Recv reports a stream's end
}

func (e *standIn) want(typeURL string, names []string) {
	slices.Sort(names)
	if names = slices.Compact(names); !slices.Equal(names, e.names[typeURL]) {
		e.names[typeURL] = names
		e.request(typeURL, "")
	}
}

func (e *standIn) receive(response *discovery.DiscoveryResponse) {
	var judge func(*discovery.DiscoveryResponse) string
	e.look(func() { judge, e.responses = e.judge, append(e.responses, response) })
	rejection := ""
	if judge != nil {
		rejection = judge(response)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.nonces[response.TypeUrl] = response.Nonce
	if rejection == "" {
		e.apply(response)
	}
	if response.TypeUrl == cds && rejection == "" {
		e.unacked = true
	} else {
		e.request(response.TypeUrl, rejection)
	}
	if len(e.warming) > 0 {
		return
	}
	if e.unacked {
		e.unacked = false
		e.request(cds, "")
	}
	if _, asked := e.names[lds]; !asked {
		e.names[lds] = nil
		e.request(lds, "")
	}
}

func (e *standIn) apply(response *discovery.DiscoveryResponse) {
	before := e.clusters
	names, err := e.store(response)
	if err != nil {
		e.faults = append(e.faults, err)
	}
	switch response.TypeUrl {
	case cds:
		var sets []string
		for name, c := range e.clusters {
			if sets = append(sets, c.EdsClusterConfig.ServiceName); !sameCluster(before[name], c) {
				e.warming[name] = true
			}
		}
		maps.DeleteFunc(e.warming, func(name string, _ bool) bool { return e.clusters[name] == nil })
		e.want(eds, sets)
		prune(e.endpoints, e.names[eds])
	case eds:
		maps.DeleteFunc(e.warming, func(name string, _ bool) bool {
			_, came := slices.BinarySearch(names, e.clusters[name].EdsClusterConfig.ServiceName)
			return came
		})
		return
	case lds:
		routes, secrets := e.named()
		e.want(rds, routes)
		e.want(sds, secrets)
		prune(e.secrets, e.names[sds])
	}
	if err := e.leadsNowhere(); err != nil {
		e.faults = append(e.faults, err)
	}
}

func prune[T any](held map[string]T, wanted []string) {
	maps.DeleteFunc(held, func(name string, _ T) bool {
		_, found := slices.BinarySearch(wanted, name)
		return !found
	})
}

func sameCluster(a, b *cluster.Cluster) bool { return a != nil && proto.Equal(a, b) }
