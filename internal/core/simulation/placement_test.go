package simulation

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func TestReplicasSpreadOverSitesAndHosts(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1", "b/2")
	w.apply("web", "replicas: 2")
	if w.settle(); strings.Count(w.running("web")[:3], "1") != 1 {
		t.Fatalf("two replicas run as %s", w.running("web"))
	}
	w.apply("web", "replicas: 8")
	w.expect("web", "2 2 2 2")
	w.apply("web", "replicas: 4")
	w.expect("web", "1 1 1 1")
}

func TestPerSiteAndEveryNodeFollowTheFleetAndTheSelectors(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1")
	w.apply("site", "perSite: 2")
	w.apply("node", "everyNode: true")
	w.apply("some", "perSite: 1, nodeSelector: {skerry/site: b}")
	w.expect("site", "1 1 2")
	w.join("c/1")
	w.expect("site", "1 1 2 2")
	w.expect("node", "1 1 1 1")
	if w.expect("some", "0 0 1 0"); !w.progress("some").Converged {
		t.Errorf("%+v", w.progress("some"))
	}
}

func TestWhatDoesNotFitIsPendingWithItsReason(t *testing.T) {
	for spec, reason := range map[string]string{
		"resources: {cpu: 3}":                            "not enough free cpu (needs 3)",
		"resources: {memory: 3Gi}":                       "not enough free memory (needs 3Gi)",
		"resources: {disk: 6Gi}":                         "not enough free disk (needs 6Gi)",
		"resources: {bandwidth: 600M}, isps: [telecom]":  "not enough free bandwidth on the line telecom (needs 600M)",
		"ports: [{hostPort: 80}]":                        "host port 80/TCP is in use",
		"ports: [{name: rtp, count: 60, protocol: UDP}]": "no free block of 60 UDP ports",
	} {
		w := newWorld(t, "a/1")
		w.apply("first", spec)
		w.settle()
		w.apply("second", spec)
		if w.expect("second", "0"); w.progress("second").Pending != 1 || w.progress("second").Reasons[0] != "1 node (a/1): "+reason {
			t.Errorf("%s: %+v", spec, w.progress("second").Reasons)
		}
		w.delete("first")
		if w.expect("second", "1"); w.progress("second").Pending != 0 {
			t.Errorf("%s is still pending", spec)
		}
	}
}

func TestAnISPAndASelectorChooseTheNode(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "a/3")
	w.nodes[1].resource.Lines = append(w.nodes[1].resource.Lines, schemas.Line{ISP: "unicom", Address: "192.0.2.9", BandwidthBits: 1e6, Ports: []schemas.PortRange{{First: 9000, Last: 9000}}})
	w.nodes[2].resource.Labels = map[string]string{"gpu": "yes"}
	w.apply("line", "isps: [unicom], ports: [{name: http}]")
	w.apply("label", "replicas: 2, nodeSelector: {gpu: 'yes'}")
	w.expect("line", "0 1 0")
	w.expect("label", "0 0 2")
	for _, task := range w.state.Apps[key("line")].Tasks {
		if got := task.View().Endpoints["http"]; got != "192.0.2.9:9000" {
			t.Errorf("the endpoint is %s", got)
		}
	}
}

func TestABusyNodeIsALastResort(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.nodes[0].offer.CPUPercent = 100
	w.run(1)
	w.apply("web", "replicas: 4, resources: {memory: 1Gi}")
	w.expect("web", "0 4")
	w.apply("more", "resources: {memory: 1Gi}")
	w.expect("more", "1 0")
}

func TestTheDrawIsRandomYetRepeatable(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "a/3")
	for i := range 30 {
		w.apply(fmt.Sprint("app", i), "replicas: 1")
	}
	if first, second := w.decideAll(), w.decideAll(); len(first) != 30 || !reflect.DeepEqual(first, second) {
		t.Fatalf("one input gave %d and %d events, which differ", len(first), len(second))
	}
	w.settle()
	for _, n := range w.nodes {
		if len(n.containers) < 3 {
			t.Errorf("%s got %d of 30", n.id, len(n.containers))
		}
	}
}

func TestAPolicySteersNewTasksAndMovesNone(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.apply("old", "everyNode: true")
	w.settle()
	w.setPolicy(`deny contains "not in a" if input.node.site == "a"`)
	w.apply("web", "replicas: 2")
	w.apply("pinned", "nodeSelector: {skerry/site: a}")
	w.expect("web", "0 2")
	w.expect("old", "1 1")
	if reasons := strings.Join(w.progress("pinned").Reasons, "\n"); !strings.Contains(reasons, "denied by policy: not in a") {
		t.Errorf("the reasons are %s", reasons)
	}
	w.setPolicy(`scores["home"] := 100 if input.node.site == "a"`)
	w.apply("web", "replicas: 4")
	w.expect("web", "2 2")
	w.expect("pinned", "1 0")
}

func TestAnUpdateReplacesOneTaskAtATime(t *testing.T) {
	// With a fixed port on every node, the old task has to go first.
	for spec, leastReady := range map[string]int{"replicas: 3": 3, "replicas: 3, ports: [{hostPort: 80}]": 2} {
		w := newWorld(t, "a/1", "a/2", "b/1")
		w.apply("web", spec)
		w.settle()
		w.apply("web", spec+", args: [new]")
		for tick := 0; !w.progress("web").Converged; tick++ {
			w.run(1)
			if tasks := len(w.state.Tasks); w.progress("web").Ready < leastReady || tasks > 4 || tick > 100 {
				t.Fatalf("%s: at tick %d there are %d tasks: %+v", spec, tick, tasks, w.progress("web"))
			}
		}
		if w.expect("web", "1 1 1"); w.count(schemas.EventTaskPlaced) != 6 {
			t.Errorf("%s: %d tasks were placed", spec, w.count(schemas.EventTaskPlaced))
		}
	}
}

func TestAnUpdateThatFitsNowhereStopsNothing(t *testing.T) {
	w := newWorld(t, "a/1")
	w.apply("web", "replicas: 2")
	w.settle()
	w.apply("web", "replicas: 2, resources: {cpu: 99}")
	if w.expect("web", "2"); w.count(schemas.EventTaskStopping) > 0 || w.progress("web").Pending != 1 {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestAPolicyThatCountsAnAppsOwnTaskDoesNotTakeItAllDown(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.setPolicy(`deny contains "one at most" if input.node.tasks >= 1`)
	w.apply("web", "everyNode: true")
	w.settle()
	w.apply("web", "everyNode: true, args: [new]")
	for range 40 {
		if w.run(1); w.progress("web").Ready == 0 {
			t.Fatalf("%+v", w.progress("web"))
		}
	}
	if !w.progress("web").Converged {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestAnUpdateThatCannotFillTheSlotItEmptiedEmptiesNoOther(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.apply("web", "replicas: 2, resources: {cpu: 3}")
	w.settle()
	w.apply("web", "replicas: 2, resources: {cpu: 3}, ports: [{hostPort: 80}]")
	for w.count(schemas.EventTaskStopping) == 0 {
		w.run(1)
	}
	for _, n := range w.nodes {
		if slices.ContainsFunc(slices.Collect(maps.Values(w.state.Nodes[n.id].Tasks)), (*state.Task).Stopping) {
			n.resource.TakenPorts = []schemas.TakenPort{{Port: 80, Protocol: schemas.TCP}}
		}
	}
	if w.settle(); w.count(schemas.EventTaskStopping) != 1 || w.progress("web").Ready != 1 || w.progress("web").Pending != 1 {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestAnAppThatNoNodeIsAllowedSaysWhyAndHasNotConverged(t *testing.T) {
	w := newWorld(t, "a/1")
	w.nodes[0].cut = true
	w.settle()
	for spec, want := range map[string]string{"perSite: 1": "is lost", "everyNode: true, isps: [other]": "has no line to the ISP other"} {
		w.apply("web", spec)
		if w.settle(); w.progress("web").Converged || !slices.Equal(w.progress("web").Reasons, []string{"1 node (a/1): " + want}) {
			t.Errorf("%s: %+v", spec, w.progress("web"))
		}
	}
	w.apply("web", "perSite: 0")
	if w.settle(); !w.progress("web").Converged {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestAPolicyThatIsSlowForSomeAppsHoldsUpNoOthers(t *testing.T) {
	w := newWorld(t, "a/1")
	w.setPolicy(`deny contains "never" if {
		startswith(input.app.name, "slow")
		n := numbers.range(1, 5000)
		some a in n; some b in n; some c in n
		a + b + c < 0
	}`)
	for _, app := range []string{"slow1", "slow2", "web"} {
		w.apply(app, "replicas: 1")
	}
	if w.expect("web", "1"); !strings.Contains(w.progress("slow2").Reasons[0], "a rule ran for more than 1s (p.rego:2)") {
		t.Errorf("%+v", w.progress("slow2"))
	}
}

func TestADecisionThatAChangeOvertakesIsVoid(t *testing.T) {
	w := newWorld(t, "a/1")
	w.apply("web", "replicas: 5")
	w.midDecision = func() { w.apply("web", "replicas: 1") }
	if w.expect("web", "1"); w.count(schemas.EventTaskPlaced) != 1 {
		t.Errorf("%d tasks were placed", w.count(schemas.EventTaskPlaced))
	}
}

func TestAThousandCyclesLeakNoPort(t *testing.T) {
	w := newWorld(t, "a/1")
	const spec = "ports: [{name: http}, {name: all, count: 99}]"
	for cycle := range 1000 {
		w.apply("web", spec)
		if w.run(3); w.running("web") != "1" {
			t.Fatalf("cycle %d: %+v", cycle, w.progress("web"))
		}
		w.delete("web")
		w.run(3)
	}
	if w.settle(); len(w.state.Nodes[w.nodes[0].id].Usage.Ports)+len(w.nodes[0].containers)+len(w.nodes[0].machine.Memory().Tasks) > 0 {
		t.Errorf("something is left: %+v", w.state.Nodes[w.nodes[0].id].Usage)
	}
}
