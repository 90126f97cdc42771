package divide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	soon     = 15 * time.Second
	offSites = "clusters: {sites: false}, resources: {cpu: '1'}, "
)

// twins has the app web, with six replicas on two equal clusters.
func twins(t *testing.T, spec string) (w *world, east, west *model) {
	t.Helper()
	w = newWorld(t)
	east, west = w.attach("east", 20), w.attach("west", 20)
	w.apply(offSites + "replicas: 6, " + spec)
	w.after(soon, "east=3 west=3")
	return w, east, west
}

func (w *world) says(want string) {
	w.t.Helper()
	view := w.view()
	if got := fmt.Sprintf("%v %+v", view.Reasons, view.Division); !strings.Contains(got, want) {
		w.t.Fatalf("want %q in %s", want, got)
	}
}

func (w *world) count(kind schemas.EventType) (n int) {
	for _, e := range w.log {
		if e.Type == kind {
			n++
		}
	}
	return n
}

func TestReplicasGoByRoomAndLoad(t *testing.T) {
	w := newWorld(t)
	w.attach("big", 300)
	w.attach("busy", 100).busy = 50
	w.attach("small", 100)
	w.apply(offSites + "replicas: 45")
	w.after(soon, "big=30 busy=5 small=10")
	if view := w.view(); !view.Converged || view.Desired != 45 || view.Ready != 45 || view.Rollout != schemas.RolloutComplete {
		t.Errorf("%+v", view)
	}
	if ready := w.s.Apps[web].ReadyOn(); len(ready) != 3 || ready["busy"] != 5 {
		t.Error(ready)
	}
}

func TestLoadAloneMovesNothingUntilARebalance(t *testing.T) {
	w, east, _ := twins(t, "")
	events := len(w.log)
	east.busy = 80
	if w.after(time.Hour, "east=3 west=3"); len(w.log) != events {
		t.Errorf("%+v", w.log[events:])
	}
	w.apply(offSites + "replicas: 8")
	w.after(soon, "east=3 west=5")
	w.steer(schemas.EventAppRebalancing)
	w.after(time.Second, "east=1+2 west=7")
	w.after(soon, "east=1 west=7")
}

func TestARebalanceDoesNotHoldAnAppsOwnLoadAgainstACluster(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20).unmeasured = true
	w.apply(offSites + "replicas: 12")
	w.after(soon, "east=12")
	w.attach("west", 20).unmeasured = true
	for range 2 {
		w.wait(soon)
		w.steer(schemas.EventAppRebalancing)
		w.after(soon, "east=6 west=6")
	}
}

func TestASustainedOverloadShedsSomeWhereThatOverloadsNothing(t *testing.T) {
	w, east, west := twins(t, "")
	east.busy, west.busy = 95, 95
	w.after(10*time.Minute, "east=3 west=3")
	east.busy, west.busy = 0, 0
	w.wait(soon)
	east.busy = 95
	w.after(4*time.Minute, "east=3 west=3")
	w.after(2*time.Minute, "east=2 west=4")
}

func TestARunningAppThatOptsInAndOutAgainNeverDips(t *testing.T) {
	w := newWorld(t, 8)
	w.attach("east", 8)
	for _, c := range [][2]string{{"", "undivided"}, {"clusters: {}", "sites=4"}, {"clusters: {sites: false}", "east=4"}, {"", "undivided"}} {
		w.apply("replicas: 4, resources: {cpu: '1'}, " + c[0])
		for serving := w.serving(web); w.now.Second()%20 != 0 || !w.view().Converged; {
			if w.step(); w.serving(web) < serving {
				t.Fatalf("with %q, %d serve under %s", c[0], w.serving(web), w.shares())
			}
		}
		if w.after(soon, c[1]); w.view().Revision != 1 || w.serving(web) != 4 {
			t.Errorf("with %q: %+v", c[0], w.view())
		}
	}
}

func TestThePolicyOfNodesBindsClusters(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20)
	w.attach("west", 20)
	w.declare("east", "region: eu", "")
	w.rule(`deny contains "data stays in the EU" if not input.node.labels.region == "eu"
deny contains "it is crowded" if { input.node.runtime == "kubernetes"; input.node.tasks >= 4 }`)
	w.apply(offSites + "replicas: 6")
	w.after(soon, "east=4 ?2")
	w.says("cluster west: denied by policy: data stays in the EU")
	w.says("cluster east: denied by policy: it is crowded")

	w.rule(`scores["a"] := 1 if input.node.name
scores["a"] := 2 if input.node.site`)
	w.after(soon, "east=4 ?2")
	w.says("cluster west: the policy failed")

	w.rule(`deny contains "not there" if input.node.site == "east"`)
	w.after(soon, "east=4 west=2")
	w.apply(offSites + "replicas: 6, image: v2")
	w.after(time.Minute, "west=6")
}

func TestOnlyAClusterThatHostsTheTenantIsUsedOrNamed(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20)
	w.declare("east", "", "tenants: [acme]")
	w.apply(offSites + "replicas: 2")
	w.after(soon, "?2")
	if w.says("no cluster that hosts the tenant default"); strings.Contains(fmt.Sprint(w.view().Division), "east") {
		t.Error(w.view().Division)
	}
	w.declare("east", "", "tenants: ['*']")
	w.after(soon, "east=2")
	w.put("{apiVersion: skerry/v1, kind: App, metadata: {name: agent, namespace: system}, spec: {image: x, clusters: {}}}")
	if w.wait(soon); len(w.clusters["east"].deployments) != 1 {
		t.Error("the tenant system has the namespace of the agents")
	}

	// With nowhere to go they stay for a while, but a tenant cannot outstay its welcome.
	w.declare("east", "", "tenants: [acme]")
	w.after(4*time.Minute, "east=0+2 ?2")
	w.after(2*time.Minute, "?2")
}

func TestASilentClusterKeepsItsShareAndALostOneDoesNot(t *testing.T) {
	w, east, west := twins(t, "disconnectedGracePeriodSeconds: 60")
	w.become("east", schemas.EventClusterSilent)
	w.apply(offSites + "replicas: 8, disconnectedGracePeriodSeconds: 60")
	w.after(time.Minute, "east=3 west=5")
	w.become("east", schemas.EventClusterLost)
	if w.after(50*time.Second, "east=3 west=5"); w.s.Apps[web].ReadyOn()["east"] != 0 || w.view().Ready != 5 {
		t.Errorf("%+v", w.view())
	}
	w.fold(state.Reconciler, state.Event{Type: schemas.EventFleetHeld})
	w.after(time.Minute, "east=3 west=5")
	west.broken = true
	w.fold(state.Reconciler, state.Event{Type: schemas.EventFleetReleased})
	w.after(soon, "east=0+3 west=8")

	w.become("east", schemas.EventClusterReady)
	if w.after(soon, "east=0+3 west=8"); w.serving(web) != 8 {
		t.Errorf("%d serve", w.serving(web))
	}
	west.broken = false
	if w.after(soon, "west=8"); len(east.deployments) > 0 || !w.view().Converged {
		t.Errorf("%+v", w.view())
	}
}

func TestWhatIsKeptStaysOnALostClusterButNotOnADeletedOne(t *testing.T) {
	w, _, _ := twins(t, "whenDisconnected: keep")
	w.become("east", schemas.EventClusterLost)
	w.after(time.Hour, "east=3 west=3")
	w.fold(state.Intents, state.Deletion(state.ObjectKey{Kind: schemas.KindCluster, Name: "east"}))
	w.after(soon, "west=6")
}

func TestTheShareOfASwitchedOrUnschedulableClusterMoves(t *testing.T) {
	w, _, _ := twins(t, "")
	w.declare("west", "", "unschedulable: true")
	w.after(time.Second, "east=6 west=0+3")
	w.after(soon, "east=6")
	w.declare("west", "", "")
	w.become("east", schemas.EventClusterSwitched)
	w.after(soon, "west=6")
}

func TestReplicasThatFitNoNodeOrDoNotStartGoElsewhere(t *testing.T) {
	w, east, west := twins(t, "")
	east.schedulable = 4
	w.apply(offSites + "replicas: 12")
	if w.after(soon, "east=6 west=6"); w.view().Pending != 2 {
		t.Errorf("%+v", w.view())
	}
	w.says("cluster east: 0/100 nodes are available")
	w.after(time.Minute, "east=4 west=8")

	w.wait(10 * time.Minute)
	east.schedulable, west.broken = -1, true
	w.apply(offSites + "replicas: 18")
	w.after(time.Minute, "east=9 west=9")
	w.after(2*time.Minute, "east=10 west=8")
}

func TestWhatTheSitesLeavePendingGoesToAClusterThatComesLater(t *testing.T) {
	w := newWorld(t, 2)
	w.apply("replicas: 5, resources: {cpu: '1'}, clusters: {}")
	w.after(time.Minute, "sites=5")
	w.says("not enough free cpu")
	w.attach("east", 20)
	w.after(soon, "sites=2 east=3")
}

func TestABurstOfAppsOvercommitsNoCluster(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 5)
	w.wait(time.Second)
	w.put(appText("first", offSites+"replicas: 4, priority: 1") + "\n---\n" + appText("web", offSites+"replicas: 4"))
	w.after(time.Second, "east=1 ?3")
	w.after(time.Minute, "east=1 ?3")
}

func (w *world) revisions() (numbers []int) {
	for _, share := range w.s.Apps[web].Division.OnClusters() {
		numbers = append(numbers, share.Revision)
	}
	return numbers
}

func TestAnUpdateTakesClustersInTheirTurnsAndWaitsWhilePaused(t *testing.T) {
	const waves = "strategy: {waves: [{sites: [west], soakSeconds: 60}]}"
	w, _, west := twins(t, waves)
	w.apply(offSites + "replicas: 6, image: v2, " + waves)
	w.wait(2 * time.Second)
	w.steer(schemas.EventAppPaused)
	w.wait(time.Hour)
	if d := west.deployments[owner(web)]; !slices.Equal(w.revisions(), []int{1, 2}) || !d.spec.Paused || d.count(d.current) == 3 || w.view().Rollout != schemas.RolloutPaused {
		t.Fatalf("%v %+v", w.revisions(), d.pods)
	}
	w.steer(schemas.EventAppResumed)
	if w.wait(50 * time.Second); !slices.Equal(w.revisions(), []int{1, 2}) || w.view().Updated != 3 || w.view().Rollout != schemas.RolloutProgressing {
		t.Fatalf("%v %+v", w.revisions(), w.view())
	}
	if w.wait(time.Minute); !slices.Equal(w.s.Apps[web].Division.Revisions(), []int{2, 2}) || w.view().Rollout != schemas.RolloutComplete {
		t.Fatalf("%+v", w.view())
	}
}

func TestABadRevisionReachesOneClusterAndIsRolledBack(t *testing.T) {
	w, _, _ := twins(t, "")
	w.apply(offSites + "replicas: 6, image: bad")
	for range 120 {
		if w.step(); w.serving(web) < 6 || w.revisions()[1] != 1 {
			t.Fatalf("%d serve, on %v", w.serving(web), w.revisions())
		}
	}
	if view := w.view(); view.Rollout != schemas.RolloutRolledBack || !view.Converged || !strings.Contains(view.Failure.Message, "east got no further within 1m0s: CrashLoopBackOff") {
		t.Errorf("%+v %+v", view, view.Failure)
	}
	w.after(0, "east=3 west=3")
}

func TestAHeldRevisionThatReachesIntoNodesNeverGoesToACluster(t *testing.T) {
	w := newWorld(t, 8)
	east := w.attach("east", 8)
	w.apply("replicas: 2, hostNetwork: true")
	w.wait(soon)
	w.steer(schemas.EventAppPaused)
	w.apply(offSites + "replicas: 2")
	if w.after(soon, "sites=0+2 ?2"); len(east.deployments) > 0 {
		t.Error(east.deployments)
	}
	w.steer(schemas.EventAppResumed)
	w.after(time.Minute, "east=2")
	if app := w.s.Apps[web]; strings.Contains(string(app.Restored(*app.Numbered(1), true).Manifest.Spec), "clusters") {
		t.Error("an undo would keep the clusters")
	}
}

func TestAQuotaCountsTheWholeAndWhatClustersStillRun(t *testing.T) {
	w, _, _ := twins(t, "")
	w.steer(schemas.EventAppPaused)
	w.apply("clusters: {sites: false}, resources: {cpu: 10m}, replicas: 6")
	if demand := w.s.Apps[web].Demand(); demand[kinds.Tasks] != 6 || demand[kinds.CPU] != 6000 {
		t.Error(demand)
	}
}

func TestALargeRolloutIsNotAnEventForEachPod(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 1000)
	w.apply(offSites + "replicas: 100")
	w.wait(soon)
	w.apply(offSites + "replicas: 100, image: v2")
	if w.wait(4 * time.Minute); !w.view().Converged || w.count(schemas.EventAppObserved) > 50 || w.count(schemas.EventAppDivided) > 3 {
		t.Errorf("%d and %d events; %+v", w.count(schemas.EventAppObserved), w.count(schemas.EventAppDivided), w.view())
	}
}

func TestAFleetWithoutClustersNeedsNoDivider(t *testing.T) {
	w := newWorld(t, 8)
	w.apply("clusters: {}, replicas: 3")
	if w.steer(schemas.EventAppPaused); w.shares() != "sites=3" || w.s.Apps[web].Undivided() {
		t.Error(w.shares())
	}
	w.wait(soon)
	w.apply("clusters: {sites: false}, replicas: 3")
	w.after(0, "sites=0+3 ?3")
	w.says("no cluster is attached")
	w.attach("east", 8)
	w.after(soon, "east=3")
	w.apply("clusters: {}, replicas: 3")
	w.fold(state.Intents, state.Deletion(state.ObjectKey{Kind: schemas.KindCluster, Name: "east"}))
	w.after(0, "sites=3")
	w.apply("replicas: 3")
	w.after(0, "undivided")
}

func TestADivisionThatAChangeHasOvertakenIsVoid(t *testing.T) {
	w := newWorld(t, 8)
	w.declare("east", "", "")
	w.apply("clusters: {}, replicas: 3")
	events := w.divider.Decide(t.Context(), Input{State: w.s, Policy: w.policy, Now: w.now})
	w.apply("clusters: {}, replicas: 2")
	if w.fold(state.Clusters, events...); len(events) != 1 || w.shares() != "" || w.view().Converged {
		t.Errorf("%v gave %s", events, w.shares())
	}
}

// BenchmarkAPass is what a report costs the leader with 1,000 apps at rest, each on 10 clusters, beside a look at them all.
func BenchmarkAPass(b *testing.B) {
	w := newWorld(b)
	for i := range 10 {
		w.attach(fmt.Sprint("c", i), 10_000)
	}
	for i := range 1000 {
		w.put(appText(fmt.Sprint("app", i), offSites+"replicas: 10"))
	}
	w.wait(soon)
	in := w.input()
	for name, between := range map[string]time.Duration{"report": 0, "look": w.s.Timings.OfferEvery()} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				in.Now = in.Now.Add(between)
				if events := w.divider.Decide(b.Context(), in); len(events) > 0 || len(w.divider.Bundles(w.s)["c0"]) < 900 {
					b.Fatal("they are not at rest")
				}
			}
		})
	}
}
