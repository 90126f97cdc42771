package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const second = 5 // ticks

func (w *world) site(kind schemas.EventType, site string, data schemas.EventData) {
	data.Site = site
	w.append(state.Intents, state.Event{Type: kind, EventData: data})
}

func (w *world) cut(cut bool, nodes ...int) {
	for _, i := range nodes {
		w.nodes[i].cut = cut
	}
}

// still runs for a time in which no task may be placed or stopped, and no container made.
func (w *world) still(ticks int) {
	w.t.Helper()
	moves := func() int {
		sum := w.count(schemas.EventTaskPlaced) + w.count(schemas.EventTaskStopping) + w.count(schemas.EventTaskEnded)
		for _, n := range w.nodes {
			sum += n.made
		}
		return sum
	}
	before := moves()
	if w.run(ticks); moves() != before {
		w.t.Fatalf("something moved; the last event is %+v", w.events[len(w.events)-1].EventData)
	}
}

func (w *world) holder(app string) int {
	return slices.IndexFunc(w.nodes, func(n *node) bool { return len(n.runningOf(app)) > 0 })
}

func TestATaskIsLeftForItsGracePeriodWhichStartsAfreshEachTime(t *testing.T) {
	w := deployed(t, "replicas: 2, disconnectedGracePeriodSeconds: 60")
	for range 2 {
		w.cut(true, 0)
		if w.still(55 * second); w.state.Nodes[w.nodes[0].id].State != schemas.NodeLost {
			t.Fatal("the node is not lost")
		}
		w.cut(false, 0)
		w.still(second)
	}
	w.cut(true, 0)
	w.run(70 * second)
	w.expect("web", "1 2")
}

func TestAStopTaskEndsBeforeItIsReplacedAlsoWithoutItsAgent(t *testing.T) {
	for _, agentDies := range []bool{false, true} {
		w := deployed(t, "whenDisconnected: stop, disconnectedGracePeriodSeconds: 10")
		at := w.holder("web")
		w.nodes[at].slow, w.nodes[at].cut, w.nodes[at].down = true, !agentDies, agentDies
		w.still(11 * second)
		for ticks := 0; w.holder("web") != 1-at; ticks++ {
			if w.run(1); w.running("web") == "1 1" || ticks > 20*second {
				t.Fatalf("after %d ticks it runs as %s", ticks, w.running("web"))
			}
		}
		w.nodes[at].cut, w.nodes[at].down = false, false
		if w.still(10 * second); w.nodes[at].made != 1 || !w.progress("web").Converged {
			t.Errorf("the old node made %d containers; %+v", w.nodes[at].made, w.progress("web"))
		}
	}
}

func TestAStopTaskIsUpdatedByStoppingFirstAndOutlastsTheRemovalOfItsNode(t *testing.T) {
	w := deployed(t, "whenDisconnected: stop")
	single := func(ticks int) {
		t.Helper()
		for range ticks {
			if w.run(1); len(w.nodes[0].runningOf("web"))+len(w.nodes[1].runningOf("web")) > 1 {
				t.Fatalf("it runs as %s", w.running("web"))
			}
		}
		if !w.progress("web").Converged {
			t.Fatalf("%+v", w.progress("web"))
		}
	}
	w.nodes[0].slow, w.nodes[1].slow = true, true
	w.apply("web", "whenDisconnected: stop, args: [b]")
	single(15 * second)
	at := w.holder("web")
	w.cut(true, at)
	w.about(at, schemas.EventNodeRevoked, schemas.EventData{})
	if single(25 * second); w.holder("web") == at {
		t.Error("it did not move")
	}
}

func TestWhileMostOfTheFleetIsSilentNothingMovesUnlessASiteIsEvacuated(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1", "b/2", "c/1")
	w.apply("web", "replicas: 5")
	w.expect("web", "1 1 1 1 1")
	w.cut(true, 0, 1, 2, 3)
	if w.still(100 * second); w.state.Held.IsZero() || w.count(schemas.EventNodeLost) > 0 {
		t.Fatal("migration is not held")
	}
	w.site(schemas.EventSiteEvacuated, "a", schemas.EventData{})
	w.expect("web", "1 1 1 1 3")
	w.still(100 * second)

	// The last to come back is not lost the moment that the hold ends.
	w.cut(false, 0, 1, 2)
	w.still(second)
	if !w.state.Held.IsZero() {
		t.Fatal("migration is still held")
	}
	if w.settle(); w.count(schemas.EventNodeLost) != 3 || !w.progress("web").Converged {
		t.Errorf("it runs as %s", w.running("web"))
	}
}

func TestHalfOfTheFleetIsNotMostOfIt(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1", "b/2")
	w.apply("web", "replicas: 4")
	w.settle()
	w.cut(true, 0, 1)
	w.expect("web", "1 1 2 2")
}

func TestAHeldSiteKeepsItsTasksUntilItsTimeIsUp(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.site(schemas.EventSiteHeld, "a", schemas.EventData{Until: w.now.Add(time.Minute)})
	for range 5 {
		w.cut(true, 0)
		w.still(8 * second)
		w.cut(false, 0)
		w.still(second)
	}
	w.cut(true, 0)
	w.still(16 * second)
	if w.expect("web", "1 2"); w.count(schemas.EventSiteReleased) != 1 {
		t.Error("the hold has not ended")
	}
}

func TestNodesThatKeepFlappingInTurnStopTradingTheirTasks(t *testing.T) {
	w := deployed(t, "replicas: 2")
	flap := func(run func(int)) {
		for at := range 2 {
			w.cut(true, at)
			run(5 * second)
			w.cut(false, at)
			run(2 * second)
		}
	}
	flap(w.run)
	flap(w.run)
	for range 50 {
		flap(w.still)
	}
	// One that stays away is still given up.
	at := w.holder("web")
	w.cut(true, at)
	if w.run(10 * second); len(w.nodes[1-at].runningOf("web")) != 2 {
		t.Errorf("it runs as %s", w.running("web"))
	}
}

func TestNewTasksAvoidANodeThatFlaps(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	for range 2 {
		w.cut(true, 0)
		w.run(3 * second)
		w.cut(false, 0)
		w.run(second)
	}
	w.apply("web", "replicas: 4")
	w.expect("web", "0 4")
	w.now = w.now.Add(state.FlapWindow)
	w.apply("db", "replicas: 2")
	w.expect("db", "1 1")
}

func TestASiteHasItsOwnTimeouts(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.site(schemas.EventSiteConfigured, "a", schemas.EventData{Timings: new(schemas.NewTimings(time.Second, 10*time.Second, time.Minute))})
	w.cut(true, 0)
	if w.still(59 * second); w.nodes[1].machine.Command().Timings != timings {
		t.Error("the other site has them too")
	}
	w.run(2 * second)
	w.expect("web", "1 2")
}

func TestShorteningASitesTimeoutsLosesNoNode(t *testing.T) {
	w := deployed(t, "replicas: 2")
	w.site(schemas.EventSiteConfigured, "a", schemas.EventData{Timings: new(schemas.NewTimings(time.Minute, 3*time.Minute, 6*time.Minute))})
	w.cut(true, 0) // it need not offer for a minute
	w.still(40 * second)
	w.site(schemas.EventSiteConfigured, "a", schemas.EventData{})
	w.still(2)
	w.cut(false, 0)
	if w.still(10 * second); w.count(schemas.EventNodeLost) > 0 {
		t.Error("it was lost")
	}
}

func TestAStepOfTheCentresClockChangesNoNode(t *testing.T) {
	w := deployed(t, "replicas: 2, whenDisconnected: stop")
	for _, step := range []time.Duration{24 * time.Hour, -48 * time.Hour} {
		w.now = w.now.Add(step)
		if w.still(20 * second); w.count(schemas.EventNodeSilent)+w.count(schemas.EventNodeLost) > 0 {
			t.Fatal("a node changed its state")
		}
	}
}
