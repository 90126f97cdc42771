package simulation

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another; 0 draws one.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "60")
}

// slotsBySite counts a slot once in each site where it has a task.
func (w *world) slotsBySite(app string) map[string]int {
	counts, seen := map[string]int{}, map[string]bool{}
	for _, task := range w.tasks(app) {
		if seat := fmt.Sprint(task.Node.ID.Site, "/", task.Placement.Slot); !task.Stopping() && !seen[seat] {
			seen[seat] = true
			counts[task.Node.ID.Site]++
		}
	}
	return counts
}

// Each site is a tier. Whatever is done to the app, it comes to rest as if its replicas had been poured in from the first.
func TestReplicasComeToRestInTheFirstTiersAndNeverPassAMaximum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const sites, perNode = 3, 2
		var names, tiers []string
		holds, most := make([]int, sites), map[string]int{}
		for i := range sites {
			site, nodes := fmt.Sprint("s", i), rapid.IntRange(1, 2).Draw(t, "nodes")
			if i == sites-1 {
				nodes = 3
			}
			for n := range nodes {
				names = append(names, fmt.Sprint(site, "/n", n))
			}
			if holds[i] = nodes * perNode; i == sites-1 {
				break
			}
			tier := "sites: [" + site + "]"
			if rapid.Bool().Draw(t, "capped") {
				most[site] = rapid.IntRange(0, 3).Draw(t, "maxReplicas")
				tier, holds[i] = fmt.Sprint(tier, ", maxReplicas: ", most[site]), min(holds[i], most[site])
			}
			tiers = append(tiers, "{"+tier+"}")
		}
		w := newWorld(t, names...)
		for _, n := range w.nodes {
			n.offer.LoadPercent = rapid.SampledFrom([]int{0, 100, 300}).Draw(t, "load")
		}
		budget := rapid.SampledFrom([]string{
			"minReadySeconds: 0", "minReadySeconds: 1", "strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}", "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}",
			"strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}", "strategy: {type: Recreate}", "strategy: {waves: [{sites: [s1]}]}", "overrides: [{sites: [s1], env: {A: b}}]",
		}).Draw(t, "budget")
		replicas, version, lost := 0, 0, map[int]bool{}
		apply := func() {
			w.apply("web", fmt.Sprintf("args: [v%d], replicas: %d, resources: {cpu: 2}, tiers: [%s], %s", version, replicas, strings.Join(tiers, ", "), budget))
		}
		// It runs for longer than a displaced task waits, or a node takes to be lost.
		rest := func() {
			for ticks, calm := 0, 0; calm < 6*second; ticks++ {
				before := w.state.Seq
				if w.run(1); w.state.Seq != before {
					calm = 0
				}
				calm++
				require.Less(t, ticks, 2000, "it never comes to rest")
				counts := w.slotsBySite("web")
				for site, limit := range most {
					require.LessOrEqual(t, counts[site], limit, site)
				}
			}
		}
		for step := range 5 {
			node := rapid.IntRange(0, len(names)-1).Draw(t, "node")
			switch what := rapid.SampledFrom([]string{"scale", "update", "drain", "lose"}).Draw(t, "what"); {
			case step == 0 || what == "scale":
				replicas = rapid.IntRange(1, holds[0]+holds[1]+3).Draw(t, "replicas")
				apply()
			case what == "update":
				version++
				apply()
			case what == "drain":
				w.avail(node, schemas.Draining)
				rest()
				w.avail(node, "")
			// A rebalance moves no app that cannot surge, and nothing to a node that keeps being lost.
			case !strings.Contains(budget, "maxSurge: 0") && !lost[node]:
				w.nodes[node].cut, lost[node] = true, true
				rest()
				w.nodes[node].cut = false
				rest()
				w.steer("web", schemas.EventAppRebalancing)
			}
			rest()
			require.True(t, w.progress("web").Converged, "%+v", w.progress("web").Reasons)
			counts, left := w.slotsBySite("web"), replicas
			for i, room := range holds {
				require.Equal(t, min(left, room), counts[fmt.Sprint("s", i)], "tier %d of %v", i+1, counts)
				left -= min(left, room)
			}
		}
	})
}
