package simulation

import (
	"testing"
	"time"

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

func TestAnAppPinnedToASiteThatIsCutOffKeepsItsContainers(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1", "b/2", "b/3")
	w.apply("web", "replicas: 2, nodeSelector: {skerry/site: a}")
	w.expect("web", "1 1 0 0 0")
	w.nodes[0].cut, w.nodes[1].cut = true, true
	w.run(200)
	w.nodes[0].cut = false
	w.run(1)
	w.nodes[1].cut = false
	if w.expect("web", "1 1 0 0 0"); w.count(schemas.EventNodeLost) != 2 || w.count(schemas.EventTaskPlaced) != 2 || w.count(schemas.EventTaskStopping) != 0 {
		t.Errorf("%d were lost, %d placed and %d stopped", w.count(schemas.EventNodeLost), w.count(schemas.EventTaskPlaced), w.count(schemas.EventTaskStopping))
	}
}

func TestANodeThatDoesNotComeBackWithItsSiteIsReplaced(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.apply("web", "replicas: 2")
	w.expect("web", "1 1")
	w.nodes[0].cut, w.nodes[1].cut = true, true
	w.run(50)
	w.nodes[0].cut = false
	if w.run(5); w.running("web") != "1 1" {
		t.Errorf("it runs as %s", w.running("web"))
	}
	w.expect("web", "2 1")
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
	w.append(state.Reconciler, w.observer.Conclude(w.state, w.now)...)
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
	w.observer = observe.New(keyLife)
	late := schemas.TaskUpdate{Task: n.containers[0].Task, TaskStatus: schemas.TaskStatus{State: schemas.TaskFailed}}
	w.observer.Report(n.id, schemas.Report{Stamp: schemas.Stamp{Seq: 1}, Update: &schemas.Update{Tasks: []schemas.TaskUpdate{late}}})
	// Nor can one node end another's task.
	w.observer.Report(w.nodes[1].id, schemas.Report{Stamp: schemas.Stamp{Boot: 9}, Update: &schemas.Update{Tasks: []schemas.TaskUpdate{late}}})
	if events := w.observer.Conclude(w.state, w.now); len(events) > 0 {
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

func TestANodeThatRebootsWhileCutOffBringsBackAllButTheTasksThatNeedALease(t *testing.T) {
	w := deployed(t, "everyNode: true")
	n := w.nodes[0]
	w.apply("solo", "everyNode: true, whenDisconnected: stop, disconnectedGracePeriodSeconds: 3600")
	w.expect("solo", "1 1")
	n.cut = true
	n.reboot()
	w.expect("web", "1 1")
	w.expect("solo", "0 1")
	n.cut = false
	w.expect("solo", "1 1")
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
