package propagate_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/propagate"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

const (
	owner  = "propagation/p"
	object = `"objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "base"}}]`
)

// world is a fold with one Propagation, p, and the leader's view of the clusters.
type world struct {
	require.TestingT
	*state.State
	planner *propagate.Planner
	reports map[string]*bundle.Report
	now     time.Time
}

func newWorld(t require.TestingT, clusters ...string) *world {
	w := &world{TestingT: t, State: state.New(), planner: propagate.New(), reports: map[string]*bundle.Report{}, now: time.Unix(1e9, 0).UTC()}
	for _, name := range clusters {
		w.put(schemas.KindCluster, name, `{}`)
		w.find(name, schemas.EventClusterReady)
	}
	return w
}

func (w *world) record(events ...state.Event) int {
	return len(w.Assume(state.Clusters, w.now, events...))
}

func (w *world) put(kind, name, spec string) {
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: name}, Spec: json.RawMessage(spec)})
	require.NoError(w, err)
	event, _, err := w.Put(m)
	require.NoError(w, err)
	w.record(event)
}

func (w *world) propagate(fields string) {
	w.put(schemas.KindPropagation, "p", "{"+object+", "+fields+"}")
}

func (w *world) find(cluster string, kind schemas.EventType) {
	w.record(state.Event{Type: kind, EventData: schemas.EventData{Cluster: cluster}})
}

func (w *world) load(cluster string, percent int) {
	w.reports[cluster] = &bundle.Report{Load: &schemas.ClusterLoad{Nodes: 1, MemoryPercent: percent}}
}

func (w *world) choose() int { return w.record(w.planner.Choose(w.State, w.reports, w.now)...) }

// sent has p's bundles, by cluster.
func (w *world) sent() map[string]bundle.Bundle {
	sent := map[string]bundle.Bundle{}
	for cluster, bundles := range w.planner.Bundles(w.State) {
		if at := slices.IndexFunc(bundles, func(b bundle.Bundle) bool { return b.Owner == owner }); at >= 0 {
			sent[cluster] = bundles[at]
		}
	}
	return sent
}

func (w *world) targets() string { return strings.Join(slices.Sorted(maps.Keys(w.sent())), "") }

// hear concludes from what a cluster says of p, which is nothing if status is nil.
func (w *world) hear(cluster string, status *bundle.Status) []state.Event {
	wanted, report := map[string]string{}, &bundle.Report{Bundles: map[string]bundle.Status{}}
	if b, is := w.sent()[cluster]; is {
		wanted[owner] = b.Version
	}
	if status != nil {
		report.Bundles[owner] = *status
	}
	return propagate.Conclude(w.State, w.Clusters[cluster], wanted, report, w.now)
}

func TestOverridesTakeEffectInOrderAndFailOnlyWhereTheyDoNotFit(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.propagate(`"clusters": {}, "overrides": [
		{"clusters": {"names": ["b", "c"]}, "target": {"kind": "ConfigMap"}, "mergePatch": {"data": {"a": null, "list": "one"}}},
		{"clusters": {"names": ["c", "d"]}, "target": {"kind": "ConfigMap", "name": "a"}, "jsonPatch": [{"op": "replace", "path": "/data/list", "value": "two"}]}]`)
	sent := w.sent()
	for cluster, want := range map[string]string{"a": `{"a":"base"}`, "b": `{"list":"one"}`, "c": `{"list":"two"}`} {
		require.Contains(t, string(sent[cluster].Objects[0]), `"data":`+want)
	}
	require.Contains(t, sent["d"].Withheld, `there is no place "/data/list"`)
	require.Empty(t, sent["d"].Objects)

	w.propagate(`"clusters": {}`)
	require.Equal(t, sent["a"], w.sent()["a"])
	require.Equal(t, sent["a"], w.sent()["c"])
}

func TestOnlyChangesOfConclusionAreRecordedAndNotTooOften(t *testing.T) {
	w := newWorld(t, "a")
	w.propagate(`"clusters": {}`)
	version := w.sent()["a"].Version
	check := func(seconds int, status *bundle.Status, events int, want schemas.DeliveryState) {
		t.Helper()
		w.now = w.now.Add(time.Duration(seconds) * time.Second)
		require.Equal(t, events, w.record(w.hear("a", status)...))
		view, _ := propagate.Describe(w.State, "p")
		require.Equal(t, want, view.Clusters[0].State)
	}
	check(0, nil, 0, schemas.DeliveryPending)
	check(0, &bundle.Status{Version: "older"}, 0, schemas.DeliveryPending)
	check(0, &bundle.Status{Version: version}, 1, schemas.DeliveryApplied)
	check(1, &bundle.Status{Version: version, Error: "one"}, 0, schemas.DeliveryApplied)
	check(1, &bundle.Status{Version: version, Error: "one"}, 1, schemas.DeliveryFailed)
	check(10, &bundle.Status{Version: version, Error: "port 2"}, 0, schemas.DeliveryFailed)
	check(20, &bundle.Status{Version: version, Error: "port 2"}, 1, schemas.DeliveryFailed)
	check(99, &bundle.Status{Version: version, Error: "port 345"}, 0, schemas.DeliveryFailed)
	check(0, &bundle.Status{}, 0, schemas.DeliveryFailed) // a new agent has yet to try

	w.record(state.Deletion(state.ObjectKey{Kind: schemas.KindPropagation, Name: "p"}))
	check(0, &bundle.Status{Version: version}, 0, schemas.DeliveryRemoving)
	check(0, &bundle.Status{Error: "forbidden"}, 1, schemas.DeliveryFailed)
	require.Equal(t, []string{"p"}, propagate.Names(w.State))
	require.Equal(t, 1, w.record(w.hear("a", nil)...))
	require.Empty(t, propagate.Names(w.State))
}

func TestWhatIsOvertakenIsVoid(t *testing.T) {
	w := newWorld(t, "a")
	w.load("a", 0)
	w.propagate(`"clusters": {}, "leastLoaded": 1`)
	choice := w.planner.Choose(w.State, w.reports, w.now)
	w.propagate(`"clusters": {}`)
	finding := w.hear("a", &bundle.Status{Version: w.sent()["a"].Version})
	w.record(state.Event{Type: schemas.EventClusterSwitched, EventData: schemas.EventData{Cluster: "a", UID: "another"}})
	require.Len(t, append(choice, finding...), 2)
	require.Zero(t, w.record(append(choice, finding...)...))
}

func TestAChoiceWaitsForLoadsAndTakesNothingAwayMeanwhile(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.propagate(`"clusters": {"names": ["a", "b"]}`)
	for cluster, b := range w.sent() {
		w.record(w.hear(cluster, &bundle.Status{Version: b.Version})...)
	}
	w.load("a", 50)
	w.load("b", 40)
	w.propagate(`"clusters": {}, "leastLoaded": 1`)
	require.Zero(t, w.choose())
	require.Equal(t, "ab", w.targets())
	w.now = w.now.Add(time.Minute)
	require.Equal(t, 1, w.choose())
	require.Equal(t, "b", w.targets())
}

func TestTheLeastLoadedAreChosenAndLoadAloneMovesNothing(t *testing.T) {
	names := []string{"a", "b", "c", "d"}
	rapid.Check(t, func(t *rapid.T) {
		w, count, selected := newWorld(t, names...), 1, names
		for _, name := range names {
			w.load(name, 0)
		}
		w.propagate(`"clusters": {}, "leastLoaded": 1`)
		for range 30 {
			before, name := w.sent(), rapid.SampledFrom(names).Draw(t, "cluster")
			switch rapid.IntRange(0, 4).Draw(t, "step") {
			case 0:
				w.load(name, rapid.IntRange(0, 100).Draw(t, "load"))
			case 1:
				w.find(name, rapid.SampledFrom([]schemas.EventType{schemas.EventClusterReady, schemas.EventClusterSilent, schemas.EventClusterLost}).Draw(t, "state"))
			case 2:
				w.put(schemas.KindCluster, name, fmt.Sprintf(`{"unschedulable": %v}`, rapid.Bool().Draw(t, "unschedulable")))
			case 3:
				count, selected = rapid.IntRange(1, 3).Draw(t, "count"), rapid.SliceOfN(rapid.SampledFrom(names), 1, 6).Draw(t, "selected")
				w.propagate(fmt.Sprintf(`"clusters": {"names": ["%s"]}, "leastLoaded": %d`, strings.Join(selected, `", "`), count))
			case 4: // a new leader starts from a snapshot
				var stored bytes.Buffer
				require.NoError(t, w.Snapshot().Write(&stored))
				snapshot, err := state.ReadSnapshot(&stored)
				require.NoError(t, err)
				require.Equal(t, w.Deliveries, snapshot.State().Deliveries)
				w.State, w.planner = snapshot.State(), propagate.New()
			}
			w.choose()
			require.Zero(t, w.choose(), "it settles at once")

			after, fit := w.sent(), func(name string) bool {
				return w.Clusters[name].State != schemas.ClusterLost && !w.Clusters[name].Spec.Unschedulable
			}
			require.LessOrEqual(t, len(after), count)
			require.Subset(t, selected, slices.Collect(maps.Keys(after)))
			for _, passed := range selected {
				_, had := before[passed]
				if _, has := after[passed]; has || !had && (!fit(passed) || w.Clusters[passed].State != schemas.ClusterReady) {
					continue
				}
				require.Len(t, after, count, "%s is passed over", passed)
				for taken := range after {
					_, kept := before[taken]
					require.True(t, fit(taken) || !fit(passed), "%s is kept, though %s could take its place", taken, passed)
					require.True(t, kept || !had || !fit(passed), "it has moved from %s for nothing", passed)
					require.True(t, kept || had || w.reports[taken].Load.MemoryPercent <= w.reports[passed].Load.MemoryPercent, "%s is less loaded than %s", passed, taken)
				}
			}
		}
	})
}
