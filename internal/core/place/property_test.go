package place_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another; 0 draws one.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	m.Run()
}

const (
	gpu           = "example.com/gpu"
	pickablePorts = 3
)

// fleet is a state that changes at random, under one Placer that lasts.
type fleet struct {
	t      *rapid.T
	state  *state.State
	offers map[schemas.NodeID]place.Heard
	placer *place.Placer
	policy *policy.Policy
	now    time.Time
	// priorities lets apps differ in priority.
	priorities bool
	made       int
}

func pick[T any](f *fleet, choices ...T) T { return rapid.SampledFrom(choices).Draw(f.t, "choice") }

func (f *fleet) oneIn(n int) bool { return rapid.IntRange(1, n).Draw(f.t, "chance") == n }

// some is usually none.
func some[T any](f *fleet, oneIn int, make func() T) (list []T) {
	for more := f.oneIn(oneIn); more && len(list) < 3; more = f.oneIn(3) {
		list = append(list, make())
	}
	return list
}

func (f *fleet) labels(choices map[string][]string) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(choices)) {
		if !f.oneIn(6) {
			labels[key] = pick(f, choices[key]...)
		}
	}
	return labels
}

var (
	nodeLabels = map[string][]string{"zone": {"x", "y", "z"}, "rack": {"1", "2", "3", "4", "5", "6", "7", "8", "9"}, "mem": {"10", "50", "90", "full"}}
	appLabels  = map[string][]string{"app": {"web", "db"}, "rev": {"1", "2"}}
)

func (f *fleet) requirement(choices map[string][]string, operators ...schemas.Operator) schemas.Requirement {
	r := schemas.Requirement{Key: pick(f, slices.Sorted(maps.Keys(choices))...), Operator: pick(f, operators...)}
	switch r.Operator {
	case schemas.OpIn, schemas.OpNotIn:
		r.Values = []string{pick(f, choices[r.Key]...), pick(f, choices[r.Key]...)}
	case schemas.OpGt, schemas.OpLt:
		r.Values = []string{pick(f, "4", "50")}
	default:
	}
	return r
}

func (f *fleet) nodeTerm() schemas.NodeTerm {
	return schemas.NodeTerm{
		MatchExpressions: some(f, 1, func() schemas.Requirement {
			return f.requirement(nodeLabels, schemas.OpNotIn, schemas.OpIn, schemas.OpExists, schemas.OpDoesNotExist, schemas.OpGt, schemas.OpLt)
		}),
		MatchFields: some(f, 8, func() schemas.Requirement {
			return schemas.Requirement{Key: schemas.FieldName, Operator: pick(f, schemas.OpNotIn, schemas.OpIn), Values: []string{pick(f, "n0", "n1")}}
		}),
	}
}

func (f *fleet) selector() *schemas.LabelSelector {
	if f.oneIn(3) {
		return &schemas.LabelSelector{MatchExpressions: some(f, 1, func() schemas.Requirement {
			return f.requirement(appLabels, schemas.OpIn, schemas.OpNotIn, schemas.OpExists, schemas.OpDoesNotExist)
		})}
	}
	return &schemas.LabelSelector{MatchLabels: map[string]string{"app": pick(f, appLabels["app"]...)}}
}

func (f *fleet) topologyKey() string {
	return pick(f, schemas.LabelHostname, "zone", "rack", schemas.LabelSite)
}

func (f *fleet) podTerm() schemas.PodTerm {
	term := schemas.PodTerm{LabelSelector: f.selector(), TopologyKey: f.topologyKey()}
	switch pick(f, "own", "own", "own", "named", "any", "selected", "same", "other", "none") {
	case "named":
		term.Namespaces = []string{pick(f, "a", "b")}
	case "any":
		term.NamespaceSelector = &schemas.LabelSelector{}
	case "selected":
		term.NamespaceSelector = &schemas.LabelSelector{MatchLabels: map[string]string{schemas.LabelTenant: pick(f, "a", "b")}}
	case "same":
		term.MatchLabelKeys = []string{"rev"}
	case "other":
		term.MismatchLabelKeys = []string{"rev"}
	case "none":
		term.LabelSelector = nil
	}
	return term
}

func (f *fleet) podAffinity() schemas.PodAffinity {
	return schemas.PodAffinity{Required: some(f, 5, f.podTerm), Preferred: some(f, 4, func() schemas.PreferredPodTerm {
		return schemas.PreferredPodTerm{Weight: pick(f, 1, 30, 100), Term: f.podTerm()}
	})}
}

func (f *fleet) spec() schemas.AppSpec {
	spec := schemas.AppSpec{
		Image: "x", Replicas: new(pick(f, 1, 2, 4, 9)), WhenDisconnected: pick(f, schemas.DisconnectedReplace, schemas.DisconnectedReplace, schemas.DisconnectedKeep),
		Resources: schemas.Requests{CPU: pick[schemas.Quantity](f, "", "200m", "1", "3"), Memory: pick[schemas.Quantity](f, "", "100Mi", "2Gi")},
		Affinity:  schemas.Affinity{PodAffinity: f.podAffinity(), PodAntiAffinity: f.podAffinity()},
	}
	if f.priorities {
		spec.Priority = pick(f, 0, 0, -5, 10, 100)
	}
	switch pick(f, "", "", "", "", "", "site", "gpu", "bandwidth", "disk", "port", "picked", "selector", "required", "preferred", "tolerant") {
	case "site":
		spec.Replicas, spec.PerSite = nil, new(2)
	case "gpu":
		spec.Resources.Extended = map[string]schemas.Quantity{gpu: "1"}
	case "bandwidth":
		spec.Resources.Bandwidth = "400M"
	case "disk":
		spec.Resources.Disk = "4Gi"
	case "port":
		spec.Ports = []schemas.Port{{HostPort: 80, HostIP: pick(f, "", "127.0.0.1", "127.0.0.2"), Protocol: pick(f, schemas.TCP, schemas.UDP)}}
	case "picked":
		spec.Ports = []schemas.Port{{Name: "http"}}
	case "selector":
		spec.NodeSelector = map[string]string{"zone": "x"}
	case "required":
		spec.Affinity.NodeAffinity.Required = &schemas.NodeSelector{Terms: some(f, 1, f.nodeTerm)}
	case "preferred":
		spec.Affinity.NodeAffinity.Preferred = some(f, 1, func() schemas.PreferredNodeTerm {
			return schemas.PreferredNodeTerm{Weight: pick(f, 1, 30, 100), Preference: f.nodeTerm()}
		})
	case "tolerant":
		spec.Tolerations = []schemas.Toleration{pick(f, schemas.Toleration{Operator: schemas.OpExists}, schemas.Toleration{Key: "a", Value: "1"},
			schemas.Toleration{Key: "b", Operator: schemas.OpExists, Effect: schemas.PreferNoSchedule})}
	}
	for _, c := range some(f, 3, func() schemas.SpreadConstraint {
		return schemas.SpreadConstraint{
			MaxSkew: pick(f, 1, 2), TopologyKey: f.topologyKey(), WhenUnsatisfiable: pick(f, schemas.DoNotSchedule, schemas.ScheduleAnyway),
			LabelSelector: f.selector(), MatchLabelKeys: pick(f, nil, nil, []string{"rev"}),
			NodeAffinityPolicy: pick(f, "", schemas.Ignore), NodeTaintsPolicy: pick(f, "", schemas.Honor),
		}
	}) {
		if c.WhenUnsatisfiable == schemas.DoNotSchedule && f.oneIn(5) {
			c.MinDomains = new(3)
		}
		if !slices.ContainsFunc(spec.Spread, func(other schemas.SpreadConstraint) bool { return other.TopologyKey == c.TopologyKey }) {
			spec.Spread = append(spec.Spread, c)
		}
	}
	return spec
}

func (f *fleet) assume(events ...state.Event) []state.Applied {
	return f.state.Assume(state.Intents, f.now, events...)
}

func (f *fleet) about(id schemas.NodeID, kind schemas.EventType, data schemas.EventData) {
	data.Site, data.Node = id.Site, id.Host
	f.assume(state.Event{Type: kind, EventData: data, NodeKey: id.String()})
}

func (f *fleet) hear(id schemas.NodeID) {
	f.offers[id] = place.Heard{At: f.now, Offer: schemas.Offer{CPUPercent: pick(f, 0, 10, 40, 80, 95), Traffic: make([]schemas.Traffic, 1)}}
	f.placer.Hear(id, f.offers[id])
}

func (f *fleet) taint(id schemas.NodeID) {
	f.about(id, schemas.EventNodeTainted, schemas.EventData{Taints: some(f, 4, func() schemas.Taint {
		return schemas.Taint{Key: pick(f, "a", "b"), Value: pick(f, "1", "2"), Effect: pick(f, schemas.PreferNoSchedule, schemas.NoSchedule)}
	})})
}

func (f *fleet) join() {
	id := schemas.NodeID{Site: pick(f, "s1", "s2", "s3"), Host: pick(f, "n0", "n1", "n2", "n3", "n4")}
	if f.state.Nodes[id] != nil {
		return
	}
	f.about(id, schemas.EventNodeJoined, schemas.EventData{})
	f.about(id, schemas.EventNodeDescribed, schemas.EventData{Resource: &schemas.Resource{
		Capacity: schemas.Resources{CPUMillis: pick[int64](f, 4000, 2000, 16_000), MemoryBytes: 6 << 30, DiskBytes: 10 << 30},
		Extended: map[string]int64{gpu: pick[int64](f, 2, 0)}, Labels: f.labels(nodeLabels),
		Lines: []schemas.Line{{ISP: "isp", BandwidthBits: 1e9, Ports: []schemas.PortRange{{First: 20001, Last: 20000 + pickablePorts}}}},
	}})
	f.about(id, schemas.EventNodeReady, schemas.EventData{})
	f.taint(id)
	f.hear(id)
}

// apply makes a few apps that differ only in size and labels, and so may share a pool.
func (f *fleet) apply() {
	spec := f.spec()
	for range pick(f, 1, 2, 3) {
		encoded, _ := json.Marshal(spec)
		f.made++
		m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Spec: encoded, Metadata: schemas.Metadata{
			Name: fmt.Sprint("app", f.made), Namespace: pick(f, "a", "a", "b"), Labels: f.labels(appLabels),
		}})
		if err != nil {
			f.t.Fatal(err)
		}
		event, _, _ := f.state.Put(m)
		f.assume(event)
		spec.Resources.CPU = pick(f, spec.Resources.CPU, "100m", "2")
	}
}

func (f *fleet) endStopping() {
	for _, task := range state.SortedTasks(f.state.Tasks) {
		if task.Stopping() {
			event := task.Event(schemas.EventTaskEnded, state.Reconciler)
			event.Status = &schemas.TaskStatus{State: schemas.TaskStopped}
			f.assume(event)
		}
	}
}

func (f *fleet) disturb() {
	id := pick(f, slices.SortedFunc(maps.Keys(f.state.Nodes), schemas.NodeID.Compare)...)
	switch pick(f, "apply", "apply", "apply", "join", "label", "taint", "load", "wait", "lose", "return", "delete", "end") {
	case "apply":
		f.apply()
	case "join":
		f.join()
	case "label":
		f.about(id, schemas.EventNodeLabelled, schemas.EventData{Labels: f.labels(nodeLabels)})
	case "taint":
		f.taint(id)
	case "load":
		f.hear(id)
	case "wait":
		f.now = f.now.Add(8 * time.Second)
	case "lose":
		f.about(id, pick(f, schemas.EventNodeLost, schemas.EventNodeSilent), schemas.EventData{})
	case "return":
		f.about(id, schemas.EventNodeReady, schemas.EventData{})
	case "delete":
		if keys := f.keys(); len(keys) > 0 {
			f.assume(state.Deletion(pick(f, keys...).Object()))
		}
	case "end":
		f.endStopping()
	}
}

func (f *fleet) keys() []state.AppKey {
	return slices.SortedFunc(maps.Keys(f.state.Apps), state.AppKey.Compare)
}

// decide also holds the lasting Placer to a new one.
func (f *fleet) decide() []state.Event {
	in := place.Input{State: f.state, Policy: f.policy, Now: f.now, Seed: uint32(f.state.Seq)}
	if f.oneIn(2) {
		f.placer.Prepare(context.Background(), in)
	}
	events, fresh := f.placer.Decide(context.Background(), in, f.keys()), place.New()
	for id, heard := range f.offers {
		fresh.Hear(id, heard)
	}
	if again := fresh.Decide(context.Background(), in, f.keys()); !reflect.DeepEqual(events, again) {
		f.t.Fatalf("the index has gone stale: it gives %d events, and a new one %d others", len(events), len(again))
	}
	return events
}

func (f *fleet) checkNodes() {
	for _, n := range f.state.Nodes {
		var spans []schemas.PortSpan
		for _, task := range n.Tasks {
			for i, port := range task.Revision.Template.Ports {
				span := port.Span(task.Placement.HostPorts[i])
				if slices.ContainsFunc(spans, span.Overlaps) || span.First == 0 {
					f.t.Fatalf("%s has given out %s wrongly", n.ID, span)
				}
				spans = append(spans, span)
			}
		}
		if !holds(n, templatesOn(n)) {
			f.t.Fatalf("%s is overcommitted: %+v", n.ID, n.Usage)
		}
	}
}

func forAnyFleet(t *testing.T, check func(*fleet)) {
	t.Helper()
	var policies []*policy.Policy
	for _, rules := range []string{"", `
		deny contains "not there" if { input.app.labels.app == "db"; input.node.labels.zone == "z" }
		deny contains "too many" if input.node.tasks >= 6
		scores["rack"] := 10 * to_number(input.node.labels.rack) if input.app.tenant == "b"`} {
		compiled, err := policy.Compile(t.Context(), []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement\n" + rules}})
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, compiled)
	}
	rapid.Check(t, func(t *rapid.T) {
		f := &fleet{t: t, state: state.New(), offers: map[schemas.NodeID]place.Heard{}, placer: place.New(), now: time.Unix(1e9, 0)}
		f.policy = policies[pick(f, 0, 1)]
		for range rapid.IntRange(3, 14).Draw(t, "nodes") {
			f.join()
		}
		check(f)
	})
}

func TestEveryDecisionIsOneThatThePlainWayAllows(t *testing.T) {
	var placed, refused int
	forAnyFleet(t, func(f *fleet) {
		for range 6 {
			for range pick(f, 1, 2, 4) {
				f.disturb()
			}
			// The pass has seen its own placements, but not its stops, which hold their room until they are confirmed.
			var stops []state.Event
			for _, e := range f.decide() {
				switch app := f.state.Apps[e.AppKey()]; {
				case e.Type == schemas.EventTaskStopping:
					stops = append(stops, e)
					continue
				case e.Type == schemas.EventTaskPlaced:
					f.checkPlacement(app, e)
					placed++
				case e.Type == schemas.EventAppPending && e.Pending.Count > 0 && app.Spec.Replicas != nil:
					if feasible := newReference(f, app).feasible(""); len(feasible) > 0 {
						f.t.Fatalf("%s: %s, yet %s fits", app.Key, e.Message, feasible[0].ID)
					}
					refused++
				}
				f.assume(e)
			}
			f.assume(stops...)
			f.checkNodes()
		}
	})
	if placed < 1000 || refused < 100 {
		t.Errorf("only %d placements and %d refusals were checked", placed, refused)
	}
}

func (f *fleet) checkPlacement(app *state.App, e state.Event) {
	r, within := newReference(f, app), ""
	if app.Spec.PerSite != nil {
		within = e.Site
	}
	feasible := r.feasible(within)
	finalists, best := r.finalists(feasible)
	why, refused := e.Placement.Why, 0
	for _, refusal := range why.Refusals {
		refused += refusal.Nodes
	}
	if score, ok := finalists[e.NodeID()]; !ok || score != why.Score || best != why.BestScore ||
		len(finalists) != why.Finalists || len(feasible) != why.Feasible || why.Feasible+refused != why.Nodes {
		spec, _ := json.Marshal(app.Spec)
		f.t.Fatalf("%s %s\nwent to %s with %+v\nbut %d nodes fit, the best score is %d, and the finalists are %v", app.Key, spec, e.NodeID(), why, len(feasible), best, finalists)
	}
}

func TestEvictionOvercommitsNothingSparesEqualsAndComesToRest(t *testing.T) {
	evicted := 0
	forAnyFleet(t, func(f *fleet) {
		f.priorities = true
		for range 4 {
			for range pick(f, 1, 2, 4) {
				f.disturb()
			}
			f.apply()
			for round := 0; ; round++ {
				events := f.decide()
				for _, a := range f.assume(events...) {
					if a.Event.Type == schemas.EventTaskStopping && a.Event.Reason == schemas.CausePreempted {
						f.checkEviction(a.Event)
						evicted++
					}
				}
				f.checkNodes()
				// What is stopping is slow to go, and meanwhile nothing more needs to.
				if len(events) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(f.state.Tasks)), (*state.Task).Stopping) {
					break
				} else if len(events) == 0 {
					f.endStopping()
				}
				if round == 300 {
					f.t.Fatalf("it never comes to rest: %s: %s", events[0].App, events[0].Message)
				}
			}
		}
	})
	if evicted < 100 {
		t.Errorf("only %d evictions were checked", evicted)
	}
}

func (f *fleet) checkEviction(e *state.Event) {
	for key, app := range f.state.Apps {
		if key.String() == e.StopFor && app.Spec.Priority > f.state.Apps[e.AppKey()].Spec.Priority {
			return
		}
	}
	f.t.Fatalf("%s was evicted for %s, which does not outrank it", e.Task, e.StopFor)
}
