package probe

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/schemas"
)

func TestRoundTripsToSitesAndTargetsAreReported(t *testing.T) {
	const far = 60 * time.Millisecond
	a, near, distant, closed := newGateway(t, "a", false), newGateway(t, "b", false), newGateway(t, "c", false), newGateway(t, "d", false)
	distant.fail(func(w http.ResponseWriter, r *http.Request) {
		<-time.After(far)
		distant.ServeHTTP(w, r)
	})
	config := fleetOf(t, "", a, near, distant)
	open, refusing := near.server.Listener.Addr().String(), closed.server.Listener.Addr().String()
	closed.server.Close()
	// Were the unspecified address dialled, it would be measured.
	config.Fleet.Clients = []schemas.ClientRange{{Probe: open}, {Probe: refusing}, {Probe: fmt.Sprint("0.0.0.0:", near.config.Self.HTTPPort)}, {ISP: "north"}}
	run(t, config, near, distant, a)
	eventually(t, "all is measured", func() bool {
		r := a.report()
		return r.Trips["b"] > 0 && r.Trips["b"] < far && r.Trips["c"] >= far && r.Probes[open] > 0 && r.Probes[refusing] > 0 && a.notified.Load() > 0
	})
	require.Len(t, a.report().Probes, 2)
}

func TestReportedTripIgnoresJitterAndFollowsALastingChange(t *testing.T) {
	var p path
	after := func(millis ...float64) time.Duration {
		for _, ms := range millis {
			p.note(time.Duration(ms*float64(time.Millisecond)), true)
		}
		return p.trip
	}
	require.Equal(t, 40*time.Millisecond, after(40.3))
	require.Equal(t, 40*time.Millisecond, after(42, 300, 38, 41, 90, 43, 44, 42, 43, 44, 41, 43))
	require.Equal(t, 80*time.Millisecond, after(80, 81, 82, 80, 95, 81, 83, 82))
	require.Equal(t, time.Millisecond, after(0.1))
}

func TestReportHasOnlyTheNearestSites(t *testing.T) {
	a := newGateway(t, "a", false)
	config := fleetOf(t, "", a)
	for i := range 100 {
		info := a.config.Self
		info.Site = fmt.Sprint("s", i)
		config.Fleet.Gateways = append(config.Fleet.Gateways, info)
	}
	a.Update(config)
	for i := range 100 {
		a.peers[fmt.Sprintf("s%d/1", i)].paths[0].note(time.Duration(100-i)*time.Millisecond, true)
	}
	trips := a.find().trips
	require.Len(t, trips, maxTrips)
	require.Equal(t, 32*time.Millisecond, trips["s68"])
}

func TestGatewayWithoutWatchSamplesAFewInTurn(t *testing.T) {
	a, b := newGateway(t, "a", false), newGateway(t, "b", false)
	config := fleetOf(t, "", a)
	for i := range 5 * peersAtOnce {
		info := b.config.Self
		info.Site = fmt.Sprint("s", i)
		config.Fleet.Gateways = append(config.Fleet.Gateways, info)
	}
	a.Update(config)
	ctx, stop := context.WithCancel(t.Context())
	var before []int64
	var unprobed int
	a.sample(ctx, peersAtOnce, func() []*path {
		if before = append(before, b.asked.Load()); len(before) <= 5 {
			return a.distantPaths()
		}
		stop()
		return nil
	})
	for _, path := range a.distantPaths() {
		if path.probes != 1 {
			unprobed++
		}
	}
	require.Equal(t, []int64{0, 2, 4, 6, 8, 10}, before[:6])
	require.Zero(t, unprobed)
}
