package routing_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAnUpdateCarriesOnlyWhatDiffers(t *testing.T) {
	var sent, served *routing.Config
	send := func(next *routing.Config) string {
		encoded, err := json.Marshal(next.Since(sent))
		require.NoError(t, err)
		var update routing.Update
		require.NoError(t, json.Unmarshal(encoded, &update))
		sent, served = next, served.After(&update)
		require.Equal(t, next, served)
		return string(encoded)
	}
	type trips = map[string]map[string]time.Duration
	c := routingtest.WithRoute(t, routing.Empty(), "acme/one", "{hosts: [one.test], backends: [{app: one}]}")
	c = routingtest.WithRoute(t, c, "acme/two", "{hosts: [two.test], backends: [{app: two}]}")
	c.Fleet = &routing.Fleet{Clients: []schemas.ClientRange{{CIDRs: []string{"192.0.2.0/24"}, ISP: "telecom"}}}
	c.Latency = &routing.Latency{Sites: trips{"harbour": {"x": 1}, "hill": {"x": 2}, "dale": {"x": 3}}}
	send(c)

	c = routingtest.WithTasks(c, "two", routingtest.At("two-1", "hill", "10.0.0.1:80"))
	c.Fleet = &routing.Fleet{Clients: c.Fleet.Clients, Capacity: map[string]int{"hill": 2}}
	c.Latency = &routing.Latency{Sites: trips{"harbour": {"x": 1}, "hill": {"x": 5}}}
	update := send(c)
	for _, unchanged := range []string{"acme/one", "two.test", "telecom", "harbour"} {
		require.NotContains(t, update, unchanged)
	}

	c = routingtest.Without(c, "acme/two")
	c.Fleet, c.Latency = &routing.Fleet{}, &routing.Latency{}
	send(c)
}

func TestAReportThatIsTooLargeKeepsItsBusyTasks(t *testing.T) {
	r := routing.Report{Busy: []string{"web-1"}, Failing: map[string]string{}}
	for i := range 10_000 {
		id := fmt.Sprint(strings.Repeat("a", 120), i)
		r.Standby, r.Failing[id] = append(r.Standby, id), id
	}
	r.Trim()
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	require.LessOrEqual(t, len(encoded), routing.MaxReportBytes)
	require.Equal(t, []string{"web-1"}, r.Busy)
	require.NotEmpty(t, r.Standby)
}
