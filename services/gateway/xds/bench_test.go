package xds_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func addRoute(c *routing.Config, name, host string) {
	route, backends := routing.NewRoute("acme", name, &schemas.RouteSpec{Hosts: []string{host}, Backends: []schemas.Backend{{App: name}}})
	c.Routes[route.ID] = route
	for id, backend := range backends {
		if c.Pools[id] == nil {
			c.Pools[id] = routing.NewPool(id, route, backend)
		}
	}
}

// Each takes the time from Update until a client, over TLS, has the response, among 1,000 Routes and 10,000 endpoints.
// The target for an endpoint is 100 ms. The baseline is a config that shares nothing with the last, and so is built anew.
func BenchmarkAChangeReachesAClient(b *testing.B) {
	build := func() *routing.Config {
		c := empty()
		for i := range 1000 {
			name := fmt.Sprint("r", i)
			addRoute(c, name, name+".test")
			pool := c.Pools["acme/"+name+"/"+name]
			for j := range 10 {
				pool.Endpoints = append(pool.Endpoints, routingtest.At(fmt.Sprint(name, "-", j), fmt.Sprint("site-", j/2), fmt.Sprintf("10.0.0.%d:%d", j, 1000+i)))
			}
		}
		return c
	}
	move := func(c *routing.Config, n int) *routing.Config {
		endpoints := slices.Clone(c.Pools["acme/r7/r7"].Endpoints)
		endpoints[0] = routingtest.At(fmt.Sprint("moved-", n), "site-0", fmt.Sprint("10.0.1.1:", 1+n%60000))
		return routingtest.WithTasks(c, "r7", endpoints...)
	}
	for _, test := range []struct {
		name   string
		change func(*routing.Config, int) *routing.Config
	}{
		{"endpoint", move},
		{"endpoint-baseline", func(_ *routing.Config, n int) *routing.Config { return move(build(), n) }},
		{"route", func(c *routing.Config, n int) *routing.Config {
			c = routingtest.Next(c)
			addRoute(c, "r7", fmt.Sprint("h", n, ".test"))
			return c
		}},
	} {
		b.Run(test.name, func(b *testing.B) {
			c, config := start(b), build()
			e := c.envoy("site-0")
			c.serve(config)
			came, bytes := make(chan time.Time, 1), 0
			e.setJudge(func(r *discovery.DiscoveryResponse) string {
				for _, body := range r.Resources {
					bytes += len(body.Value)
				}
				came <- time.Now()
				return ""
			})
			var times []time.Duration
			for b.Loop() {
				seq := config.Seq
				config = test.change(config, len(times))
				config.Seq = seq + 1
				began := time.Now()
				c.Update(config)
				times = append(times, (<-came).Sub(began))
				c.serve(config)
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms-median")
			b.ReportMetric(times[len(times)-1].Seconds()*1000, "ms-worst")
			b.ReportMetric(float64(bytes/len(times)), "bytes-sent")
		})
	}
}
