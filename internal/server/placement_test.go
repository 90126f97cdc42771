package server_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// spread is how many of an app's tasks each host, and each Region, has.
type spread struct {
	hosts, regions map[string]int
	pending        int
}

// runExample applies a file on five nodes, whose sites are labelled before some of them join.
func runExample(t *testing.T, file string) map[string]spread {
	t.Helper()
	t.Parallel()
	c, regions := servertest.Start(t, servertest.Defaults(t)), map[string]string{"site-1": "ShangHai", "site-2": "GuangZhou"}
	c.Join("site-1/node-1")
	for site, region := range regions {
		if _, err := c.LabelSite(t.Context(), site, schemas.LabelChange{Set: map[string]string{"Region": region}}); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"site-2/node-2", "site-1/node-3", "site-2/node-4", "site-1/node-5"} {
		c.Join(name)
	}
	var set manifest.Set
	set.ReadPath("../../examples/affinity/" + file)
	manifests, err := set.Manifests()
	if err == nil {
		_, err = c.Apply(t.Context(), manifests)
	}
	if err != nil {
		t.Fatal(err)
	}
	apps := await.True(t, "every replica is ready or pending", func() (bool, []schemas.App) {
		apps, _ := c.Apps(t.Context(), "")
		return len(apps) > 0 && !slices.ContainsFunc(apps, func(a schemas.App) bool { return a.Ready+a.Pending < a.Desired }), apps
	})
	spreads := map[string]spread{}
	for _, app := range apps {
		s := spread{hosts: map[string]int{}, regions: map[string]int{}, pending: app.Pending}
		tasks, _ := c.Tasks(t.Context(), client.TaskFilter{App: app.Name})
		for _, task := range tasks {
			s.hosts[task.Node]++
			s.regions[regions[task.Site]]++
		}
		spreads[app.Name] = s
	}
	return spreads
}

func TestExampleOfRequiredAffinityToAnotherAppByHost(t *testing.T) {
	got := runExample(t, "1-with-another-app.yaml")
	cache, web := slices.Sorted(maps.Keys(got["cache"].hosts)), slices.Sorted(maps.Keys(got["web"].hosts))
	if len(cache) != 2 || !slices.Equal(cache, web) || got["web"].pending > 0 {
		t.Errorf("%+v", got)
	}
}

func TestExampleOfPreferredAffinityByRegion(t *testing.T) {
	if got := runExample(t, "2-prefer-a-region.yaml"); !maps.Equal(got["api"].hosts, map[string]int{"node-2": 2, "node-4": 2}) {
		t.Errorf("%+v", got)
	}
}

func TestExampleOfRequiredAntiAffinityByRegion(t *testing.T) {
	if got := runExample(t, "3-one-per-region.yaml")["vault"]; !maps.Equal(got.regions, map[string]int{"ShangHai": 1, "GuangZhou": 1}) || got.pending != 1 {
		t.Errorf("%+v", got)
	}
}

func TestExampleOfPreferredAntiAffinityByHostAndRegion(t *testing.T) {
	if got := runExample(t, "4-prefer-apart.yaml")["edge"]; len(got.hosts) != 4 || !maps.Equal(got.regions, map[string]int{"ShangHai": 2, "GuangZhou": 2}) {
		t.Errorf("%+v", got)
	}
}

func TestLabelsTaintsAndThePolicysHistoryOutlastARestartAndOutrankTheAgent(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n, id := c.NewNode("a/1"), schemas.NodeID{Site: "a", Host: "1"}
	n.Config.Labels, n.Config.Extended = map[string]string{"region": "claimed", "rack": "7"}, map[string]int64{"nvidia.com/gpu": 2}
	n.Start(t)
	c.AwaitNode("a/1", schemas.NodeReady)
	_, labelErr := c.LabelSite(t.Context(), "a", schemas.LabelChange{Set: map[string]string{"region": "eu"}})
	_, taintErr := c.TaintNode(t.Context(), id, schemas.TaintChange{Set: []schemas.Taint{{Key: "gpu", Effect: schemas.NoSchedule}}})
	_, policyErr := c.SetPolicy(t.Context(), []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement"}})
	if labelErr != nil || taintErr != nil || policyErr != nil {
		t.Fatal(labelErr, taintErr, policyErr)
	}
	c.Stop()

	again := servertest.Start(t, c.Config)
	again.Deploy("train", "resources: {nvidia.com/gpu: 2}, nodeSelector: {region: eu, rack: 7}, tolerations: [{key: gpu, operator: Exists}]")
	nodes, _ := again.Nodes(t.Context(), "")
	history, _ := again.PolicyHistory(t.Context())
	if len(history) != 2 || len(nodes[0].Taints) != 1 || nodes[0].ReservedExtended["nvidia.com/gpu"] != 2 {
		t.Fatalf("the history is %+v, and the node %+v", history, nodes[0])
	}
	if explanation, _ := again.Explain(t.Context(), schemas.DefaultTenant, "train"); explanation.Placed[0].Why.Policy != history[1].Version || history[1].Version == history[0].Version {
		t.Errorf("the decision %+v does not name the last of %+v", explanation.Placed[0], history)
	}
}

func TestACommandTooLargeForANudgeIsFetched(t *testing.T) {
	config := servertest.Defaults(t)
	config.OfferEvery, config.SilentAfter, config.LostAfter = time.Hour, 2*time.Hour, 2*time.Hour // no offer makes up for a nudge
	c := servertest.Start(t, config)
	c.Join("a/1")
	c.Deploy("small", "replicas: 1")
	if tasks := c.Deploy("large", "args: ["+strings.Repeat("x", 20_000)+"]"); len(tasks) != 1 {
		t.Errorf("the tasks are %+v", tasks)
	}
}

func TestTheFeedLeavesOutADecisionThatWasOvertaken(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS, config.Services = servertest.NATS(t), []string{server.API, server.Ingest}
	c := servertest.Start(t, config)
	b, err := bus.Connect(config.NATS, config.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	stale := state.Event{Type: schemas.EventAppCounted, EventData: schemas.EventData{Tenant: "gone", App: "gone", Desired: new(1)}}
	if _, err := eventlog.New(b).Append(t.Context(), state.Placement, 0, []state.Event{stale, {Type: schemas.EventLeaderElected}}); err != nil {
		t.Fatal(err)
	}
	elected := await.True(t, "the feed has the event after it", func() (bool, []schemas.CloudEvent) {
		events := c.History(client.EventFilter{Type: "leader"})
		return len(events) == 1, events
	})
	if counted := c.History(client.EventFilter{Type: "app"}); len(counted) > 0 || !strings.HasSuffix(elected[0].ID, "-1") {
		t.Errorf("the feed has %+v, and then %+v", counted, elected)
	}
}
