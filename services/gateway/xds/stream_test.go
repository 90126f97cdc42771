package xds_test

import (
	"fmt"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (e *standIn) setJudge(judge func(*discovery.DiscoveryResponse) string) {
	e.look(func() { e.judge = judge })
}

// stall keeps the stand-in from answering the next response of a type. It returns once that has come.
func (e *standIn) stall(t *testing.T, typeURL string, cause func()) (resume func()) {
	came, resumed := make(chan bool, 1), make(chan bool)
	e.setJudge(func(r *discovery.DiscoveryResponse) string {
		if r.TypeUrl == typeURL {
			e.setJudge(nil)
			came <- true
			select {
			case <-resumed:
			case <-t.Context().Done():
			}
		}
		return ""
	})
	cause()
	await.True(t, "the response has come", func() (bool, int) { return len(came) > 0, 0 })
	return func() { close(resumed) }
}

func TestNoConfigIsServedBeforeTheCentreHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	held := c.await("it is connected", func(r routing.Report) bool { return r.Connected })
	require.False(t, held.Current)
	require.Empty(t, held.Log)

	report := c.serve(shop(t, ""))
	require.Equal(t, []string{
		"Cluster acme/shop/web acme/shop/web+grpc", "ClusterLoadAssignment acme/shop/web", "Listener http", "RouteConfiguration routes",
	}, e.news(), "nothing, and so nothing empty, came before")
	require.Equal(t, schemas.GatewayInfo{Site: "eu", Name: "edge", HTTPPort: 8080, HTTPSPort: 8443}, report.GatewayInfo)
	require.Equal(t, schemas.GatewayXDS, report.Type)
	require.Equal(t, routingtest.From("eu"), report.Vantage)
}

func TestAClustersNewTimeoutSendsItsEndpointsAgain(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	config := routingtest.WithRoute(t, shop(t, ""), "acme/other", "{protocol: TCP, port: 5432, backends: [{app: db}]}")
	c.serve(config)
	e.news()
	c.serve(routingtest.WithRoute(t, config, "acme/shop", "{hosts: [shop.test], backends: [{app: web}], timeouts: {connect: 7s}}"))
	require.Equal(t, []string{"Cluster acme/other/db acme/shop/web acme/shop/web+grpc", "ClusterLoadAssignment acme/shop/web"}, e.news())
}

func TestAClientThatRejectsEverythingGetsBoundedResendsAndItsErrorShows(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu", func(e *standIn, _ *core.Node) {
		e.judge = func(*discovery.DiscoveryResponse) string { return "no\n\x1b[2Jway" + strings.Repeat("!", 100_000) }
	})
	config := shop(t, "")
	c.Update(config)
	report := c.await("both rejections show", func(r routing.Report) bool { return len(r.Troubles) == 2 })
	require.Regexp(t, `^it rejected its clusters: no \[2Jway!{200,300}$`, report.Troubles[0])
	require.Zero(t, report.Seq)
	require.False(t, report.Current)
	for range 50 {
		config = routingtest.Next(config)
		c.Update(config)
	}

	e.setJudge(nil)
	config = routingtest.WithRoute(t, config, "acme/db", "{protocol: TCP, port: 5432, backends: [{app: db}]}")
	require.Empty(t, c.serve(config).Troubles)
	require.Equal(t, []string{
		"Cluster acme/shop/web acme/shop/web+grpc", "Listener http",
		"Cluster acme/db/db acme/shop/web acme/shop/web+grpc", "ClusterLoadAssignment acme/db/db acme/shop/web", "Listener http tcp-5432", "RouteConfiguration routes",
	}, e.news(), "what was rejected came only once")
}

func TestEndpointsFlowWhileRoutesStandRejected(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	first := shop(t, "")
	c.serve(first)
	e.setJudge(func(r *discovery.DiscoveryResponse) string { return map[string]string{rds: "no"}[r.TypeUrl] })
	config := routingtest.WithRoute(t, first, "acme/shop", "{hosts: [shop.test], backends: [{app: next}], rules: [{path: {exact: /a}, backends: [{app: web}]}]}")
	c.Update(config)
	c.await("the rejection shows", func(r routing.Report) bool { return len(r.Troubles) == 1 })
	c.Update(routingtest.WithTasks(config, "web", routingtest.At("web-2", "eu", "127.0.0.1:1002")))
	await.True(t, "the endpoint has come", func() (bool, []string) {
		tiers := e.tiers("acme/shop/web")
		return tiers[0] == "0 eu 127.0.0.1:1002", tiers
	})
	require.Equal(t, first.Seq, c.Reports()[0].Seq)
}

func TestAChangedEndpointSendsOnlyItsOwnSet(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	config := routingtest.WithRoute(t, shop(t, ""), "acme/blog", "{hosts: [blog.test], backends: [{app: blog}]}")
	c.serve(config)
	e.news()
	config = routingtest.WithTasks(config, "blog", routingtest.At("blog-1", "eu", "127.0.0.1:1002"))
	c.serve(config)
	require.Equal(t, []string{"ClusterLoadAssignment acme/blog/blog"}, e.news())

	changes := c.changes.Load()
	c.serve(routingtest.WithRoute(t, config, "acme/blog", "{hosts: [blog.test], backends: [{app: blog}]}"))
	require.Empty(t, e.news(), "a config that changes nothing counts as acknowledged")
	await.True(t, "that is announced", func() (bool, int64) { return c.changes.Load() > changes, changes })
}

func TestANewBackendIsMadeBeforeTheOldIsBroken(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	spec := "{hosts: [shop.test], backends: [{app: %s, protocol: HTTP2}]}"
	config := routingtest.WithRoute(t, empty(), "acme/shop", fmt.Sprintf(spec, "old"))
	c.serve(config)
	e.news()
	c.serve(routingtest.WithRoute(t, config, "acme/shop", fmt.Sprintf(spec, "new")))
	require.Equal(t, []string{
		"Cluster acme/shop/new+h2 acme/shop/old+h2", "ClusterLoadAssignment acme/shop/new+h2", "RouteConfiguration routes", "Cluster acme/shop/new+h2",
	}, e.news())
}

func TestAPoolLosesItsShareBeforeItsLastEndpoint(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	config := routingtest.WithRoute(t, shop(t, ""), "acme/shop", "{hosts: [shop.test], backends: [{app: web, weight: 9}, {app: canary}]}")
	c.serve(config)
	e.news()
	config = routingtest.WithTasks(config, "canary", routingtest.At("canary-1", "eu", "127.0.0.1:1002"))
	c.serve(config)
	require.Equal(t, []string{"ClusterLoadAssignment acme/shop/canary", "RouteConfiguration routes"}, e.news())
	require.Equal(t, []string{"acme/shop/web", "acme/shop/canary"}, clustersOf(e.route("GET", "shop.test", "/")))
	c.serve(routingtest.WithTasks(config, "canary"))
	require.Equal(t, []string{"RouteConfiguration routes", "ClusterLoadAssignment acme/shop/canary"}, e.news())
	require.Equal(t, []string{"acme/shop/web"}, clustersOf(e.route("GET", "shop.test", "/")))
}

func TestARemovedTaskIsBusyForAWhileAfterItsRemovalIsAcknowledged(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	stays := routingtest.At("web-2", "eu", "127.0.0.1:1002")
	first := routingtest.WithTasks(shop(t, ""), "web", routingtest.At("web-1", "eu", "127.0.0.1:1001"), stays)
	c.serve(first)
	second := routingtest.WithTasks(first, "web", stays)
	resume := e.stall(t, eds, func() { c.Update(second) })
	require.Equal(t, first.Seq, c.Reports()[0].Seq)
	require.False(t, c.Reports()[0].Current)
	resume()
	require.Equal(t, []string{"web-1"}, c.serve(second).Busy)
	c.await("its grace is over", func(r routing.Report) bool { return len(r.Busy) == 0 })
}

func TestAClientMakesProgressThoughTheConfigNeverRests(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	config := shop(t, "")
	c.serve(config)
	first, port := config.Seq, 2000
	change := func(*discovery.DiscoveryResponse) string {
		port++
		config = routingtest.WithTasks(config, "web", routingtest.At("web-1", "eu", fmt.Sprint("127.0.0.1:", port)))
		c.Update(config)
		return ""
	}
	e.setJudge(change)
	c.Update(routingtest.WithTasks(config, "web"))
	c.await("it has moved on", func(r routing.Report) bool { return r.Seq > first+5 })
}

func TestAClusterThatLeavesWhileItWarmsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	first := shop(t, "")
	c.serve(first)
	brief := routingtest.WithRoute(t, first, "acme/brief", "{hosts: [brief.test], backends: [{app: brief}]}")
	resume := e.stall(t, cds, func() { c.Update(brief) })
	last := routingtest.WithRoute(t, routingtest.Without(brief, "acme/brief"), "acme/marker", "{protocol: TCP, port: 8080, backends: [{app: a}]}")
	c.Update(last)
	c.await("the centre has gone on to the last config", func(r routing.Report) bool { return len(r.Failing) > 0 })
	resume()
	c.serve(last)
	e.look(func() { require.NotContains(t, e.clusters, "acme/brief/brief") })
}

func TestVersionsAreTheSameFromEveryServer(t *testing.T) {
	t.Parallel()
	versions := func(configs ...*routing.Config) map[string]string {
		c, last := start(t), map[string]string{}
		e := c.envoy("eu")
		for _, config := range configs {
			c.serve(config)
		}
		e.look(func() {
			for _, response := range e.responses {
				last[response.TypeUrl] = response.VersionInfo
			}
		})
		return last
	}
	limited := "rateLimit: {requestsPerSecond: 5}"
	require.Equal(t, versions(shop(t, limited)), versions(empty(), shop(t, limited)))
	require.NotEqual(t, versions(shop(t, limited)), versions(shop(t, "")))
}

func TestAStrangerIsRefusedAndToldWhy(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Update(shop(t, ""))
	for _, test := range []struct {
		token, id string
		metadata  map[string]any
		code      codes.Code
		says      string
	}{
		{"", "a", nil, codes.Unauthenticated, "skerry gateway bootstrap"},
		{"WRONG", "a", nil, codes.Unauthenticated, "not known"},
		{"", "a", map[string]any{"token": "WRONG"}, codes.Unauthenticated, "not known"},
		{goodToken, "a\nb", nil, codes.InvalidArgument, `id "a\nb" is not a name`},
		{goodToken, "a", map[string]any{"httpPort": 70000}, codes.InvalidArgument, "metadata.httpPort"},
		{goodToken, "a", map[string]any{"httpPort": "8443"}, codes.InvalidArgument, "give each its own"},
		{goodToken, "a", map[string]any{"address": "here"}, codes.InvalidArgument, "metadata.address"},
	} {
		fields, err := structpb.NewStruct(test.metadata)
		require.NoError(t, err)
		stream := c.dial(t.Context(), test.token)
		require.NoError(t, stream.Send(&discovery.DiscoveryRequest{TypeUrl: cds, Node: &core.Node{Id: test.id, Metadata: fields}}))
		_, err = stream.Recv()
		require.Equal(t, test.code, status.Code(err), "%+v: %v", test, err)
		require.ErrorContains(t, err, test.says)
	}
	require.Empty(t, c.Reports())
	require.NotContains(t, c.logged.String(), "WRONG")
}

func TestARevokedTokenEndsItsStream(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	c.serve(shop(t, ""))
	c.revoke()
	require.Equal(t, codes.Unauthenticated, status.Code(<-e.ended))
	require.Empty(t, c.Reports())
}

func TestAClientThatLeavesIsForgotten(t *testing.T) {
	t.Parallel()
	c := start(t)
	e := c.envoy("eu")
	c.serve(shop(t, ""))
	clients := func() float64 {
		families, err := c.metrics.Gather()
		require.NoError(t, err)
		require.Equal(t, "skerry_xds_clients", families[0].GetName())
		return families[0].Metric[0].Gauge.GetValue()
	}
	require.EqualValues(t, 1, clients())
	e.close()
	await.True(t, "it is gone", func() (bool, []routing.Report) { return len(c.Reports()) == 0, c.Reports() })
	require.Zero(t, clients())
}
