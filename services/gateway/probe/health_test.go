package probe

import (
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestGatewayIsPresumedToServeWhereTheConfigHasEndpoints(t *testing.T) {
	a, b, c := newGateway(t, "a", true), newGateway(t, "b", false), newGateway(t, "c", false)
	a.Update(routingtest.WithTasks(fleetOf(t, "", a, b, c), "web", routingtest.At("t", "b", "192.0.2.1:80")))
	require.Equal(t, []bool{true, true, false, true, false}, []bool{a.Up("b/1"), a.Up("c/1"), a.Serves("a/1", route), a.Serves("b/1", route), a.Serves("c/1", route)})
}

func TestWatcherFollowsWhatEachGatewayServes(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	run(t, fleetOf(t, "", a, b), b, a)
	eventually(t, "both serve", func() bool { return a.Serves("a/1", route) && a.Serves("b/1", route) })
	a.serve()
	b.serve()
	eventually(t, "neither serves", func() bool { return !a.Serves("a/1", route) && !a.Serves("b/1", route) })
	require.True(t, a.Up("b/1"))
}

func TestGatewayThatFailsIsOutUntilItAnswersAgain(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"hangs up":     hangUp,
		"says nothing": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"is a website": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2*maxAnswerBytes)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newGateway(t, "a", true), newGateway(t, "b", false)
			a.timeout = 300 * time.Millisecond
			run(t, fleetOf(t, "", a, b), b, a)
			eventually(t, "b serves", func() bool { return a.Serves("b/1", route) })
			b.fail(fault)
			eventually(t, "b is reported", func() bool {
				r := a.report()
				return slices.Equal(r.Unanswered, []string{"b/1"}) && len(r.Trips) == 0 && !a.Up("b/1") && !a.Serves("b/1", route) && a.notified.Load() > 0
			})
			b.fault.Store(nil)
			eventually(t, "b is back", func() bool { return a.Serves("b/1", route) && len(a.report().Unanswered) == 0 })
		})
	}
}

func TestOneLostProbeChangesNothing(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	var wasOut atomic.Bool
	b.fail(func(w http.ResponseWriter, r *http.Request) {
		if !a.Up("b/1") {
			wasOut.Store(true)
		}
		if b.asked.Load()%2 == 0 {
			b.ServeHTTP(w, r)
		}
	})
	run(t, fleetOf(t, "", a, b), b, a)
	b.awaitProbes(t, 10)
	require.False(t, wasOut.Load())
}

func TestEachLineHasItsOwnHealth(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	a.timeout = 300 * time.Millisecond
	// Were the unspecified address dialled, it would reach b.
	working, dead, unspecified := b.config.Self.Addresses[0].IP, netip.IPv6Loopback(), netip.IPv4Unspecified()
	b.config.Self.Addresses = append(b.config.Self.Addresses, schemas.GatewayAddress{ISP: "north", IP: dead}, schemas.GatewayAddress{IP: unspecified})
	run(t, fleetOf(t, "", a, b), b, a)
	eventually(t, "one line is left", func() bool {
		return !a.Reaches("b/1", dead) && !a.Reaches("b/1", unspecified) && a.Reaches("b/1", working) && a.Serves("b/1", route)
	})
}

func TestGatewayWithoutAnHTTPPortIsJudgedByItsHandshake(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	b.config.Self.HTTPPort, b.config.Self.HTTPSPort = 0, b.config.Self.HTTPPort
	run(t, fleetOf(t, "", a, b), a)
	eventually(t, "b is measured", func() bool { return a.report().Trips["b"] > 0 })
	b.server.Close()
	eventually(t, "b is out", func() bool { return !a.Up("b/1") })
	require.Zero(t, b.asked.Load())
}

func TestGatewayThatLeavesTheFleetIsForgotten(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	b.fail(hangUp)
	run(t, fleetOf(t, "", a, b), a)
	eventually(t, "b is reported", func() bool { return len(a.report().Unanswered) == 1 })
	a.Update(fleetOf(t, "", a, b))
	require.False(t, a.Up("b/1"), "a new config keeps the verdict")
	a.Update(fleetOf(t, "", a))
	eventually(t, "b is forgotten", func() bool { return len(a.report().Unanswered) == 0 })
}

func TestTrafficReturnsOnlyAfterThePrimaryHasBeenWell(t *testing.T) {
	a, b := newGateway(t, "a", true), newGateway(t, "b", false)
	run(t, fleetOf(t, "failover: {primary: [b], failbackAfter: 1s}", a, b), b, a)
	onPrimary := func() bool { return a.Serves("b/1", route) && !a.OnStandby(route) }
	eventually(t, "the primary serves", onPrimary)
	b.fail(hangUp)
	eventually(t, "the standby serves", func() bool { return a.OnStandby(route) })
	mended := time.Now()
	b.fault.Store(nil)
	eventually(t, "the primary serves again", onPrimary)
	require.GreaterOrEqual(t, time.Since(mended), time.Second)
}

func TestStandbyThatIsMerelyHeardFirstDoesNotKeepTheTraffic(t *testing.T) {
	for late, kept := range map[time.Duration]bool{time.Second: false, 10 * time.Second: true} {
		a, b, now := newGateway(t, "a", true), newGateway(t, "b", false), time.Now()
		a.interval = time.Second
		a.Update(fleetOf(t, "failover: {primary: [b]}", a, b))
		a.readLocal()
		if again := a.judgeFailovers(now); again.Before(now.Add(late)) {
			a.judgeFailovers(again)
		}
		require.True(t, a.OnStandby(route))
		a.peers["b/1"].served = a.local
		a.judgeFailovers(now.Add(late))
		require.Equal(t, kept, a.OnStandby(route), late)
	}
}
