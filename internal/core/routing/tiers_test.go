package routing_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
)

func TestSitesAreOrderedByRoleAndThenByDistance(t *testing.T) {
	const ms = time.Millisecond
	for failover, want := range map[string]string{
		"":                            "[home] [a b] [c] [d e] [x y] ",
		"failover: {primary: [d, x]}": "[d] [x] standby [home] standby [a b] standby [c] standby [e] standby [y] ",
		"failover: {primary: [e], standby: [c, home]}": "[e] standby [home] standby [c] ",
	} {
		c := routingtest.WithRoute(t, routing.Empty(), "acme/web", "{hosts: [a.test], backends: [{app: web}], "+failover+"}")
		var endpoints []routing.Endpoint
		for i, site := range []string{"a", "a", "b", "c", "d", "e", "home", "x", "y"} {
			endpoints = append(endpoints, routingtest.At(fmt.Sprint(i), site, "192.0.2.1:80"))
		}
		c = routingtest.WithTasks(c, "web", endpoints...)
		c.Latency = &routing.Latency{Sites: map[string]map[string]time.Duration{"home": {"a": ms, "b": 6 * ms, "c": 7 * ms, "d": 100 * ms}, "e": {"home": 120 * ms}}}
		got := ""
		for _, tier := range c.TiersFrom("home", c.Pools["acme/web/web"]) {
			if tier.Standby {
				got += "standby "
			}
			got += fmt.Sprint(tier.Sites, " ")
		}
		require.Equal(t, want, got)
	}
}

func TestTiersHaveEachSiteOnceAndNoneBeforeANearerOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trips := rapid.MapOf(rapid.StringMatching(`[a-h]`), rapid.IntRange(1, 60)).Draw(t, "trips")
		trip := func(site string) (time.Duration, bool) { return time.Duration(trips[site]) * time.Millisecond, true }
		sites := slices.Sorted(maps.Keys(trips))
		tiers := new(routing.Policy).Tiers(sites, "home", trip)
		require.Equal(t, tiers, new(routing.Policy).Tiers(rapid.Permutation(sites).Draw(t, "order"), "home", trip))
		var all []string
		for _, tier := range tiers {
			all = append(all, tier.Sites...)
			furthest, _ := trip(all[len(all)-1])
			require.LessOrEqual(t, furthest-tier.Trip, max(5*time.Millisecond, tier.Trip/5))
		}
		require.ElementsMatch(t, sites, all)
		require.True(t, slices.IsSortedFunc(all, func(a, b string) int { return trips[a] - trips[b] }))
	})
}

func TestTrafficLeavesAPrimaryAtOnceAndReturnsOnlyWhenItHasStayedWell(t *testing.T) {
	const after = 10 * time.Second
	rapid.Check(t, func(t *rapid.T) {
		var f routing.Failback
		now := time.Unix(1, 0)
		var wellSince time.Time
		servedByStandby := false
		for range 30 {
			now = now.Add(time.Duration(rapid.IntRange(0, 6).Draw(t, "seconds")) * time.Second)
			primary, standby := rapid.IntRange(0, 4).Draw(t, "primary") > 0, rapid.IntRange(0, 6).Draw(t, "standby") > 0
			if !primary {
				wellSince = time.Time{}
			} else if wellSince.IsZero() {
				wellSince = now
			}
			on, again := f.OnStandby(primary, standby, after, now)
			waits := primary && standby && servedByStandby && now.Sub(wellSince) < after
			require.Equal(t, !primary || waits, on)
			if waits {
				require.Equal(t, wellSince.Add(after), again)
			} else {
				require.Zero(t, again)
			}
			servedByStandby = on && (standby || servedByStandby)
		}
	})
}
