package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

// evicted names the apps whose tasks were preempted, in order.
func (w *world) evicted() string {
	var apps []string
	for _, e := range w.events {
		if e.Type == schemas.EventTaskStopping && e.Reason == schemas.CausePreempted {
			apps = append(apps, e.App)
		}
	}
	slices.Sort(apps)
	return strings.Join(apps, " ")
}

func TestHigherPriorityIsPlacedFirst(t *testing.T) {
	w := newWorld(t, "a/1")
	w.apply("low", "resources: {cpu: 3}")
	w.apply("high", "resources: {cpu: 3}, priority: 1")
	w.expect("high", "1")
	if w.expect("low", "0"); w.count(schemas.EventTaskPlaced) != 1 {
		t.Errorf("%d tasks were placed", w.count(schemas.EventTaskPlaced))
	}
}

// Each node has four CPUs and 4 GiB. The newcomer has priority 10.
func TestEvictionTakesAsFewAsPossibleOfTheLeastImportant(t *testing.T) {
	type app struct{ name, host, spec string }
	for name, c := range map[string]struct {
		there          []app
		needs, evicted string
	}{
		"one large, not two small": {
			[]app{{"large", "1", "resources: {cpu: 2}"}, {"small", "1", "replicas: 2, resources: {cpu: 1}"}}, "resources: {cpu: 2}", "large",
		},
		"the node where one will do": {
			[]app{{"small", "1", "replicas: 4, resources: {cpu: 1}"}, {"large", "2", "resources: {cpu: 4}"}}, "resources: {cpu: 3}", "large",
		},
		"only what is missing": {[]app{{"small", "1", "replicas: 3, resources: {cpu: 1}"}}, "resources: {cpu: 2}", "small"},
		"the lowest priority": {
			[]app{{"mid", "1", "resources: {cpu: 4}, priority: 5"}, {"low", "2", "resources: {cpu: 4}, priority: -1"}}, "resources: {cpu: 1}", "low",
		},
		"two that fit together, not the three largest": {[]app{
			{"cpu", "1", "resources: {cpu: 2}"}, {"memory", "1", "resources: {memory: 2Gi}"}, {"both", "1", "replicas: 3, resources: {cpu: 666m, memory: 682Mi}"},
		}, "resources: {cpu: 2, memory: 2Gi}", "cpu memory"},
		"the holder of a port": {
			[]app{{"large", "1", "resources: {cpu: 3}"}, {"port", "1", "ports: [{hostPort: 80}]"}}, "ports: [{hostPort: 80}]", "port",
		},
		"the one that it must avoid": {[]app{{"other", "1", "replicas: 1"}, {"noisy", "1", "replicas: 1"}}, must("podAntiAffinity", "noisy", schemas.LabelHostname), "noisy"},
		"the one that avoids it":     {[]app{{"other", "1", "replicas: 1"}, {"shy", "1", must("podAntiAffinity", "high", schemas.LabelHostname)}}, "replicas: 1", "shy"},
		"one on each node, for two that keep apart": {
			[]app{{"a", "1", "replicas: 4, resources: {cpu: 1}"}, {"b", "2", "replicas: 4, resources: {cpu: 1}"}},
			"replicas: 2, resources: {cpu: 1}, " + must("podAntiAffinity", "high", schemas.LabelHostname), "a b",
		},
		"one large, for two small": {[]app{{"large", "1", "resources: {cpu: 4}"}}, "replicas: 2, resources: {cpu: 2}", "large"},
	} {
		w := newWorld(t, "a/1")
		if slices.ContainsFunc(c.there, func(a app) bool { return a.host == "2" }) {
			w.join("a/2")
		}
		for _, a := range c.there {
			w.apply(a.name, fmt.Sprintf("%s, nodeSelector: {kubernetes.io/hostname: '%s'}", a.spec, a.host))
		}
		w.settle()
		w.apply("high", c.needs+", priority: 10")
		if w.settle(); w.evicted() != c.evicted || !w.progress("high").Converged {
			t.Errorf("%s: it evicted %q, want %q; %+v", name, w.evicted(), c.evicted, w.progress("high").Reasons)
		}
	}
}

func TestNothingIsEvictedInVainOrWithoutRank(t *testing.T) {
	for _, spec := range []string{
		"resources: {cpu: 2}", // an equal
		"resources: {cpu: 2}, priority: 10, preemptionPolicy: Never", // it only jumps the queue
		"resources: {cpu: 4}, priority: 10",                          // the other's CPU is out of reach
		"resources: {cpu: 2}, priority: 13",                          // the policy would refuse it anyway
	} {
		w := newWorld(t, "a/1")
		w.apply("low", "resources: {cpu: 3}")
		w.apply("top", "resources: {cpu: 1}, priority: 99")
		w.settle()
		w.setPolicy(`deny contains "unlucky" if input.app.priority == 13`)
		w.apply("high", spec)
		if w.expect("high", "0"); w.evicted() != "" {
			t.Errorf("%s: it evicted %s", spec, w.evicted())
		}
	}
}

func TestRoomThatIsSlowToEmptyIsKeptAndNothingElseIsEvicted(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.apply("low", "replicas: 2, resources: {cpu: 3}")
	w.settle()
	w.nodes[0].deaf, w.nodes[1].deaf = true, true
	w.apply("high", "resources: {cpu: 4}, priority: 10")
	w.settle()
	w.apply("small", "replicas: 2, resources: {cpu: 1}")
	if w.settle(); w.evicted() != "low" || w.progress("small").Pending != 1 || w.state.Apps[key("high")].Pending.Waiting != 1 {
		t.Fatalf("it evicted %q; %+v", w.evicted(), w.progress("small"))
	}
	w.nodes[0].deaf, w.nodes[1].deaf = false, false
	if w.settle(); w.evicted() != "low" || !w.progress("high").Converged || w.progress("low").Pending != 1 {
		t.Errorf("it evicted %q; %+v", w.evicted(), w.progress("high"))
	}
}

func TestAnEvictedTaskMovesAndMayEvictInTurn(t *testing.T) {
	w := newWorld(t, "a/1")
	w.apply("mid", "resources: {cpu: 4}, priority: 5")
	w.settle()
	w.join("a/2")
	w.apply("low", "resources: {cpu: 4}")
	w.settle()
	w.apply("high", "resources: {cpu: 4}, priority: 10, nodeSelector: {kubernetes.io/hostname: '1'}")
	w.expect("high", "1 0")
	if w.expect("mid", "0 1"); w.evicted() != "low mid" || w.progress("low").Pending != 1 {
		t.Errorf("it evicted %q", w.evicted())
	}
	w.delete("high")
	w.expect("low", "1 0")
}

func TestRaisingAPriorityRestartsNothingAndAnUpdateMayEvict(t *testing.T) {
	w := newWorld(t, "a/1")
	w.apply("low", "resources: {cpu: 2}")
	w.apply("web", "resources: {cpu: 2}")
	w.settle()
	w.apply("web", "resources: {cpu: 2}, priority: 10")
	if w.settle(); w.count(schemas.EventTaskStopping) > 0 {
		t.Fatal("a task stopped")
	}
	w.apply("web", "resources: {cpu: 3}, priority: 10")
	if w.settle(); w.evicted() != "low" || !w.progress("web").Converged {
		t.Errorf("it evicted %q; %+v", w.evicted(), w.progress("web"))
	}
}
