package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

func TestANodeOverAThresholdTakesNothingWhileAnotherFits(t *testing.T) {
	for over, offer := range map[string]schemas.Offer{
		"cpu is over 85%":               {CPUPercent: 86},
		"memory is over 90%":            {MemoryPercent: 91},
		"the load average is over 200%": {LoadPercent: 201},
		"the line telecom is over 90%":  {Traffic: []schemas.Traffic{{OutBits: 950e6}}},
	} {
		w := newWorld(t, "a/1", "a/2")
		w.nodes[0].offer, w.nodes[1].offer = offer, schemas.Offer{CPUPercent: 70, MemoryPercent: 20}
		w.run(1)
		// Not even a preference, or the wish to spread, outweighs it.
		w.apply("web", "replicas: 2, resources: {disk: 5Gi}, "+prefer("kubernetes.io/hostname", "In", "1"))
		w.expect("web", "0 2")
		w.apply("more", "resources: {disk: 1Gi}")
		if w.expect("more", "1 0"); !strings.Contains(strings.Join(w.why("more").Notes, ""), "no better node fits, although "+over) || w.why("web").Avoided != 1 {
			t.Errorf("%s: %+v, and before it %+v", over, w.why("more"), w.why("web"))
		}
	}
}

func TestAThresholdIsEditedInRego(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.nodes[0].offer.CPUPercent = 35
	w.setPolicy(`thresholds["cpuPercent"] := 30`)
	w.run(1)
	w.apply("web", "replicas: 4")
	w.expect("web", "0 4")
}

func TestOnlyTheLineThatAnAppNeedsCounts(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	for i, n := range w.nodes {
		n.resource.Lines = append(n.resource.Lines, schemas.Line{ISP: "unicom", Address: "192.0.2.9", BandwidthBits: 1e9, Ports: n.resource.Lines[0].Ports})
		n.offer.Traffic = make([]schemas.Traffic, 2)
		n.offer.Traffic[i].InBits = 990e6
	}
	w.run(1)
	w.apply("telecom", "replicas: 3, isps: [telecom]")
	w.apply("unicom", "replicas: 3, isps: [unicom]")
	w.expect("telecom", "0 3")
	w.expect("unicom", "3 0")
}

func TestAStaleOfferIsUnknownAndNotIdle(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.nodes[0].stale = true // its last offer said that it was idle
	w.run(4)
	w.apply("web", "replicas: 2")
	w.expect("web", "0 2")
	w.nodes[1].offer.CPUPercent = 99
	w.run(1)
	w.apply("more", "replicas: 1")
	w.expect("more", "1 0")
	if why := w.why("more"); why.Scores["load"] != 50 || why.Scores["bandwidth"] != 50 || !slices.Contains(why.Notes, "its load was unknown, for want of a fresh offer") {
		t.Errorf("%+v", why)
	}
}

func TestTasksSpreadWhileLoadsAreFrozen(t *testing.T) {
	for name, place := range map[string]func(*world){
		"as one app": func(w *world) { w.apply("web", "replicas: 30") },
		"as thirty apps at once": func(w *world) {
			for i := range 30 {
				w.apply(fmt.Sprint("app", i), "replicas: 1")
			}
		},
		"one by one": func(w *world) {
			for i := range 30 {
				w.apply(fmt.Sprint("app", i), "replicas: 1")
				w.run(5)
			}
		},
	} {
		w := newWorld(t, "a/1", "a/2", "a/3")
		for i, load := range []int{10, 30, 30} {
			w.nodes[i].offer = schemas.Offer{CPUPercent: load, MemoryPercent: load, LoadPercent: load}
		}
		w.run(1)
		place(w)
		w.settle()
		for _, n := range w.nodes {
			if len(n.containers) < 5 || len(n.containers) > 17 {
				t.Errorf("%s: %s got %d of 30", name, n.id, len(n.containers))
			}
		}
	}
}

func TestAllReplicasLeaveANodeThatFailsEveryStart(t *testing.T) {
	for name, fail := range map[string]func(*node){"blocked": func(n *node) { n.broken = true }, "crashing": func(n *node) { n.crashing = true }} {
		w := newWorld(t, "a/1", "a/2", "a/3")
		fail(w.nodes[0])
		w.nodes[1].offer.CPUPercent, w.nodes[2].offer.CPUPercent = 30, 30
		w.run(1)
		w.apply("web", "replicas: 9")
		w.run(120)
		if w.settle(); len(w.state.Nodes[w.nodes[0].id].Tasks) > 0 || !w.progress("web").Converged || w.count(schemas.EventTaskPlaced) != 12 {
			t.Fatalf("%s: it runs as %s after %d placements", name, w.running("web"), w.count(schemas.EventTaskPlaced))
		}
		// The node looks idle, but has lost the trust of every app.
		w.apply("next", "replicas: 4")
		w.expect("next", "0 2 2")
	}
}

func TestALoneReplicaLeavesANodeThatCannotStartIt(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.nodes[0].broken = true
	w.apply("web", prefer("kubernetes.io/hostname", "In", "1"))
	w.run(40)
	w.expect("web", "0 1")
}

func TestAnAppThatStartsNowhereIsTriedOnOnlyAFewNodes(t *testing.T) {
	for placements, fail := range map[int]func(*node){3: func(n *node) { n.broken = true }, 1: func(n *node) { n.crashing = true }} {
		w := newWorld(t, "a/1", "a/2", "a/3", "a/4", "a/5", "a/6")
		for _, n := range w.nodes {
			fail(n)
		}
		w.apply("web", "replicas: 1")
		if w.run(4000); w.count(schemas.EventTaskPlaced) != placements || len(w.state.Tasks) != 1 {
			t.Errorf("%d placements left %d tasks, want %d and 1", w.count(schemas.EventTaskPlaced), len(w.state.Tasks), placements)
		}
	}
}
