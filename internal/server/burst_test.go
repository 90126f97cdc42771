package server_test

import (
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestExampleOfABurstFillsItsOwnSiteFirstAndLeavesItLast(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	for _, name := range []string{"site-1/node-1", "site-2/node-2", "site-3/node-3"} {
		c.Join(name)
	}
	example, err := os.ReadFile("../../examples/traffic/burst.yaml")
	require.NoError(t, err)
	c.Put(string(example))

	runs := func(want map[string]int) []schemas.PlacedTask {
		t.Helper()
		return await.True(t, "the replicas are ready in their tiers", func() (bool, []schemas.PlacedTask) {
			app, _ := c.App(t.Context(), schemas.DefaultTenant, "burst")
			explanation, _ := c.Explain(t.Context(), schemas.DefaultTenant, "burst")
			sites := map[string]int{}
			for _, task := range explanation.Placed {
				sites[task.Site]++
			}
			return app.Converged && maps.Equal(sites, want), explanation.Placed
		})
	}
	scale := func(replicas int) {
		t.Helper()
		_, err := c.Scale(t.Context(), schemas.DefaultTenant, "burst", replicas)
		require.NoError(t, err)
	}

	own := runs(map[string]int{"site-1": 2})
	verdict, err := c.ExplainNode(t.Context(), schemas.DefaultTenant, "burst", schemas.NodeID{Site: "site-3", Host: "node-3"})
	require.NoError(t, err)
	require.Equal(t, []string{"is in tier 3 (all other sites), and the replica goes to tier 2"}, verdict.Node.Reasons)

	scale(5)
	placed := runs(map[string]int{"site-1": 2, "site-2": 2, "site-3": 1})
	require.Subset(t, placed[4].Why.Notes, []string{
		"it is in tier 3 (all other sites), the first with room", "tier 1 was full, at its maxReplicas of 2", "tier 2 was full, at its maxReplicas of 2",
	})
	scale(3)
	runs(map[string]int{"site-1": 2, "site-2": 1})
	scale(2)
	require.Equal(t, own, runs(map[string]int{"site-1": 2}), "its first replicas were never touched")
}
