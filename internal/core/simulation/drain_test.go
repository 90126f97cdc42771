package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const withVolume = "volumes: [{name: data, local: {}}], volumeMounts: [{name: data, mountPath: /data}]"

func TestADrainStartsBeforeItStopsWithinEachBudget(t *testing.T) {
	w := fleetOf(t, 1, 3)
	w.deploy("web", "replicas: 9, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 3}}")
	w.avail(0, schemas.Cordoned)
	w.apply("more", "replicas: 2")
	w.expect("more", "0 1 1")
	w.expect("web", "3 3 3")
	w.avail(0, schemas.Draining)
	if seen := w.until("web", schemas.RolloutComplete); seen != (extremes{9, 10}) || !strings.HasPrefix(w.running("web"), "0 ") {
		t.Errorf("%+v, and it runs as %s", seen, w.running("web"))
	}
}

func TestWhatCannotMoveStaysOnADrainedNodeUnlessThatIsEmptied(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	apps := map[string]string{
		"each": "everyNode: true", "site": "perSite: 1", "data": "replicas: 2, " + withVolume, "full": "replicas: 2, ports: [{hostPort: 80}]",
		"lease": "replicas: 2, whenDisconnected: stop", "strict": "replicas: 2, whenDisconnected: stop, strategy: {rollingUpdate: {maxUnavailable: 0}}",
	}
	for app, spec := range apps {
		w.deploy(app, spec)
	}
	stranded := map[string]string{}
	drain := state.Event{Type: schemas.EventNodeCordoned, EventData: schemas.EventData{Site: "a", Node: "1", Reason: string(schemas.Draining)}}
	for _, app := range w.plan("", drain).Apps {
		for _, task := range app.Stranded {
			stranded[app.Name] = task.Cause
		}
	}
	if fmt.Sprint(stranded) != "map[data:volume each:local full:no-room site:local strict:budget]" {
		t.Errorf("a plan leaves %v", stranded)
	}
	w.avail(0, schemas.Draining)
	for app := range stranded {
		if w.expect(app, "1 1"); w.progress(app).Moving {
			t.Errorf("%s counts as moving", app)
		}
	}
	w.expect("lease", "0 2")
	// What stays can still be updated.
	w.deploy("each", "image: y, everyNode: true")
	w.deploy("data", "image: y, "+apps["data"])

	w.avail(0, schemas.Emptying)
	if w.settle(); len(w.nodes[0].containers) > 0 || w.progress("each").Pending+w.progress("site").Pending > 0 {
		t.Errorf("the node has %d containers: %+v", len(w.nodes[0].containers), w.progress("site"))
	}
	w.avail(0, "")
	for _, app := range []string{"each", "site", "data", "full"} {
		w.expect(app, "1 1")
	}
}

func TestADrainIsNotHeldUpByASpreadOrAPause(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("web", "replicas: 3, "+spreadBySite)
	w.steer("web", schemas.EventAppPaused)
	w.apply("web", "image: y, replicas: 3, "+spreadBySite)
	w.avail(0, schemas.Draining)
	if seen := w.until("web", schemas.RolloutPaused); seen.ready != 3 || w.images("web") != "x x x" || !strings.HasPrefix(w.running("web"), "0 ") {
		t.Errorf("%+v, and it runs %s as %s", seen, w.images("web"), w.running("web"))
	}
}

func TestARebalanceFillsNewNodesAndASecondMovesNothing(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	apps := []string{"web", "one", "two", "three", "four", "five", "six"}
	w.deploy("web", "replicas: 8")
	for _, app := range apps[1:] {
		w.deploy(app, "replicas: 1")
	}
	w.deploy("near", "replicas: 2, "+prefer(schemas.LabelSite, "In", "a"))
	w.join("b/1")
	w.join("b/2")
	w.expect("web", "4 4 0 0")
	// A fleet that is busy all over is evened too.
	for _, n := range w.nodes {
		n.offer.LoadPercent = 300
	}
	rebalance := func() int {
		before := w.count(schemas.EventTaskPlaced)
		for _, app := range append(apps, "near") {
			w.steer(app, schemas.EventAppRebalancing)
		}
		seen := w.until("web", schemas.RolloutComplete, func() {
			if slices.ContainsFunc(apps[1:], func(app string) bool { return w.progress(app).Ready == 0 }) {
				t.Fatal("a lone replica was stopped first")
			}
		})
		if seen.ready < 8 || seen.tasks > 10 || len(w.state.Rebalancing) > 0 {
			t.Errorf("%+v, with %v left", seen, w.state.Rebalancing)
		}
		return w.count(schemas.EventTaskPlaced) - before
	}
	moved := rebalance()
	w.expect("web", "2 2 2 2")
	w.expect("near", "1 1 0 0")
	if slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.containers) != 4 }) || moved > 10 {
		t.Errorf("after %d moves, a node has not 4 tasks", moved)
	}
	if again := rebalance(); again != 0 {
		t.Errorf("a second run moved %d", again)
	}
}

func TestARebalanceGivesUpOnANodeThatCannotStartTheApp(t *testing.T) {
	w := newWorld(t, "a/1")
	w.deploy("web", "replicas: 4")
	before := w.ids("web")
	w.join("a/2").broken = true
	w.run(2)
	w.steer("web", schemas.EventAppRebalancing)
	if w.expect("web", "4 0"); !slices.Equal(before, w.ids("web")) || w.progress("web").Moving {
		t.Errorf("%+v", w.progress("web"))
	}
}

func (w *world) nodesOf(app string) (nodes []string) {
	for _, task := range w.tasks(app) {
		nodes = append(nodes, task.Node.ID.String())
	}
	return nodes
}

func TestAVolumeKeepsItsReplicaOnItsNodeUntilItIsDeleted(t *testing.T) {
	for _, count := range []string{"replicas: %d", "perSite: %d"} {
		w := fleetOf(t, 2, 3)
		spec := func(n int) string { return fmt.Sprintf(count, n) + ", " + withVolume }
		w.deploy("db", spec(3))
		homes := w.nodesOf("db")
		w.deploy("db", "image: y, "+spec(3))
		w.deploy("db", spec(1))
		w.delete("db")
		w.settle()
		if w.deploy("db", spec(3)); !slices.Equal(homes, w.nodesOf("db")) || len(w.state.Volumes) != len(homes) {
			t.Fatalf("%s: it was on %v, and is on %v, with %d volumes", count, homes, w.nodesOf("db"), len(w.state.Volumes))
		}

		home := slices.IndexFunc(w.nodes, func(n *node) bool { return n.id.String() == homes[0] })
		w.nodes[home].cut = true
		if w.run(30 * second); !slices.Equal(homes, w.nodesOf("db")) {
			t.Fatalf("%s: with a node lost it is on %v", count, w.nodesOf("db"))
		}
		w.about(home, schemas.EventNodeRemoved, schemas.EventData{})
		if w.settle(); !strings.Contains(fmt.Sprint(w.progress("db").Reasons), "skerry delete volume db.data.0") {
			t.Fatalf("%s: %+v", count, w.progress("db"))
		}
		w.about(home, schemas.EventVolumeDeleted, schemas.EventData{Tenant: schemas.DefaultTenant, Name: "db.data.0"})
		w.until("db", schemas.RolloutComplete)
	}
}

func TestTasksThatShareAVolumeShareItsNodeAndOnlyAnUnusedOneIsDeleted(t *testing.T) {
	w := fleetOf(t, 1, 4)
	const spec = "replicas: 2, volumes: [{name: v, persistentVolumeClaim: {claimName: shared}}], volumeMounts: [{name: v, mountPath: /v}]"
	w.apply("one", spec)
	w.deploy("two", spec)
	homes := slices.Compact(append(w.nodesOf("one"), w.nodesOf("two")...))
	home := slices.IndexFunc(w.nodes, func(n *node) bool { return n.id.String() == homes[0] })
	remove := func() {
		w.about(home, schemas.EventVolumeDeleted, schemas.EventData{Tenant: schemas.DefaultTenant, Name: "shared"})
	}
	remove()
	w.delete("one")
	w.delete("two")
	if w.settle(); len(homes) != 1 || len(w.nodes[home].dropped) > 0 || len(w.state.Volumes) != 1 {
		t.Fatalf("they ran on %v, and %v was dropped", homes, w.nodes[home].dropped)
	}
	remove()
	if w.settle(); len(w.nodes[home].dropped) != 1 || len(w.state.Volumes)+len(w.state.Nodes[w.nodes[home].id].Drop) > 0 {
		t.Errorf("%v was dropped, and %v is left", w.nodes[home].dropped, w.state.Volumes)
	}
}

func TestATaskThatIsNeverReadyHoldsUpNeitherAForcedDrainNorARebalance(t *testing.T) {
	w := fleetOf(t, 1, 2)
	w.apply("web", `replicas: 2, ports: [{hostPort: 80}], readinessProbe: {exec: {command: ["false"]}}`)
	w.deploy("lease", "replicas: 2, whenDisconnected: stop, "+must("podAntiAffinity", "lease", schemas.LabelHostname))
	w.apply("lease", "replicas: 3, whenDisconnected: stop, "+must("podAntiAffinity", "lease", schemas.LabelHostname))
	w.steer("web", schemas.EventAppRebalancing)
	w.avail(0, schemas.Emptying)
	if w.run(70 * second); len(w.nodes[0].containers) > 0 || w.progress("web").Moving || w.progress("lease").Moving {
		t.Errorf("the node has %d containers, and %v is rebalancing", len(w.nodes[0].containers), w.state.Rebalancing)
	}
}

func TestAnAppThatIsRecreatedIsDrainedLikeAnyOther(t *testing.T) {
	w := fleetOf(t, 1, 2)
	w.deploy("web", "replicas: 4, strategy: {type: Recreate}")
	w.avail(0, schemas.Draining)
	if seen := w.until("web", schemas.RolloutComplete); seen != (extremes{4, 5}) {
		t.Errorf("%+v", seen)
	}
}

func TestReplicasWithVolumesAreAlwaysThoseFromZeroUp(t *testing.T) {
	w := fleetOf(t, 1, 3)
	w.deploy("db", "replicas: 3, "+withVolume)
	first := slices.IndexFunc(w.nodes, func(n *node) bool { return n.id.String() == w.nodesOf("db")[0] })
	w.avail(first, schemas.Emptying)
	w.settle()
	w.apply("db", "replicas: 1, "+withVolume)
	w.settle()
	w.avail(first, "")
	if w.until("db", schemas.RolloutComplete); w.tasks("db")[0].Placement.Slot != 0 {
		t.Errorf("it runs replica %d", w.tasks("db")[0].Placement.Slot)
	}

	w.deploy("web", "replicas: 3")
	w.append(state.Placement, state.Event{Type: schemas.EventTaskStopping, Generation: w.state.Apps[key("web")].Generation, EventData: schemas.EventData{
		Tenant: schemas.DefaultTenant, App: "web", Task: w.ids("web")[0], Reason: schemas.CauseScale,
	}})
	w.deploy("web", "replicas: 2")
	w.deploy("web", "replicas: 2, "+withVolume)
	if tasks := w.tasks("web"); tasks[1].Placement.Slot != 1 || len(w.state.Volumes) != 5 {
		t.Errorf("its last replica is %d, and there are %d volumes", tasks[1].Placement.Slot, len(w.state.Volumes))
	}
}
