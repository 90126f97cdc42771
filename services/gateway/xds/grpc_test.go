package xds_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	grpcxds "google.golang.org/grpc/xds"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/xds"
)

// callee is a task that answers every call with its name.
func callee(t *testing.T, name, site string) (_ routing.Endpoint, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(wrapperspb.String(name)) }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return routingtest.At(name, site, listener.Addr().String()), server.Stop
}

func withCallees(t *testing.T, c *routing.Config, apps ...string) *routing.Config {
	t.Helper()
	for _, app := range apps {
		task, _ := callee(t, app, "eu")
		c = routingtest.WithTasks(c, app, task)
	}
	return c
}

// caller is grpc-go's own xDS client, with the bootstrap that a user gets.
type caller struct {
	t *testing.T
	*grpc.ClientConn
}

func (c *centre) caller(t *testing.T, host string, moreURLs ...string) caller {
	t.Helper()
	o := c.options("eu")
	o.Format, o.CAFile, o.URLs = xds.FormatGRPC, filepath.Join(t.TempDir(), "ca.pem"), append(moreURLs, o.URLs...)
	require.NoError(t, os.WriteFile(o.CAFile, o.CA, 0o600))
	bootstrap, err := xds.Bootstrap(o)
	require.NoError(t, err)
	resolver, err := grpcxds.NewXDSResolverWithConfigForTesting(bootstrap)
	require.NoError(t, err)
	connection, err := grpc.NewClient("xds:///"+host, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	connection.Connect()
	return caller{t, connection}
}

func (c caller) try(method string, headers ...string) (string, error) {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(c.t.Context(), headers...), time.Minute)
	defer cancel()
	var answer wrapperspb.StringValue
	err := c.Invoke(ctx, method, wrapperspb.String(""), &answer)
	return answer.Value, err
}

func (c caller) call(method string, headers ...string) string {
	c.t.Helper()
	answer, err := c.try(method, headers...)
	require.NoError(c.t, err)
	return answer
}

func (c caller) awaitAnswer(from string) {
	c.t.Helper()
	await.True(c.t, from+" answers", func() (bool, string) {
		answer, err := c.try("/a.A/B")
		return answer == from, fmt.Sprint(answer, err)
	})
}

func TestGRPCRoutesCallsByHostPathAndHeader(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "api.Shop.test:443")
	report := c.serve(withCallees(t, routingtest.WithRoute(t, shop(t, ""), "acme/api", `
hosts: ["*.shop.test"]
backends: [{app: rest}]
healthCheck: {path: /}
rateLimit: {requestsPerSecond: 1}
rules:
  - {path: {prefix: /shop.Cart}, backends: [{app: cart, protocol: HTTP2}]}
  - {path: {prefix: /shop.Cart}, headers: [{name: X-Canary, exact: "yes"}], backends: [{app: canary}]}
  - {path: {exact: /shop.Cart/Pay}, methods: [POST], backends: [{app: pay}]}
  - {path: {regex: '/shop\.\w+/List'}, headers: [{name: x-page}], backends: [{app: list}]}
  - {path: {exact: /shop.Cart/Add}, methods: [GET], backends: [{app: pay}]}
`), "rest", "cart", "canary", "pay", "list"))
	require.Empty(t, report.Troubles)
	require.Equal(t, "eu/edge", report.ID())
	require.Equal(t, "cart", client.call("/shop.Cart/Add"))
	require.Equal(t, "rest", client.call("/shop.Cartel/Add"))
	require.Equal(t, "canary", client.call("/shop.Cart/Add", "x-canary", "yes"))
	require.Equal(t, "cart", client.call("/shop.Cart/Add", "x-canary", "no"))
	require.Equal(t, "pay", client.call("/shop.Cart/Pay", "x-canary", "yes"))
	require.Equal(t, "list", client.call("/shop.Cart/List", "x-page", "2"))
}

func TestGRPCSplitsCallsNinetyToTen(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "shop.test")
	config := routingtest.WithRoute(t, empty(), "acme/shop", "{hosts: [shop.test], backends: [{app: web, weight: 90}, {app: canary, weight: 10}, {app: none, weight: 50}]}")
	c.serve(withCallees(t, config, "web", "canary"))
	answers := map[string]int{}
	for range 2000 {
		answers[client.call("/a.A/B")]++
	}
	require.InDelta(t, 200, answers["canary"], 80, "that is six standard deviations")
	require.Equal(t, 2000, answers["canary"]+answers["web"])
}

func TestGRPCStaysInItsSiteUntilNoTaskThereAnswers(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "shop.test")
	first, stopFirst := callee(t, "first", "eu")
	second, stopSecond := callee(t, "second", "eu")
	abroad, _ := callee(t, "abroad", "us")
	c.serve(routingtest.WithTasks(shop(t, ""), "web", first, second, abroad))
	client.awaitAnswer("second")
	stopFirst()
	for range 100 {
		answer, _ := client.try("/a.A/B") // one may meet the closing connection
		require.NotEqual(t, "abroad", answer)
	}
	stopSecond()
	client.awaitAnswer("abroad")
}

func TestGRPCPrefersAPrimarySiteToItsOwn(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "shop.test")
	standby, _ := callee(t, "standby", "eu")
	primary, _ := callee(t, "primary", "us")
	config := routingtest.WithTasks(shop(t, "failover: {primary: [us]}"), "web", standby, primary)
	c.serve(config)
	client.awaitAnswer("primary")
	c.serve(routingtest.WithTasks(config, "web", standby))
	client.awaitAnswer("standby")
}

func TestGRPCLosesNoCallWhileEndpointsAndBackendsChange(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "shop.test")
	config := withCallees(t, shop(t, ""), "web")
	c.serve(config)
	var done atomic.Bool
	failure := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !done.Load() {
			_, err = client.try("/a.A/B")
		}
		failure <- err
	}()
	for i := range 10 {
		app := fmt.Sprint("app", i)
		config = withCallees(t, routingtest.WithRoute(t, config, "acme/shop", "{hosts: [shop.test], backends: [{app: "+app+"}]}"), app)
		c.serve(config)
		client.awaitAnswer(app)
		task, _ := callee(t, app+"-next", "eu")
		config = routingtest.WithTasks(config, app, task)
		require.Contains(t, c.serve(config).Busy, app)
		client.awaitAnswer(task.Task)
	}
	done.Store(true)
	require.NoError(t, <-failure)
}

func TestGRPCFailsAtOnceForAHostWithoutARouteAndFindsItLater(t *testing.T) {
	t.Parallel()
	c := start(t)
	client := c.caller(t, "shop.test")
	c.serve(empty())
	_, err := client.try("/a.A/B")
	require.Equal(t, codes.Unavailable, status.Code(err), err)
	config := withCallees(t, shop(t, ""), "web")
	c.serve(config)
	client.awaitAnswer("web")
	c.serve(routingtest.Without(config, "acme/shop"))
	client.awaitAnswer("")
}

func TestGRPCGoesOnToTheNextServerOfTheCentre(t *testing.T) {
	t.Parallel()
	c, stranger := start(t), start(t)
	c.Update(withCallees(t, shop(t, ""), "web"))
	c.caller(t, "shop.test", stranger.url).awaitAnswer("web")
	require.Empty(t, stranger.Reports(), "a server of another authority is not trusted")
}
