package simulation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

func prefer(key, operator, value string) string {
	return fmt.Sprintf("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchExpressions: [{key: %s, operator: %s, values: [%s]}]}}]}}",
		key, operator, value)
}

// must is a required term of podAffinity or podAntiAffinity.
func must(kind, app, key string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: %s}}, topologyKey: %s}]}}", kind, app, key)
}

const spreadBySite = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: skerry/site, labelSelector: {matchLabels: {app: web}}}]"

func (w *world) taint(i int, taints ...schemas.Taint) {
	for i := range taints {
		taints[i].Added = w.now
	}
	w.about(i, schemas.EventNodeTainted, schemas.EventData{Taints: taints})
}

func TestTwoSitesHostsOfOneNameAreTwoDomains(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.apply("web", "replicas: 3, "+must("podAntiAffinity", "web", schemas.LabelHostname))
	if w.expect("web", "1 1"); w.progress("web").Pending != 1 {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestAnAppWaitsForTheOneThatItMustBeNear(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.apply("web", "replicas: 2, "+must("podAffinity", "db", schemas.LabelSite))
	w.expect("web", "0 0")
	w.apply("db", "nodeSelector: {skerry/site: b}")
	w.expect("web", "0 2")
}

func TestALostTaskDoesNotKeepItsSuccessorAway(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.apply("web", must("podAntiAffinity", "web", schemas.LabelSite))
	w.settle()
	for _, n := range w.nodes {
		n.cut = len(n.containers) > 0
	}
	if w.expect("web", "1 1"); !w.progress("web").Converged {
		t.Errorf("%+v", w.progress("web"))
	}
}

func TestALostSiteDoesNotHoldASpreadBack(t *testing.T) {
	w := newWorld(t, "a/1", "b/1", "c/1")
	w.apply("web", "replicas: 6, "+spreadBySite)
	w.expect("web", "2 2 2")
	w.nodes[2].cut = true
	w.expect("web", "3 3 2")
}

func TestAnUpdateKeepsToAntiAffinityAndSpread(t *testing.T) {
	for spec, leastReady := range map[string]int{must("podAntiAffinity", "web", schemas.LabelHostname): 2, spreadBySite: 3} {
		w := newWorld(t, "a/1", "b/1", "c/1")
		w.apply("web", "replicas: 3, "+spec)
		w.settle()
		w.apply("web", "replicas: 3, args: [new], "+spec)
		for tick := 0; !w.progress("web").Converged; tick++ {
			if w.run(1); w.progress("web").Ready < leastReady || tick > 100 {
				t.Fatalf("%s: at tick %d: %+v", spec, tick, w.progress("web"))
			}
		}
		w.expect("web", "1 1 1")
	}
}

func TestNoScheduleKeepsNewTasksOffAndMovesNone(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.apply("old", "everyNode: true")
	w.settle()
	w.taint(0, schemas.Taint{Key: "team", Value: "x", Effect: schemas.NoSchedule})
	w.apply("new", "everyNode: true")
	w.apply("tolerant", "everyNode: true, tolerations: [{key: team, value: x}]")
	w.expect("old", "1 1")
	w.expect("tolerant", "1 1")
	if w.expect("new", "0 1"); !w.progress("new").Converged {
		t.Errorf("%+v", w.progress("new"))
	}
	w.taint(0)
	w.expect("new", "1 1")
}

func TestNoExecuteEvictsAtOnceOrWhenATolerationRunsOut(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.apply("plain", "replicas: 2")
	w.apply("daemon", "everyNode: true")
	w.apply("patient", "replicas: 2, tolerations: [{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]")
	w.apply("tolerant", "replicas: 2, tolerations: [{operator: Exists}]")
	w.settle()
	w.taint(0, schemas.Taint{Key: "repair", Effect: schemas.NoExecute})
	w.expect("plain", "0 2")
	w.expect("daemon", "0 1")
	w.expect("patient", "1 1")
	w.run(25) // to 20 s after the taint
	w.expect("patient", "0 2")
	if w.expect("tolerant", "1 1"); !w.progress("daemon").Converged || w.count(schemas.EventTaskStopping) != 3 {
		t.Errorf("%d tasks stopped; %+v", w.count(schemas.EventTaskStopping), w.progress("daemon"))
	}
}

func TestAGPUIsCountedAndGivenBack(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.nodes[1].resource.Extended = map[string]int64{"nvidia.com/gpu": 3}
	w.apply("first", "resources: {nvidia.com/gpu: 2}")
	w.expect("first", "0 1")
	w.apply("second", "resources: {nvidia.com/gpu: 2}")
	if w.expect("second", "0 0"); !strings.Contains(w.progress("second").Reasons[0], "not enough free nvidia.com/gpu (needs 2)") {
		t.Errorf("%+v", w.progress("second"))
	}
	w.delete("first")
	w.expect("second", "0 1")
}
