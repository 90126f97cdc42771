package xds

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// greetingTimeout is how long a stranger may take to say who it is.
const greetingTimeout = 10 * time.Second

type adsStream = discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer

// service refuses the incremental form of ADS.
type service struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (a *service) StreamAggregatedResources(stream adsStream) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	requests := make(chan *discovery.DiscoveryRequest)
	go func() { end(receive(ctx, stream, requests)) }()

	var first *discovery.DiscoveryRequest
	select {
	case first = <-requests:
	case <-time.After(greetingTimeout):
		return status.Error(codes.DeadlineExceeded, "no request came")
	case <-ctx.Done():
		return ending(ctx)
	}
	admitted, c, err := a.server.admit(ctx, first.GetNode())
	if err != nil {
		return err
	}
	a.server.join(c)
	defer a.server.leave(c)
	c.log.Info("an xDS client has connected")
	defer c.log.Info("an xDS client has left")

	// A client that reads nothing blocks a send, which must not put off the end of its token.
	c.send = stream.Send
	go func() { end(c.run(admitted, first, requests, ctx.Done())) }()
	select {
	case <-ctx.Done():
	case <-admitted.Done():
	}
	if ctx.Err() == nil {
		return errTokenEnded
	}
	return ending(ctx)
}

var errTokenEnded = status.Error(codes.Unauthenticated, "the token is no longer good; make another with: skerry token create --role gateway")

func ending(ctx context.Context) error {
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func receive(ctx context.Context, stream adsStream, requests chan<- *discovery.DiscoveryRequest) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) admit(ctx context.Context, node *core.Node) (context.Context, *client, error) {
	token := node.GetMetadata().GetFields()[keyToken].GetStringValue()
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if bearer, found := strings.CutPrefix(value, "Bearer "); found {
			token = bearer
		}
	}
	if token == "" {
		return nil, nil, status.Error(codes.Unauthenticated, "there is no token; make this client's config with: skerry gateway bootstrap")
	}
	site, name := node.GetLocality().GetZone(), node.GetId()
	at, err := placeOf(node)
	if err = cmp.Or(checkNode(site, name), err); err != nil {
		return nil, nil, status.Error(codes.InvalidArgument, err.Error())
	}
	var from netip.AddrPort
	if remote, known := peer.FromContext(ctx); known {
		from, _ = netip.ParseAddrPort(remote.Addr.String())
	}
	admitted, vantage, err := s.config.Admit(ctx, token, site, name, from.Addr().Unmap())
	if err != nil {
		s.config.Log.Debug("refused an xDS client", "from", from, "error", err)
		return nil, nil, status.Error(codes.Unauthenticated, err.Error())
	}
	at.vantage = vantage
	return admitted, newClient(s, at, routing.Report{Vantage: vantage, Gateway: schemas.Gateway{
		GatewayInfo: schemas.GatewayInfo{Site: vantage.Site, Name: name, HTTPPort: at.httpPort, HTTPSPort: at.httpsPort},
		Type:        schemas.GatewayXDS, Connected: true, Since: time.Now(),
	}}), nil
}
