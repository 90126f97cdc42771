package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func deployed(t *testing.T, spec string) *world {
	t.Helper()
	w := newWorld(t, "a/1", "b/1")
	w.apply("web", spec)
	w.settle()
	return w
}

func TestANodeGoesSilentThenLostAndItsSurplusGoesOnItsReturn(t *testing.T) {
	w := deployed(t, "replicas: 2")
	away := w.nodes[0]
	away.cut = true
	for _, phase := range []struct {
		ticks int
		state schemas.NodeState
		tasks int
	}{{4, schemas.NodeReady, 2}, {1, schemas.NodeSilent, 2}, {4, schemas.NodeSilent, 2}, {1, schemas.NodeLost, 3}} {
		if w.run(phase.ticks); w.state.Nodes[away.id].State != phase.state || len(w.state.Tasks) != phase.tasks {
			t.Fatalf("the node is %s and there are %d tasks, want %+v", w.state.Nodes[away.id].State, len(w.state.Tasks), phase)
		}
	}
	w.expect("web", "1 2")
	away.cut = false
	w.expect("web", "0 2")
}

func TestAWorkingTaskIsNeverStoppedForOneThatIsNotReady(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.nodes[0].cut, w.nodes[1].deaf = true, true
	w.settle()
	w.nodes[0].cut = false
	w.settle()
	w.nodes[1].deaf = false
	if w.expect("web", "1 1"); w.nodes[0].made != 1 {
		t.Errorf("the returning node made %d containers", w.nodes[0].made)
	}
}

func TestTasksThatMustStayPutOutlastACutLink(t *testing.T) {
	for _, spec := range []string{"replicas: 2, whenDisconnected: keep", "perSite: 1", "everyNode: true"} {
		w := deployed(t, spec)
		w.nodes[0].cut = true
		w.expect("web", "1 1")
		w.nodes[0].cut = false
		if w.expect("web", "1 1"); w.count(schemas.EventTaskPlaced) != 2 || w.count(schemas.EventTaskStopping) != 0 {
			t.Errorf("%s: something moved", spec)
		}
	}
}

func TestAnAppDeletedWhileItsNodeIsAwayGoesWhenTheNodeReturns(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.nodes[0].cut = true
	w.delete("web")
	if w.settle(); len(w.state.Apps) != 0 || w.running("web") != "1 0" {
		t.Fatalf("it runs as %s", w.running("web"))
	}
	w.nodes[0].cut = false
	if w.settle(); w.running("web") != "0 0" {
		t.Errorf("it runs as %s", w.running("web"))
	}
}

func TestAnOutageOfTheCentreCountsAgainstNoNode(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.observer.Probe(time.Hour, timings)
	w.append(state.Reconciler, w.observer.Conclude(w.state)...)
	if w.expect("web", "1 1"); w.count(schemas.EventNodeSilent) > 0 {
		t.Error("a node went silent")
	}
}

func TestAListOlderThanTheCommandProvesNothing(t *testing.T) {
	w := newWorld(t, "a/1")
	n := w.nodes[0]
	n.deaf = true
	w.apply("web", "replicas: 1")
	w.run(1)
	n.add("unknown")
	if w.settle(); w.count(schemas.EventTaskMissing)+w.count(schemas.EventZombieFound) > 0 {
		t.Fatal("something was concluded from a stale list")
	}
	n.deaf = false
	if w.expect("web", "1"); len(n.containers) != 1 || w.count(schemas.EventZombieFound) != 1 || w.count(schemas.EventZombieRemoved) != 1 {
		t.Errorf("the containers are %+v", n.containers)
	}
}

func TestAMissingTaskComesBackWithAnEvent(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.nodes[0].containers = nil
	if w.expect("web", "1 1"); w.count(schemas.EventTaskMissing) != 1 {
		t.Errorf("there are %d events", w.count(schemas.EventTaskMissing))
	}
}

func TestALateReportUndoesNothing(t *testing.T) {
	w := deployed(t, "replicas: 2")
	n := w.nodes[0]
	// A new leader has only the log to tell it what is old.
	w.observer = observe.New()
	late := schemas.TaskUpdate{Task: n.containers[0].Task, TaskStatus: schemas.TaskStatus{State: schemas.TaskFailed}}
	w.observer.Report(n.id, schemas.Report{Stamp: schemas.Stamp{Seq: 1}, Update: &schemas.Update{Tasks: []schemas.TaskUpdate{late}}})
	// Nor can one node end another's task.
	w.observer.Report(w.nodes[1].id, schemas.Report{Stamp: schemas.Stamp{Boot: 9}, Update: &schemas.Update{Tasks: []schemas.TaskUpdate{late}}})
	if events := w.observer.Conclude(w.state); len(events) > 0 {
		t.Errorf("it concluded %+v", events)
	}
}

func TestAnOlderCommandIsIgnored(t *testing.T) {
	w := deployed(t, "replicas: 2")
	n := w.nodes[0]
	empty := command.For(w.state, w.state.Nodes[n.id])
	empty.Tasks = nil
	empty.Revision--
	n.machine.SetCommand(empty)
	n.cut = true
	if w.run(3); w.running("web") != "1 1" {
		t.Errorf("it runs as %s", w.running("web"))
	}
}

func TestANodeThatRebootsWhileCutOffBringsItsTasksBack(t *testing.T) {
	w := deployed(t, "everyNode: true")
	n := w.nodes[0]
	n.cut, n.containers[0].Phase = true, converge.Exited
	n.restart()
	w.expect("web", "1 1")
}

func TestACrashLoopBacksOffAndDoesNotGrowTheLog(t *testing.T) {
	w := deployed(t, "everyNode: true")
	before, starts := len(w.events), 0
	for range 600 { // two minutes
		if c := w.nodes[0].containers[0]; c.Phase == converge.Running {
			c.Phase, c.ExitCode = converge.Exited, 1
			starts++
		}
		w.run(1)
	}
	if events := len(w.events) - before; starts < 5 || starts > 12 || events > 6 || w.count(schemas.EventTaskCrashing) != 1 {
		t.Errorf("%d starts made %d events", starts, events)
	}
	if w.run(400); !w.progress("web").Converged {
		t.Errorf("it does not recover: %+v", w.progress("web"))
	}
}

// Every tick checks that no node is overcommitted and no port is used twice.
func TestAfterAnyFaultsTheFleetConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, "a/1", "a/2", "b/1")
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			disturb(t, w)
			w.run(rapid.IntRange(0, 14).Draw(t, "ticks"))
		}
		for _, n := range w.nodes {
			n.cut, n.deaf = false, false
		}
		w.run(400) // longer than any back-off
		w.settle()

		for _, app := range w.state.Apps {
			if p := w.progress(app.Key.Name); !p.Converged && len(p.Reasons) == 0 {
				t.Fatalf("stuck: %+v", p)
			}
		}
		for _, n := range w.nodes {
			tasks := w.state.Nodes[n.id].Tasks
			if len(tasks) != len(n.containers) || slices.ContainsFunc(n.containers, func(c *container) bool {
				return tasks[c.Task] == nil || !tasks[c.Task].Serving() || tasks[c.Task].Status.RuntimeID != c.ID || c.Phase != converge.Running
			}) {
				t.Fatalf("%s has %d tasks, and the containers %+v", n.id, len(tasks), n.containers)
			}
		}
		replayed := state.New()
		for _, entry := range w.log {
			replayed.Apply(entry)
		}
		if !reflect.DeepEqual(replayed, w.state) {
			t.Fatalf("a replay gives another state")
		}
	})
}

func disturb(t *rapid.T, w *world) {
	n, app := w.nodes[rapid.IntRange(0, 2).Draw(t, "node")], rapid.SampledFrom([]string{"web", "db"}).Draw(t, "app")
	spec := fmt.Sprintf("%s, %s",
		rapid.SampledFrom([]string{"replicas: 0", "replicas: 1", "replicas: 3", "replicas: 5", "perSite: 1", "perSite: 2", "everyNode: true"}).Draw(t, "scale"),
		rapid.SampledFrom([]string{
			"args: [a]", "args: [b]", "resources: {cpu: 1500m}", "ports: [{hostPort: 80}]", "ports: [{name: p, count: 40}]",
			"whenDisconnected: keep", "nodeSelector: {skerry/site: a}", "resources: {cpu: 1500m}, priority: 5",
			must("podAntiAffinity", app, schemas.LabelHostname), spreadBySite,
		}).Draw(t, "template"))
	switch fault := rapid.SampledFrom([]string{"apply", "apply", "race", "delete", "cut", "deaf", "restart", "exit", "vanish", "zombie", "leader"}).Draw(t, "fault"); {
	case fault == "apply":
		w.apply(app, spec)
	case fault == "race":
		w.midDecision = func() { w.apply(app, spec) }
	case fault == "delete":
		w.delete(app)
	case fault == "cut":
		n.cut = !n.cut
	case fault == "deaf":
		n.deaf = !n.deaf
	case fault == "restart":
		n.restart()
	case fault == "leader":
		w.observer = observe.New()
	case len(n.containers) == 0:
	case fault == "exit":
		n.containers[0].Phase = converge.Exited
	case fault == "vanish":
		n.containers = n.containers[1:]
	case fault == "zombie":
		n.add(n.containers[0].Task).Foreign = true
	}
}
