package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// tester is a test, or what stands in for one in a storm.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

var timings = schemas.Timings{OfferEveryMillis: 200, ListEveryMillis: 200, SilentAfterMillis: 1000, LostAfterMillis: 2000}

const keyLife = 30 * 24 * time.Hour

// world is a fleet. One tick is the time between two of the reconciler's probes.
type world struct {
	t tester
	// now is by the centre's clock, which may step, and up by the nodes', which does not.
	now, up  time.Time
	state    *state.State
	log      []state.Entry
	events   []*state.Event
	observer *observe.Observer
	policy   *policy.Policy
	placer   *place.Placer
	todo     place.Backlog
	nodes    []*node
	// networks has the latest that was made for each site.
	networks map[string]enforced
	// midDecision runs between a decision of placement's and its append.
	midDecision func()
}

var builtIn, _ = policy.Compile(context.Background(), nil)

// newWorld has a ready node for each SITE/HOST.
func newWorld(t tester, names ...string) *world { return newWorldUnder(t, builtIn, names...) }

func newWorldUnder(t tester, under *policy.Policy, names ...string) *world {
	w := &world{t: t, now: time.Unix(1e9, 0).UTC(), up: time.Unix(1e9, 0), state: state.New(), observer: observe.New(keyLife), policy: under, placer: place.New()}
	w.append(state.Intents, state.Event{Type: schemas.EventFleetCreated, Fleet: &state.Fleet{ID: "f", Log: "l"}})
	w.append(state.Reconciler, state.Event{Type: schemas.EventFleetConfigured, EventData: schemas.EventData{Timings: &timings}})
	for _, name := range names {
		w.join(name)
	}
	w.run(2)
	return w
}

// append goes through JSON, as the log does.
func (w *world) append(writer state.Writer, events ...state.Event) {
	if len(events) == 0 {
		return
	}
	encoded, _ := json.Marshal(state.Record{Version: state.RecordVersion, Time: w.now, Events: events})
	entry := state.Entry{Seq: w.state.Seq + 1, Writer: writer}
	if err := json.Unmarshal(encoded, &entry.Record); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.log = append(w.log, entry)
	applied := w.state.Apply(entry)
	w.todo.Note(w.state, applied)
	w.observer.Note(applied)
	for _, a := range applied {
		if w.events = append(w.events, a.Event); a.Event.Type == schemas.EventTaskPlaced {
			w.checkAddress(a.Task)
		}
	}
}

func (w *world) join(name string) *node {
	id, _ := schemas.ParseNodeID(name)
	n := &node{id: id, images: map[string]bool{"x": true}, pulling: map[string]time.Time{}, machine: converge.New(converge.Memory{}, 0), resource: schemas.Resource{
		Runtime: "sim", PullsAhead: true, Capacity: schemas.Resources{CPUMillis: 4000, MemoryBytes: 4 << 30, DiskBytes: 10 << 30},
		Lines:   []schemas.Line{{ISP: "telecom", Address: "192.0.2.1", BandwidthBits: 1e9, Ports: []schemas.PortRange{{First: 20000, Last: 20099}}}},
		Network: &schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: fmt.Sprintf("192.168.0.%d/24", len(w.nodes)%250+1), Port: 179},
	}}
	w.nodes = append(w.nodes, n)
	w.append(state.Intents, state.Event{Type: schemas.EventNodeJoined, NodeKey: name, EventData: schemas.EventData{Site: id.Site, Node: id.Host}})
	return n
}

func key(app string) state.AppKey { return state.AppKey{Tenant: schemas.DefaultTenant, Name: app} }

// apply gives an app the image x, which every node has, unless its spec begins with another.
func (w *world) apply(app, spec string) {
	w.t.Helper()
	if !strings.HasPrefix(spec, "image:") {
		spec = "image: x, " + spec
	}
	w.put(fmt.Sprintf("{apiVersion: skerry/v1, kind: App, metadata: {name: %s, labels: {app: %[1]s}}, spec: {%s}}", app, spec))
}

func (w *world) put(text string) {
	w.t.Helper()
	var set manifest.Set
	set.Read("test", strings.NewReader(text))
	manifests, err := set.Manifests()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	events, _, err := w.state.PutAll(state.Batch{Manifests: manifests})
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	w.append(state.Intents, events...)
}

// steer appends an operator's event about an app.
func (w *world) steer(app string, kind schemas.EventType) {
	w.append(state.Intents, state.Event{Type: kind, EventData: schemas.EventData{Tenant: schemas.DefaultTenant, App: app}})
}

func (w *world) avail(node int, to schemas.Availability) {
	w.about(node, schemas.EventNodeCordoned, schemas.EventData{Reason: string(to)})
}

func (w *world) delete(app string) { w.append(state.Intents, state.Deletion(key(app).Object())) }

// about appends an operator's event about one of the nodes.
func (w *world) about(node int, kind schemas.EventType, data schemas.EventData) {
	data.Site, data.Node = w.nodes[node].id.Site, w.nodes[node].id.Host
	w.append(state.Intents, state.Event{Type: kind, EventData: data})
}

// why is the reasons for an app's first replica.
func (w *world) why(app string) schemas.Why {
	return state.SortedTasks(w.state.Apps[key(app)].Tasks)[0].Placement.Why
}

func (w *world) setPolicy(rules string) {
	var err error
	w.todo.Fleet = true
	if w.policy, err = policy.Compile(context.Background(), []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement\n" + rules}}); err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) advance() { w.now, w.up = w.now.Add(observe.ProbeEvery), w.up.Add(observe.ProbeEvery) }

func (w *world) run(ticks int) {
	w.t.Helper()
	for range ticks {
		w.advance()
		for _, n := range w.nodes {
			n.tick(w)
		}
		w.observer.Probe(observe.ProbeEvery, timings)
		w.append(state.Reconciler, w.observer.Conclude(w.state, w.now)...)
		decided := w.decide(w.todo.Take(w.state))
		if interleaved := w.midDecision; interleaved != nil {
			w.midDecision = nil
			interleaved()
		}
		w.append(state.Placement, decided...)
		for i := range decided {
			w.todo.Mark(decided[i].AppKey())
		}
		w.checkNodes()
	}
}

func (w *world) decide(keys []state.AppKey) []state.Event {
	return w.placer.Decide(context.Background(), place.Input{State: w.state, Policy: w.policy, Now: w.now, Seed: uint32(len(w.log))}, keys)
}

func (w *world) decideAll() []state.Event { return w.decide(slices.Collect(maps.Keys(w.state.Apps))) }

// settle runs until nothing has happened for longer than any timeout.
func (w *world) settle() {
	w.t.Helper()
	const quiet, limit = 25, 2000
	for ticks, calm := 0, 0; calm < quiet; ticks++ {
		before := w.state.Seq
		if w.run(1); w.state.Seq != before {
			calm = 0
		}
		if calm++; ticks == limit {
			w.t.Fatalf("it never settles; the last event is %+v", w.events[len(w.events)-1])
		}
	}
	if _, due := w.placer.Due(); !due && len(w.decideAll()) > 0 {
		w.t.Fatalf("no event called for %+v", w.decideAll()[0])
	}
}

// checkNodes adds up each node's tasks afresh, and holds them to what the node has.
func (w *world) checkNodes() {
	w.t.Helper()
	for _, n := range w.state.Nodes {
		var sum schemas.Resources
		var spans []schemas.PortSpan
		for _, task := range n.Tasks {
			for volume := range state.VolumesOf(&task.Revision.Template, task.Placement.Slot) {
				if _, here := w.state.Volumes[volume][n.ID]; !here || strings.Contains(volume.Name, ".") && len(w.state.Users(w.state.Volumes[volume][n.ID])) > 1 {
					w.t.Fatalf("%s does not have its volume %s to itself", task.ID, volume)
				}
			}
			sum = sum.Plus(task.Revision.Template.Resources)
			for i, port := range task.Revision.Template.Ports {
				span := port.Span(task.Placement.HostPorts[i])
				if slices.ContainsFunc(spans, span.Overlaps) {
					w.t.Fatalf("%s has given out %s twice", n.ID, span)
				}
				spans = append(spans, span)
			}
		}
		if n.Resource != nil && (sum.CPUMillis > n.Resource.Capacity.CPUMillis || sum.MemoryBytes > n.Resource.Capacity.MemoryBytes) {
			w.t.Fatalf("%s is overcommitted, with %+v", n.ID, sum)
		}
		if sum != n.Usage.Resources || len(spans) != len(n.Usage.Ports) {
			w.t.Fatalf("the tasks of %s come to %+v, and its usage is %+v", n.ID, sum, n.Usage)
		}
	}
}

func (w *world) progress(app string) schemas.App {
	return workload.Describe(w.state, w.state.Apps[key(app)], w.now)
}

// running is the containers of an app on each node, in the nodes' order, such as "2 0 1".
func (w *world) running(app string) string {
	var counts []string
	for _, n := range w.nodes {
		counts = append(counts, fmt.Sprint(len(n.runningOf(app))))
	}
	return strings.Join(counts, " ")
}

func (w *world) expect(app, running string) {
	w.t.Helper()
	if w.settle(); w.running(app) != running {
		w.t.Fatalf("%s runs as %q, want %q; %+v", app, w.running(app), running, w.progress(app).Reasons)
	}
}

func (w *world) count(kind schemas.EventType) int {
	return len(slices.DeleteFunc(slices.Clone(w.events), func(e *state.Event) bool { return e.Type != kind }))
}
