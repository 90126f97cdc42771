package divide

import (
	"bytes"
	"flag"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40") }

// restart has a new leader go on from a snapshot, which must hold all that clusters are sent.
func (w *world) restart() {
	var stored bytes.Buffer
	if err := w.s.Snapshot().Write(&stored); err != nil {
		w.t.Fatalf("%v", err)
	}
	snapshot, err := state.ReadSnapshot(&stored)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	division, bundles := w.s.Apps[web].Division, w.divider.Bundles(w.s)
	w.s, w.divider, w.placer, w.todo = snapshot.State(), New(), place.New(), place.Backlog{All: true}
	if !reflect.DeepEqual(division, w.s.Apps[web].Division) || !reflect.DeepEqual(bundles, w.divider.Bundles(w.s)) {
		w.t.Fatalf("the snapshot has %+v, for %+v", w.s.Apps[web].Division, division)
	}
	for _, m := range w.clusters {
		m.report = nil
	}
}

func TestSharesAddUpNeverDipAndComeToRest(t *testing.T) {
	names := []string{"a", "b", "c"}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 40)
		for _, name := range names {
			w.attach(name, rapid.Int64Range(20, 60).Draw(t, "cores"))
		}
		replicas, image, clusters := 5, "x", "clusters: {}"
		apply := func() {
			w.apply(fmt.Sprintf("replicas: %d, image: %s, resources: {cpu: '1'}, strategy: {rollingUpdate: {maxUnavailable: 0}}, %s", replicas, image, clusters))
		}
		apply()
		// Only what was ready in a cluster that the centre could not hear may be missed.
		trusted := true
		for range rapid.IntRange(1, 25).Draw(t, "changes") {
			name := rapid.SampledFrom(names).Draw(t, "cluster")
			switch m := w.clusters[name]; rapid.IntRange(0, 10).Draw(t, "change") {
			case 0:
				replicas = rapid.IntRange(0, 12).Draw(t, "replicas")
				apply()
			case 1:
				image = rapid.SampledFrom([]string{"x", "v2", "v3"}).Draw(t, "image")
				apply()
			case 2, 3:
				clusters = rapid.SampledFrom([]string{"", "clusters: {}", "clusters: {sites: false}", "clusters: {names: [a], sites: false}", "clusters: {names: [b, c]}"}).Draw(t, "clusters")
				apply()
			case 4:
				kind := rapid.SampledFrom([]schemas.EventType{schemas.EventClusterReady, schemas.EventClusterSilent, schemas.EventClusterLost}).Draw(t, "state")
				w.become(name, kind)
				trusted = trusted && kind == schemas.EventClusterReady
			case 5:
				m.busy = rapid.IntRange(0, 100).Draw(t, "busy")
			case 6:
				m.schedulable, m.broken = rapid.IntRange(-1, 3).Draw(t, "schedulable"), rapid.Bool().Draw(t, "broken")
			case 7:
				w.declare(name, "", fmt.Sprint("unschedulable: ", rapid.Bool().Draw(t, "unschedulable")))
			case 8:
				w.steer(rapid.SampledFrom([]schemas.EventType{schemas.EventAppRebalancing, schemas.EventAppPaused, schemas.EventAppResumed}).Draw(t, "steer"))
			default:
				w.restart()
			}
			for range rapid.SampledFrom([]int{0, 1, 2, 5, 40}).Draw(t, "seconds") {
				serving := w.serving(web)
				if w.step(); trusted && w.serving(web) < min(serving, replicas) {
					t.Fatalf("%d served, and %d do after\n%s", serving, w.serving(web), w.lately())
				}
				if app := w.s.Apps[web]; app.Division != nil && !app.Undivided() {
					sum := app.Division.Unplaced
					for _, share := range app.Division.Shares {
						if sum += share.Replicas; share.Replicas < 0 || share.Leaving < 0 || share.Leaving > replicas {
							t.Fatalf("%s for %d", w.shares(), replicas)
						}
					}
					if sum != replicas {
						t.Fatalf("%s for %d", w.shares(), replicas)
					}
				}
			}
		}

		for name, m := range w.clusters {
			m.busy, m.schedulable, m.broken = 0, -1, false
			w.declare(name, "", "")
			w.become(name, schemas.EventClusterReady)
		}
		w.steer(schemas.EventAppResumed)
		w.wait(7 * time.Minute)
		if view := w.view(); !view.Converged || view.Ready != replicas || w.serving(web) != replicas || w.s.Apps[web].Rollout.Active() {
			t.Fatalf("%d serve under %s: %+v %+v", w.serving(web), w.shares(), view, view.Division)
		}
		events := len(w.log)
		for range 6 {
			w.clusters[rapid.SampledFrom(names).Draw(t, "cluster")].busy = rapid.IntRange(0, 85).Draw(t, "busy")
			w.wait(time.Minute)
		}
		w.restart()
		if w.wait(time.Minute); len(w.log) > events {
			t.Fatalf("at rest, it logs %+v", w.log[events:])
		}
	})
}

// lately tells the last events.
func (w *world) lately() (text string) {
	for _, e := range w.log[max(len(w.log)-25, 0):] {
		text += fmt.Sprintln(e.Type, e.Cluster, e.Task, e.Message)
	}
	return text
}
