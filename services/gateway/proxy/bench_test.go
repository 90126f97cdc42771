package proxy_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

// BenchmarkUpdate changes one thing among 1,000 Routes and 10,000 endpoints. Its baseline is taking all of them anew.
func BenchmarkUpdate(b *testing.B) {
	base, from := routing.Empty(), routingtest.From("s0")
	for i := range 1000 {
		base = routingtest.WithRoute(b, base, fmt.Sprint("acme/r", i), fmt.Sprintf("{hosts: [h%d.test], backends: [{app: a%d}]}", i, i))
		var endpoints []routing.Endpoint
		for j := range 10 {
			endpoints = append(endpoints, routingtest.At(fmt.Sprint("t", i, "-", j), fmt.Sprint("s", j%3), "127.0.0.1:1"))
		}
		base = routingtest.WithTasks(base, fmt.Sprint("a", i), endpoints...)
	}
	measured := routingtest.Next(base)
	measured.Latency = &routing.Latency{}
	for name, other := range map[string]*routing.Config{
		"endpoint": routingtest.WithTasks(base, "a0", slices.Clone(base.Pools["acme/r0/a0"].Endpoints[1:])...),
		"route":    routingtest.WithRoute(b, base, "acme/r0", "{hosts: [other.test], backends: [{app: a0}]}"),
		"latency":  measured,
	} {
		b.Run(name, func(b *testing.B) {
			p, configs := proxy.New(proxy.Config{}), []*routing.Config{other, base}
			p.Update(base, from)
			for i := 0; b.Loop(); i++ {
				p.Update(configs[i%2], from)
			}
		})
	}
	b.Run("baseline", func(b *testing.B) {
		for b.Loop() {
			proxy.New(proxy.Config{}).Update(base, from)
		}
	})
}
