package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// A node holds four replicas of these apps. Their tiers are s0, s1 and all other sites.
const (
	byRoom = "resources: {cpu: 1}, tiers: [{sites: [s0]}, {sites: [s1]}], "
	byCap  = "resources: {cpu: 1}, tiers: [{sites: [s0], maxReplicas: 2}, {sites: [s1], maxReplicas: 1}], "
)

// rest leaves time for displaced tasks to look for room, and move.
func (w *world) rest(app, running string) {
	w.t.Helper()
	for before := uint64(0); before != w.state.Seq; w.run(6 * second) {
		before = w.state.Seq
	}
	w.expect(app, running)
}

func (w *world) notesOf(app string, slot int) string {
	return strings.Join(w.tasks(app)[slot].Placement.Why.Notes, "\n")
}

func TestTiersFillInOrderWhateverTheLoadAndEmptyFromTheLast(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.nodes[0].offer.LoadPercent = 300
	for _, step := range []struct {
		replicas int
		running  string
	}{{3, "3 0 0"}, {6, "4 2 0"}, {10, "4 4 2"}, {7, "4 3 0"}, {2, "2 0 0"}} {
		w.apply("web", fmt.Sprint(byRoom, "replicas: ", step.replicas))
		w.expect("web", step.running)
	}
	require.Equal(t, 10, w.count(schemas.EventTaskPlaced))
}

func TestEachReplicaSaysWhyTheEarlierTiersWereFull(t *testing.T) {
	w := fleetOf(t, 3, 2)
	w.append(state.Intents, state.Event{Type: schemas.EventSiteLabelled, EventData: schemas.EventData{Site: "s1", Labels: map[string]string{"cost": "low"}}})
	w.deploy("web", "replicas: 4, resources: {cpu: 3}, tiers: [{sites: [s0], maxReplicas: 1}, {sites: [gone]}, {siteSelector: {cost: low}}]")
	require.Equal(t, "it is in tier 1, the first with room", w.notesOf("web", 0))
	require.Equal(t, `it is in tier 4 (all other sites), the first with room
tier 1 was full, at its maxReplicas of 1
tier 2 had no node
tier 3 was full: 2 nodes (such as s1/n0): not enough free cpu (needs 3)`, w.notesOf("web", 3))
}

func TestAReplicaIsPendingOnceEveryTierHasItsMaximum(t *testing.T) {
	w := fleetOf(t, 2, 1)
	w.deploy("lesser", "replicas: 2, priority: -1")
	w.apply("web", byCap+"replicas: 4")
	w.expect("web", "2 1")
	require.Contains(t, fmt.Sprint(w.progress("web").Reasons), "tier 1 has its maxReplicas of 2")
	require.Empty(t, w.evicted(), "no eviction gets a replica past maxReplicas")
	w.join("s2/n0")
	w.expect("web", "2 1 1")
}

func TestAnAppOverflowsBeforeItEvictsAndEvictsInItsFirstTier(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("lesser", "replicas: 3, priority: -1, resources: {cpu: 3}")
	w.deploy("web", byRoom+"replicas: 3")
	require.Empty(t, w.evicted())
	w.apply("web", byRoom+"replicas: 5")
	w.expect("web", "3 1 1")
	require.Equal(t, "lesser", w.evicted())
}

func TestChangingTiersRestartsNothingAndALowerMaximumHoldsFromTheNextUpdate(t *testing.T) {
	w := fleetOf(t, 3, 1)
	const rest = "replicas: 4, strategy: {rollingUpdate: {maxSurge: 100%}}"
	w.deploy("web", byRoom+rest)
	before := w.ids("web")
	w.apply("web", byCap+rest)
	w.expect("web", "4 0 0")
	require.Equal(t, before, w.ids("web"))
	w.deploy("web", "image: y, "+byCap+rest)
	w.rest("web", "2 1 1")
}

func TestAnUpdateLeavesEachTierWithItsReplicas(t *testing.T) {
	for _, c := range []struct {
		spec, running string
		// placed counts the tasks that the update starts, and ready is the fewest that serve meanwhile.
		placed, ready int
	}{
		{byCap + "replicas: 4", "2 1 1", 4, 4},
		{byCap + "replicas: 4, strategy: {rollingUpdate: {maxSurge: 100%}}", "2 1 1", 4, 4},
		{byCap + "replicas: 4, strategy: {type: Recreate}", "2 1 1", 4, 0},
		{byRoom + "replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 1}}", "4 0 0", 4, 3},
		{byRoom + "replicas: 6, whenDisconnected: stop", "4 2 0", 6, 5},
		// With no room beside it and none that may stop first, one replica goes through the next tier.
		{byRoom + "replicas: 4", "4 0 0", 5, 4},
		{byRoom + "replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 0}, waves: [{sites: [s0]}]}", "4 0 0", 5, 4},
	} {
		w := fleetOf(t, 3, 1)
		w.deploy("web", c.spec)
		before := w.count(schemas.EventTaskPlaced)
		w.apply("web", "image: y, "+c.spec)
		seen := w.until("web", schemas.RolloutComplete)
		w.rest("web", c.running)
		require.Equal(t, c.placed, w.count(schemas.EventTaskPlaced)-before, c.spec)
		require.Equal(t, c.ready, seen.ready, c.spec)
		require.NotContains(t, w.images("web"), "x", c.spec)
	}
}

func TestWhatADrainDisplacesComesBackByItself(t *testing.T) {
	for _, spec := range []string{byRoom + "replicas: 3", byRoom + "replicas: 3, whenDisconnected: stop"} {
		w := fleetOf(t, 3, 1)
		w.deploy("web", spec)
		w.avail(0, schemas.Draining)
		w.rest("web", "0 3 0")
		require.Contains(t, w.notesOf("web", 0), "an update or a drain displaced it, so it moves to an earlier tier once one has room")
		w.deploy("web", "image: y, "+spec)
		w.avail(1, schemas.Draining)
		w.rest("web", "0 0 3")
		w.avail(1, "")
		w.rest("web", "0 3 0")
		w.avail(0, "")
		w.rest("web", "3 0 0")
		_, looking := w.placer.Due()
		require.False(t, looking, spec)
	}
}

func TestADrainKeepsReplicasInATierThatIsAtItsMaximum(t *testing.T) {
	w := newWorld(t, "s0/a", "s0/b", "s1/a")
	w.deploy("web", byCap+"replicas: 3")
	w.avail(0, schemas.Draining)
	w.until("web", schemas.RolloutComplete, func() { require.Len(t, w.nodes[2].containers, 1) })
	w.expect("web", "0 2 1")
}

func TestALostNodeOverflowsAndARebalanceBringsBackButNeverSpreadsOut(t *testing.T) {
	w := newWorld(t, "s0/a", "s1/a", "s2/a")
	w.deploy("web", byRoom+"replicas: 6")
	w.nodes[0].cut = true
	w.run(10 * second)
	w.nodes[0].cut = false
	w.rest("web", "0 4 2")
	rebalance := func(running string) int {
		before := w.count(schemas.EventTaskPlaced)
		w.steer("web", schemas.EventAppRebalancing)
		require.Equal(t, 6, w.until("web", schemas.RolloutComplete).ready)
		w.expect("web", running)
		return w.count(schemas.EventTaskPlaced) - before
	}
	require.Equal(t, 4, rebalance("4 2 0"), "the costliest move first, so none moves twice")
	require.Zero(t, rebalance("4 2 0"))
	w.join("s0/b")
	w.run(2)
	rebalance("3 0 0 3")
}

func TestTheReplicaOfALostNodeHasItsOwnSeatInAFullTier(t *testing.T) {
	w := newWorld(t, "s0/a", "s0/b", "s1/a", "s2/a")
	w.deploy("web", byCap+"replicas: 3")
	w.nodes[0].cut = true
	w.run(10 * second)
	w.nodes[0].cut = false
	w.expect("web", "0 2 1 0")
}

func TestATierWhoseNodesFailIsPassedOver(t *testing.T) {
	w := fleetOf(t, 2, 1)
	w.nodes[0].broken = true
	w.apply("web", byRoom+"replicas: 2")
	w.run(20 * second)
	w.expect("web", "0 2")
	require.Contains(t, w.notesOf("web", 0), "tier 1 had room only on nodes that are a last resort")
}

func TestScalingDownStopsNoReadyReplicaForOneThatIsNot(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("web", byCap+"replicas: 4")
	w.nodes[0].crashing = true
	w.run(second)
	w.apply("web", byCap+"replicas: 2")
	w.expect("web", "0 1 1")
}

func TestScalingDownWaitsForAReplicaThatIsStartingInAnEarlierTier(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.nodes[0].deaf = true
	w.apply("web", byCap+"replicas: 4")
	w.run(second)
	w.apply("web", byCap+"replicas: 1")
	w.run(second)
	require.Equal(t, "0 1 0", w.running("web"))
	w.nodes[0].deaf = false
	require.Equal(t, 1, w.until("web", schemas.RolloutComplete).ready)
	w.expect("web", "1 0 0")
}

func TestAReplicaGoesToItsVolumeWhateverItsTier(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("db", byCap+"replicas: 4, "+withVolume)
	homes := w.nodesOf("db")
	w.deploy("db", "image: y, resources: {cpu: 1}, tiers: [{sites: [s2], maxReplicas: 0}], replicas: 4, "+withVolume)
	require.Equal(t, []string{"s0/n0", "s0/n0", "s1/n0", "s2/n0"}, homes)
	require.True(t, slices.Equal(homes, w.nodesOf("db")))
	require.Contains(t, w.notesOf("db", 3), "it is in tier 1, with its volume")
}

func TestAnAppBurstsWithItsLoadAndLeavesTheLaterTierAsThatFalls(t *testing.T) {
	w := fleetOf(t, 2, 1)
	w.deploy("web", byRoom+"autoscale: {minReplicas: 2, maxReplicas: 6, targetCPUUtilizationPercentage: 50, scaleDownAfterSeconds: 2}")
	w.loaded(5*second, map[string]schemas.Use{"s0": {CPUMillis: 4000}})
	require.Equal(t, "4 2", w.running("web"))
	w.loaded(10*second, map[string]schemas.Use{"s0": {CPUMillis: 1400}})
	require.Equal(t, "3 0", w.running("web"))
}
