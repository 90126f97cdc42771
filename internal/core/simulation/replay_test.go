package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/replay"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const denyB = `deny contains "not in b" if input.node.site == "b"`

func rulesOf(rules string) []schemas.PolicyFile {
	if !strings.HasPrefix(rules, "package") {
		rules = "package skerry.placement\n" + rules
	}
	return []schemas.PolicyFile{{Name: "p.rego", Source: rules}}
}

func replayed(t *testing.T, log []state.Entry, config replay.Config) schemas.Replay {
	t.Helper()
	r, s := replay.New(config), state.New()
	for _, entry := range log {
		if err := r.Step(t.Context(), s, entry); err != nil {
			t.Fatal(err)
		}
	}
	return r.Result
}

// using has each of some nodes use, in every second, the millicores that cpu gives.
func using(cpu func(node string) int64, nodes ...string) replay.Usage {
	return func(_ context.Context, from, to time.Time, take func(schemas.NodeID, schemas.UsagePeriod)) error {
		for end := from; end.Before(to); end = end.Add(time.Second) {
			for _, node := range nodes {
				id, _ := schemas.ParseNodeID(node)
				take(id, schemas.UsagePeriod{End: end.UnixMilli(), LengthMillis: 1000, Tasks: []schemas.TaskUsage{{CPUTimeMillis: cpu(node)}}, Lines: []schemas.LineUsage{{ISP: "telecom"}}})
				// A removed task's last row is no sample of its node.
				take(id, schemas.UsagePeriod{End: end.UnixMilli() + 1, LengthMillis: 1, Tasks: []schemas.TaskUsage{{}}})
			}
		}
		return nil
	}
}

func TestAReplayOfAnyStormFindsNothingUnderItsOwnPolicyAndJustTheTasksOfADeniedSite(t *testing.T) {
	t.Parallel()
	own, denying := policy.Stored(t.Context(), schemas.Policy{}), policy.Stored(t.Context(), schemas.Policy{Files: rulesOf(denyB)})
	var tasks, unreproduced int
	for seed := range uint64(12) {
		log, _ := blow(seed+1, sound, own)
		var inB []string
		fold := state.New()
		for _, entry := range log {
			for _, a := range fold.Apply(entry) {
				if a.Event.Type != schemas.EventTaskPlaced {
					continue
				}
				if tasks++; a.Event.Site == "b" {
					inB = append(inB, a.Event.Task)
				}
			}
		}
		// These samples have nothing to do with the offers that the decisions saw.
		random := rand.New(rand.NewPCG(seed, 0))
		noise := using(func(string) int64 { return random.Int64N(4000) }, "a/1", "a/2", "b/1", "c/1")
		for i, usage := range []replay.Usage{using(nil), noise} {
			same := replayed(t, log, replay.Config{Policy: own, Usage: usage})
			if len(same.Differences) > 0 {
				t.Fatalf("seed %d: its own policy differs: %+v", seed+1, same.Differences[0])
			}
			if i == 0 {
				unreproduced += same.Unreproduced
			}
			var listed []string
			for _, d := range replayed(t, log, replay.Config{Policy: denying, Usage: usage}).Differences {
				if listed = append(listed, d.Task); d.ToSite == "b" || d.Rule+": "+d.Reason != "deny: not in b" {
					t.Errorf("seed %d: %+v", seed+1, d)
				}
			}
			if !slices.Equal(listed, inB) {
				t.Fatalf("seed %d: it lists\n%v\nand in b were\n%v", seed+1, listed, inB)
			}
		}
	}
	// A stalled leader decides on an older state, and the rest must come out as they did.
	if t.Log(unreproduced, "of", tasks); tasks < 300 || unreproduced > tasks/20 {
		t.Errorf("%d of %d placements were not reproduced", unreproduced, tasks)
	}
}

func TestAReplayNamesWhatDiffersAndWhy(t *testing.T) {
	t.Parallel()
	busyA := using(func(node string) int64 { return map[string]int64{"a/1": 2400}[node] }, "a/1", "b/1")
	const hot, cheapB = `thresholds["cpuPercent"] := 50`, `scores["cheap"] := 100 if input.node.site == "b"`
	const eachA = "replicas: 1, nodeSelector: {skerry/site: a}"
	for name, c := range map[string]struct {
		own, other, spec string
		usage            replay.Usage
		want             string
	}{
		"no other node":      {"", `deny contains "no" if input.node.site == "a"`, eachA, nil, "refused a/1>/ deny: no"},
		"a higher score":     {"", cheapB, "replicas: 2", nil, "moved a/1>b/1 scores: a/1 gets 25 as before, and b/1 gets 125, not 25 (cheap 100)"},
		"a rule that breaks": {"", "scores[\"x\"] := 1\nscores[\"x\"] := 2", eachA, nil, "refused a/1>/ error: "},
		"a denial lifted":    {denyB, "", "replicas: 2, resources: {cpu: 3}", nil, "placeable />b/1 deny: b/1 is no longer refused for: not in b"},
		"a site opened":      {denyB, "", "perSite: 1", nil, "placeable />b/1 deny: b/1 is no longer refused for: not in b"},
		"a better spread":    {denyB, "", "replicas: 2", nil, "moved a/1>b/1 deny: b/1 is no longer refused for: not in b"},
		"its own denial":     {denyB, denyB, "replicas: 2, resources: {cpu: 3}", nil, ""},
		"admission":          {"", "package skerry.admission\ndeny contains \"not x\" if input.app.image == \"x\"", eachA, nil, "unadmitted />/ admission: not x"},
		"sampled load":       {"", `deny contains "busy" if input.node.load.cpuPercent == 60`, eachA, busyA, "refused a/1>/ deny: busy"},
		"unknown load":       {"", `deny contains "busy" if input.node.load.cpuPercent >= 0`, eachA, nil, ""},
		"a lower threshold":  {`scores["load"] := 0`, `scores["load"] := 0` + "\n" + hot, "replicas: 2", busyA, "moved a/1>b/1 overloaded: cpu is over 50%"},
	} {
		w := newWorld(t, "a/1", "b/1")
		w.policy = policy.Stored(t.Context(), schemas.Policy{Files: rulesOf(c.own)})
		w.append(state.Intents, state.Event{Type: schemas.EventPolicyApplied, Policy: &schemas.Policy{Files: rulesOf(c.own)}})
		w.apply("web", c.spec)
		w.run(20)
		config := replay.Config{Policy: policy.Stored(t.Context(), schemas.Policy{Files: rulesOf(c.other)}), Usage: c.usage}
		if c.usage == nil {
			config.Usage = using(nil)
		}
		result := replayed(t, w.log, config)
		var got []string
		for _, d := range result.Differences {
			got = append(got, fmt.Sprintf("%s %s/%s>%s/%s %s: %s", d.Kind, d.Site, d.Node, d.ToSite, d.ToNode, d.Rule, d.Reason))
		}
		if len(got) != min(len(c.want), 1) || !strings.HasPrefix(strings.Join(got, ""), c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
		if sampled := result.Load.Sampled; result.Decisions == 0 || sampled+result.Load.Unsampled != result.Decisions || (sampled > 0) != (c.usage != nil) {
			t.Errorf("%s: of %d decisions, the load was %+v", name, result.Decisions, result.Load)
		}
		if config.App = "other"; replayed(t, w.log, config).Decisions > 0 {
			t.Errorf("%s: another app has decisions", name)
		}
	}
}
