package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// fleetOf has so many sites, s0 and on, of so many nodes.
func fleetOf(t *testing.T, sites, each int) *world {
	var names []string
	for i := range sites * each {
		names = append(names, fmt.Sprintf("s%d/n%d", i/each, i%each))
	}
	return newWorld(t, names...)
}

func (w *world) rollout(app string) schemas.Rollout {
	return workload.Rollout(w.state, w.state.Apps[key(app)], w.now)
}

// extremes is the fewest tasks that were ready, and the most that there were.
type extremes struct{ ready, tasks int }

// until runs the fleet until an app's rollout is in a state, and calls each after every tick.
func (w *world) until(app string, wanted schemas.RolloutState, each ...func()) extremes {
	w.t.Helper()
	seen := extremes{ready: w.progress(app).Ready}
	for tick := 0; tick == 0 || w.rollout(app).State != wanted || w.progress(app).Moving; tick++ {
		if w.run(1); tick == 1000 {
			w.t.Fatalf("%s is not %s: %+v", app, wanted, w.rollout(app))
		}
		seen = extremes{min(seen.ready, w.progress(app).Ready), max(seen.tasks, len(w.state.Apps[key(app)].Tasks))}
		for _, check := range each {
			check()
		}
	}
	return seen
}

func (w *world) deploy(app, spec string) {
	w.t.Helper()
	w.apply(app, spec)
	w.until(app, schemas.RolloutComplete)
}

func (w *world) tasks(app string) []*state.Task {
	return state.SortedTasks(w.state.Apps[key(app)].Tasks)
}

// images has those that run, by slot, such as "x x y".
func (w *world) images(app string) string {
	var images []string
	for _, task := range w.tasks(app) {
		images = append(images, task.Revision.Template.Image)
	}
	return strings.Join(images, " ")
}

func (w *world) ids(app string) (ids []string) {
	for _, task := range w.tasks(app) {
		ids = append(ids, task.ID)
	}
	return ids
}

// sitesOf has the sites of the events of a type since some event, with no site twice running.
func (w *world) sitesOf(kind schemas.EventType, from int) (sites []string) {
	for _, e := range w.events[from:] {
		if e.Type == kind {
			sites = append(sites, e.Site)
		}
	}
	return slices.Compact(sites)
}

func (w *world) plan(manifests string, events ...state.Event) schemas.Plan {
	var set manifest.Set
	set.Read("test", strings.NewReader(manifests))
	read, _ := set.Manifests()
	planned, err := plan.Fleet{State: w.state.Clone(), Now: w.now}.Run(context.Background(), w.policy, schemas.PlanRequest{Manifests: read}, events...)
	if err != nil || planned.Unfinished {
		w.t.Fatalf("%v: %+v", err, planned)
	}
	return planned
}

func TestARolloutUsesItsBudgetAndNoMore(t *testing.T) {
	for budget, want := range map[string]extremes{
		"":                                  {12, 15},
		"maxSurge: 1, maxUnavailable: 0":    {12, 13},
		"maxSurge: 0, maxUnavailable: 2":    {10, 12},
		"maxSurge: 50%, maxUnavailable: 0":  {12, 18},
		"maxSurge: 2, maxUnavailable: 30%":  {9, 14},
		"maxSurge: 0, maxUnavailable: 100%": {0, 12},
	} {
		w := fleetOf(t, 1, 4)
		spec := "replicas: 12, strategy: {rollingUpdate: {" + budget + "}}"
		w.deploy("web", spec)
		w.apply("web", "image: y, "+spec)
		if seen := w.until("web", schemas.RolloutComplete); seen != want || strings.Contains(w.images("web"), "x") || w.running("web") != "3 3 3 3" {
			t.Errorf("%q: %+v, want %+v; it runs %s as %s", budget, seen, want, w.images("web"), w.running("web"))
		}
	}
}

func TestAnAppInEachSiteKeepsToItsBudgetInEach(t *testing.T) {
	w := fleetOf(t, 8, 2)
	const spec = "perSite: 2, ports: [{hostPort: 80}]"
	w.deploy("web", spec)
	w.apply("web", "image: y, "+spec)
	seen := w.until("web", schemas.RolloutComplete, func() {
		for i := 0; i < len(w.nodes); i += 2 {
			if len(w.nodes[i].runningOf("web"))+len(w.nodes[i+1].runningOf("web")) == 0 {
				t.Fatalf("a site has none: %s", w.running("web"))
			}
		}
	})
	if seen != (extremes{12, 16}) {
		t.Errorf("%+v", seen)
	}
}

func TestTasksThatCannotRunTwiceAreUpdatedOneAtATimeOrPlanSaysWhyNot(t *testing.T) {
	for _, crowd := range []string{"ports: [{hostPort: 80}]", must("podAntiAffinity", "web", schemas.LabelHostname)} {
		w := newWorld(t, "a/1", "a/2", "a/3")
		w.deploy("web", "replicas: 3, "+crowd)
		strict := "image: y, replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 25%}}, " + crowd
		planned := w.plan("{apiVersion: skerry/v1, kind: App, metadata: {name: web, labels: {app: web}}, spec: {" + strict + "}}").Apps[0]
		if !strings.Contains(planned.Note, "would not finish") || !strings.Contains(planned.Note, "maxUnavailable to 1") || len(planned.Stopped) > 0 {
			t.Errorf("%s: %+v", crowd, planned)
		}
		w.apply("web", strict)
		if w.settle(); w.images("web") != "x x x" || !strings.Contains(w.rollout("web").Message, "maxUnavailable") {
			t.Errorf("%s: it runs %s: %+v", crowd, w.images("web"), w.rollout("web"))
		}
		w.apply("web", strings.Replace(strict, "25%", "1", 1))
		if seen := w.until("web", schemas.RolloutComplete); seen != (extremes{2, 3}) || w.images("web") != "y y y" {
			t.Errorf("%s: %+v, and it runs %s", crowd, seen, w.images("web"))
		}
	}
}

func TestASpareNodeIsWaitedForBeforeATaskIsStopped(t *testing.T) {
	w := fleetOf(t, 1, 9)
	w.deploy("web", "replicas: 8, ports: [{hostPort: 80}]")
	w.apply("web", "image: y, replicas: 8, ports: [{hostPort: 80}]")
	if seen := w.until("web", schemas.RolloutComplete); seen != (extremes{8, 9}) {
		t.Errorf("%+v", seen)
	}
}

func TestNoTaskStopsBeforeItsSuccessorsImageIsOnItsNode(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.deploy("web", "everyNode: true, ports: [{hostPort: 80}]")
	w.apply("web", "image: y, everyNode: true, ports: [{hostPort: 80}]")
	w.until("web", schemas.RolloutComplete, func() {
		for _, n := range w.nodes {
			if len(n.runningOf("web")) == 0 && !n.images["y"] {
				t.Fatalf("%s has stopped its task, and lacks the image", n.id)
			}
		}
	})
	if w.count(schemas.EventTaskPulling) > 0 {
		t.Error("a successor had to pull")
	}
}

func TestARolloutToTwoHundredNodesKeepsItsPullsUnderTheCap(t *testing.T) {
	for spec, limit := range map[string]int{
		"everyNode: true": schemas.DefaultMaxPulls,
		"replicas: 100, strategy: {maxPulls: 7}, " + must("podAntiAffinity", "web", schemas.LabelHostname): 7,
	} {
		w := fleetOf(t, 20, 10)
		w.deploy("web", spec)
		w.apply("web", "image: y, "+spec)
		most := 0
		w.until("web", schemas.RolloutComplete, func() {
			pulling := 0
			for _, n := range w.nodes {
				pulling += len(n.pulling)
			}
			most = max(most, pulling)
		})
		if most != limit || strings.Contains(w.images("web"), "x") {
			t.Errorf("%s: %d nodes pulled at once, want %d", spec, most, limit)
		}
	}
}

func TestOneSiteGoesFirstAndWavesFollowInTheirOrder(t *testing.T) {
	w := fleetOf(t, 4, 1)
	w.deploy("web", "perSite: 1, strategy: {rollingUpdate: {maxSurge: 100%}}")
	from := len(w.events)
	w.apply("web", "image: y, perSite: 1, strategy: {rollingUpdate: {maxSurge: 100%}}")
	w.until("web", schemas.RolloutComplete, func() {
		if placed := w.sitesOf(schemas.EventTaskPlaced, from); len(placed) > 1 && len(w.sitesOf(schemas.EventTaskStopping, from)) == 0 {
			t.Fatalf("%v began before any site was done", placed)
		}
	})

	w.append(state.Intents, state.Event{Type: schemas.EventSiteLabelled, EventData: schemas.EventData{Site: "s1", Labels: map[string]string{"ring": "two"}}})
	from, began := len(w.events), w.now
	w.apply("web", "image: z, perSite: 1, strategy: {rollingUpdate: {maxSurge: 100%}, waves: [{sites: [s3], soakSeconds: 30}, {siteSelector: {ring: two}}]}")
	if w.run(20 * second); w.images("web") != "y y y z" || w.rollout("web").Sites[1].State != schemas.RolloutWaiting {
		t.Fatalf("while the first wave soaks, it runs %s: %+v", w.images("web"), w.rollout("web"))
	}
	// A site that loses a task meanwhile gets what it had.
	w.append(state.Reconciler, ended(w.tasks("web")[0]))
	if w.run(2 * second); w.images("web") != "y y y z" {
		t.Errorf("after a loss it runs %s", w.images("web"))
	}
	w.until("web", schemas.RolloutComplete)
	if order := w.sitesOf(schemas.EventTaskStopping, from); fmt.Sprint(order) != "[s3 s1 s0 s2]" || w.now.Sub(began) < 30*time.Second {
		t.Errorf("the order was %v, in %s", order, w.now.Sub(began))
	}
}

func ended(task *state.Task) state.Event {
	event := task.Event(schemas.EventTaskEnded, state.Reconciler)
	event.Status = &schemas.TaskStatus{State: schemas.TaskFailed, Reason: schemas.ReasonPortTaken}
	return event
}

func TestASiteThatIsAwayIsDeferredAndThenGoesStraightToTheNewestRevision(t *testing.T) {
	w := fleetOf(t, 10, 1)
	w.deploy("web", "perSite: 1")
	w.nodes[0].cut = true
	for _, image := range []string{"y", "z"} {
		w.apply("web", "image: "+image+", perSite: 1")
		w.until("web", schemas.RolloutDeferred)
		if w.settle(); w.images("web") != "x"+strings.Repeat(" "+image, 9) || w.rollout("web").Sites[0].State != schemas.RolloutDeferred || w.rollout("web").State != schemas.RolloutDeferred {
			t.Fatalf("it runs %s: %+v", w.images("web"), w.rollout("web"))
		}
	}
	w.nodes[0].cut = false
	if w.until("web", schemas.RolloutComplete); w.nodes[0].images["y"] || w.nodes[0].made != 2 {
		t.Errorf("the site made %d containers, and has the images %v", w.nodes[0].made, w.nodes[0].images)
	}
}

func TestAWindowDefersRestartsButNotPulls(t *testing.T) {
	w := fleetOf(t, 2, 1)
	w.deploy("web", "perSite: 1")
	opens := w.now.Add(2 * time.Minute).Truncate(time.Minute)
	w.append(state.Intents, state.Event{Type: schemas.EventSiteSet, EventData: schemas.EventData{Site: "s0", Settings: &schemas.SiteSettings{
		Window: &schemas.Window{From: opens.Format("15:04"), To: opens.Add(time.Hour).Format("15:04")},
	}}})
	w.apply("web", "image: y, perSite: 1")
	if w.until("web", schemas.RolloutDeferred); w.images("web") != "x y" || !w.nodes[0].images["y"] || !strings.Contains(w.rollout("web").Message, "window opens") {
		t.Fatalf("it runs %s: %+v", w.images("web"), w.rollout("web"))
	}
	w.until("web", schemas.RolloutComplete, func() {
		if w.now.Before(opens) && w.images("web") != "x y" {
			t.Fatalf("at %s it runs %s", w.now, w.images("web"))
		}
	})
}

func TestAFailingRevisionIsRolledBack(t *testing.T) {
	const never = "readinessProbe: {exec: {command: [\"false\"]}}"
	for _, c := range []struct {
		spec, says string
		ready      int
		kept       bool
	}{
		{"image: missing", "cannot pull its image: manifest unknown", 4, false},
		{"image: y, " + never, "was not ready within 1m0s: its readiness probe failed", 4, true},
		{"image: y, progressDeadlineSeconds: 5, strategy: {rollingUpdate: {maxSurge: 0}}, " + never, "not ready within 5s", 3, true},
		{"image: crash, minReadySeconds: 2", "keeps exiting", 4, true},
		// It looks ready for long enough to replace every task.
		{"image: crash, strategy: {rollingUpdate: {maxSurge: 100%}}", "keeps exiting", 0, true},
	} {
		w := fleetOf(t, 1, 4)
		w.deploy("web", "replicas: 4")
		before := w.ids("web")
		w.apply("web", c.spec+", replicas: 4")
		seen := w.until("web", schemas.RolloutRolledBack)
		w.settle()
		rollout := w.rollout("web")
		if seen.ready != c.ready || w.images("web") != "x x x x" || rollout.Revision != 1 || rollout.Failure.Revision != 2 || !strings.Contains(rollout.Failure.Message, c.says) {
			t.Errorf("%s: %+v, and it runs %s: %+v", c.spec, seen, w.images("web"), rollout.Failure)
		}
		if c.ready == 4 && !slices.Equal(before, w.ids("web")) {
			t.Errorf("%s: tasks were replaced", c.spec)
		}
		kept := slices.ContainsFunc(w.nodes, func(n *node) bool { _, has := n.machine.ContainerOf(rollout.Failure.Task); return has })
		if kept != c.kept || !strings.Contains(string(w.progress("web").Manifest.Spec), `"image":"x"`) {
			t.Errorf("%s: kept is %t, and the manifest %s", c.spec, kept, w.progress("web").Manifest.Spec)
		}
		w.deploy("web", "image: z, replicas: 4")
		if w.settle(); w.rollout("web").Revision != 3 || slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.containers) != len(n.runningOf("web")) }) {
			t.Errorf("%s: the failed task is still kept: %+v", c.spec, w.rollout("web"))
		}
	}
}

func TestAConfigThatFailsIsRolledBackOnceAndOnlyItsUsersRoll(t *testing.T) {
	w := fleetOf(t, 1, 2)
	config := func(probe, other string) {
		w.put(fmt.Sprintf("{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: c}, spec: {data: {used: %s, other: %s}}}", probe, other))
	}
	config("one", "one")
	w.deploy("web", "replicas: 2, envValueFrom: {V: {configMapKeyRef: {name: c, key: used}}}")
	before := w.ids("web")
	config("one", "two")
	if w.settle(); !slices.Equal(before, w.ids("web")) {
		t.Fatal("a value that it does not use has rolled the app")
	}
	w.nodes[0].broken, w.nodes[1].broken = true, true
	config("two", "two")
	w.until("web", schemas.RolloutRolledBack)
	if w.settle(); !slices.Equal(before, w.ids("web")) || w.count(schemas.EventAppRolledBack) != 1 || w.state.Apps[key("web")].Revision.Template.Env["V"] != "one" {
		t.Errorf("%+v", w.rollout("web"))
	}
}

func TestAnOutageOfTheCentreFailsNoRevision(t *testing.T) {
	w := fleetOf(t, 1, 2)
	w.deploy("web", "replicas: 2")
	w.apply("web", "replicas: 2, progressDeadlineSeconds: 30, readinessProbe: {exec: {command: [\"true\"]}, initialDelaySeconds: 5}")
	w.run(2 * second)
	w.now = w.now.Add(time.Hour)
	w.until("web", schemas.RolloutComplete)
}

func TestANodeThatCannotPullIsDeferredAndFailsNothing(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("web", "perSite: 1")
	w.nodes[0].offline = true
	w.apply("web", "image: y, perSite: 1")
	w.until("web", schemas.RolloutDeferred)
	if w.run(120 * second); w.images("web") != "x y y" || !strings.Contains(w.rollout("web").Message, "n0 cannot pull") {
		t.Fatalf("it runs %s: %+v", w.images("web"), w.rollout("web"))
	}
	w.nodes[0].offline = false
	w.until("web", schemas.RolloutComplete)
}

func TestAPausedOrHaltedRolloutStaysWhereItIs(t *testing.T) {
	w := fleetOf(t, 1, 4)
	w.deploy("web", "replicas: 4")
	w.apply("web", "image: y, replicas: 4")
	for !strings.Contains(w.images("web"), "y") {
		w.run(1)
	}
	w.steer("web", schemas.EventAppPaused)
	if w.settle(); w.images("web") != "y x x x" || w.rollout("web").State != schemas.RolloutPaused {
		t.Fatalf("it runs %s: %+v", w.images("web"), w.rollout("web"))
	}
	w.steer("web", schemas.EventAppResumed)
	w.until("web", schemas.RolloutComplete)

	w.apply("web", "image: crash, replicas: 4, minReadySeconds: 2, strategy: {autoRollback: false}")
	w.until("web", schemas.RolloutHalted)
	if w.run(60 * second); strings.Count(w.images("web"), "y") != 4 || strings.Count(w.images("web"), "crash") != 1 {
		t.Errorf("it runs %s", w.images("web"))
	}
}

func TestAnOverrideRollsOnlyItsSites(t *testing.T) {
	w := fleetOf(t, 3, 2)
	const spec = "perSite: 1, overrides: [{sites: [s1], image: %s, replicas: 2, resources: {cpu: 3}}, {sites: [s2], env: {A: b}}]"
	w.deploy("web", fmt.Sprintf(spec, "y"))
	if w.images("web") != "x y y x" || w.running("web")[4:7] != "1 1" {
		t.Fatalf("it runs %s as %s", w.images("web"), w.running("web"))
	}
	from := len(w.events)
	w.deploy("web", fmt.Sprintf(spec, "z"))
	if sites := w.sitesOf(schemas.EventTaskPlaced, from); fmt.Sprint(sites) != "[s1]" || w.images("web") != "x z z x" || w.tasks("web")[0].Revision.Number != 2 {
		t.Errorf("tasks were placed in %v, and it runs %s", sites, w.images("web"))
	}
}

func TestRecreateNeverRunsTwoRevisions(t *testing.T) {
	w := fleetOf(t, 2, 2)
	w.nodes[3].slow = true
	w.deploy("web", "replicas: 4, strategy: {type: Recreate}")
	w.apply("web", "image: y, replicas: 4, strategy: {type: Recreate}")
	w.until("web", schemas.RolloutComplete, func() {
		if images := w.images("web"); strings.Contains(images, "x") && strings.Contains(images, "y") {
			t.Fatalf("it runs %s", images)
		}
	})
}

func TestAnAppThatIsPausedAtRestGrowsWithItsOwnRevision(t *testing.T) {
	w := fleetOf(t, 1, 1)
	w.deploy("web", "replicas: 1")
	w.deploy("web", "image: y, replicas: 1")
	w.steer("web", schemas.EventAppPaused)
	w.apply("web", "image: y, replicas: 2")
	if w.settle(); w.images("web") != "y y" {
		t.Errorf("it runs %s", w.images("web"))
	}
}

func TestARollbackGoesToTheRevisionThatProvedItselfEvenIfNothingWorksAtPresent(t *testing.T) {
	w := fleetOf(t, 1, 1)
	w.deploy("web", "replicas: 1")
	w.deploy("web", "image: y, replicas: 1")
	w.run(61 * second)
	w.nodes[0].crashing = true
	w.run(2 * second)
	w.apply("web", "image: z, replicas: 1")
	if w.until("web", schemas.RolloutRollingBack); w.rollout("web").Revision != 2 {
		t.Errorf("%+v", w.rollout("web"))
	}
	w.nodes[0].crashing = false
	w.until("web", schemas.RolloutRolledBack)
	// Applying what runs settles the matter.
	if w.apply("web", "image: y, replicas: 1"); w.rollout("web").State != schemas.RolloutComplete || w.rollout("web").Revision != 2 {
		t.Errorf("%+v", w.rollout("web"))
	}
}

func TestARollbackTakesATenantOverNeitherItsQuotaNorItsAllowance(t *testing.T) {
	w := fleetOf(t, 1, 2)
	w.put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: default}, spec: {quota: {resources: {cpu: 4}}}}")
	w.deploy("web", "replicas: 1, resources: {cpu: 2}")
	w.apply("web", "image: missing, replicas: 10, resources: {cpu: 100m}")
	if w.until("web", schemas.RolloutRolledBack); w.images("web") != "x" {
		t.Errorf("it runs %s", w.images("web"))
	}
	w.deploy("root", "replicas: 1, resources: {cpu: 100m}, securityContext: {privileged: true}")
	w.apply("root", "image: missing, replicas: 5, resources: {cpu: 100m}")
	if w.until("root", schemas.RolloutRolledBack); w.images("root") != "x" {
		t.Errorf("it runs %s", w.images("root"))
	}
}

func TestOneNodeThatCannotPullDoesNotUseUpTheCap(t *testing.T) {
	w := fleetOf(t, 2, 6)
	const spec = "everyNode: true, strategy: {maxPulls: 1, waves: [{sites: [s0]}]}"
	w.deploy("web", spec)
	for _, n := range w.nodes[:6] {
		n.offline = true
	}
	w.apply("web", "image: y, "+spec)
	if w.until("web", schemas.RolloutDeferred); strings.Count(w.images("web"), "y") != 6 {
		t.Errorf("it runs %s", w.images("web"))
	}
}
