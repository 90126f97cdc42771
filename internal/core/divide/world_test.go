package divide

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world has the real fold, placement and divider. Its nodes do as they are told, and its clusters are models.
type world struct {
	t        failer
	s        *state.State
	now      time.Time
	policy   *policy.Policy
	divider  *Divider
	placer   *place.Placer
	todo     place.Backlog
	clusters map[string]*model
	log      []state.Event
}

// model is a cluster whose Deployments each take one step at a time, and stop no ready Pod for an update before its successor is ready.
type model struct {
	cores int64
	// busy is the share of its cpu that it says is used, and schedulable, if not negative, how many Pods find a node.
	busy, schedulable int
	// broken keeps its new Pods from starting.
	broken bool
	// unmeasured has it count its load by what Pods request.
	unmeasured  bool
	deployments map[string]*deployment
	report      *bundle.Report
}

type deployment struct {
	key     state.AppKey
	version string
	spec    deploymentSpec
	pods    []pod
}

type pod struct {
	hash          string
	placed, ready bool
}

var builtIn = policy.Stored(context.Background(), schemas.Policy{})

// newWorld has a node in the site harbour with each number of cores.
func newWorld(t failer, nodes ...int64) *world {
	w := &world{t: t, s: state.New(), now: time.Unix(2e9, 0).UTC(), policy: builtIn, divider: New(), placer: place.New(), clusters: map[string]*model{}}
	for i, cores := range nodes {
		data := schemas.EventData{Site: "harbour", Node: fmt.Sprint("n", i)}
		described := data
		described.Resource = &schemas.Resource{Runtime: "sim", Capacity: schemas.Resources{CPUMillis: 1000 * cores, MemoryBytes: 64 << 30}, Lines: []schemas.Line{
			{ISP: "default", Address: "192.0.2.1", BandwidthBits: 1e9, Ports: []schemas.PortRange{{First: 20000, Last: 21000}}},
		}}
		w.fold(state.Reconciler, state.Event{Type: schemas.EventNodeJoined, EventData: data, NodeKey: data.Node},
			state.Event{Type: schemas.EventNodeDescribed, EventData: described}, state.Event{Type: schemas.EventNodeReady, EventData: data})
	}
	return w
}

// fold passes events through their stored form.
func (w *world) fold(writer state.Writer, events ...state.Event) {
	var stored []state.Event
	encoded, _ := json.Marshal(events)
	if err := json.Unmarshal(encoded, &stored); err != nil {
		w.t.Fatalf("%v", err)
	}
	if len(events) > 0 {
		w.log = append(w.log, events...)
		w.todo.Note(w.s, w.s.Assume(writer, w.now, stored...))
	}
}

func read(text string) (manifests []schemas.Manifest, err error) {
	for document := range strings.SplitSeq(text, "\n---\n") {
		var m schemas.Manifest
		if err := yaml.Unmarshal([]byte(document), &m); err != nil {
			return nil, err
		}
		if m, err = kinds.Admit(m); err != nil {
			return nil, err
		}
		manifests = append(manifests, m)
	}
	return manifests, nil
}

func (w *world) put(text string) {
	w.t.Helper()
	manifests, err := read(text)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	events, _, err := w.s.PutAll(state.Batch{Manifests: manifests})
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	w.fold(state.Intents, events...)
}

func appText(name, spec string) string {
	if !strings.Contains(spec, "image:") {
		spec = "image: x, " + spec
	}
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: App, metadata: {name: %s, labels: {app: %[1]q}}, spec: {%s}}", name, spec)
}

func (w *world) apply(spec string) { w.t.Helper(); w.put(appText("web", spec)) }

func (w *world) declare(name, labels, spec string) {
	w.t.Helper()
	w.put(fmt.Sprintf("{apiVersion: skerry/v1, kind: Cluster, metadata: {name: %s, labels: {%s}}, spec: {%s}}", name, labels, spec))
}

func (w *world) attach(name string, cores int64) *model {
	w.declare(name, "", "")
	w.become(name, schemas.EventClusterReady)
	w.clusters[name] = &model{cores: cores, schedulable: -1, deployments: map[string]*deployment{}}
	return w.clusters[name]
}

func (w *world) become(name string, kind schemas.EventType) {
	w.fold(state.Clusters, state.Event{Type: kind, EventData: schemas.EventData{Cluster: name}})
}

func (w *world) steer(kind schemas.EventType) {
	w.fold(state.Intents, state.Event{Type: kind, EventData: schemas.EventData{Actor: "admin", Tenant: web.Tenant, App: web.Name}})
}

func (w *world) rule(rego string) {
	var err error
	if w.policy, err = policy.Compile(context.Background(), []schemas.PolicyFile{{Name: "own.rego", Source: "package skerry.placement\n" + rego}}); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.todo.All = true
}

var web = state.AppKey{Tenant: schemas.DefaultTenant, Name: "web"}

func (w *world) view() schemas.App { return workload.Describe(w.s, w.s.Apps[web], w.now) }

func (w *world) input() Input {
	in := Input{State: w.s, Policy: w.policy, Now: w.now, Reports: map[string]*bundle.Report{}}
	for name, m := range w.clusters {
		if m.report != nil {
			in.Reports[name] = m.report
		}
	}
	return in
}

// step lets a second pass.
func (w *world) step() {
	w.now = w.now.Add(time.Second)
	w.fold(state.Clusters, w.divider.Decide(context.Background(), w.input())...)
	bundles := w.divider.Bundles(w.s)
	for name, m := range w.clusters {
		if c := w.s.Clusters[name]; c != nil && c.State == schemas.ClusterReady {
			m.keep(bundles[name])
		}
	}
	var events []state.Event
	for _, task := range state.SortedTasks(w.s.Tasks) {
		event := task.Event(schemas.EventTaskReady, state.Reconciler)
		if event.Status = (&schemas.TaskStatus{State: schemas.TaskRunning, Ready: true}); task.Stopping() {
			event.Type, event.Status = schemas.EventTaskEnded, &schemas.TaskStatus{State: schemas.TaskStopped}
		}
		if task.Stopping() || !task.Status.Ready {
			events = append(events, event)
		}
	}
	w.fold(state.Reconciler, events...)
	w.fold(state.Placement, w.placer.Decide(context.Background(), place.Input{State: w.s, Policy: w.policy, Now: w.now}, w.todo.Take(w.s))...)
}

func (w *world) wait(d time.Duration) {
	for range int(d / time.Second) {
		w.step()
	}
}

// shares has each as PLACE=REPLICAS+LEAVING, and then any that are unplaced.
func (w *world) shares() string {
	d := w.s.Apps[web].Division
	if d == nil {
		return "undivided"
	}
	var parts []string
	for _, s := range d.Shares {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%d+%d", strings.TrimPrefix(s.Place(), "the "), s.Replicas, s.Leaving), "+0"))
	}
	if d.Unplaced > 0 {
		parts = append(parts, fmt.Sprint("?", d.Unplaced))
	}
	return strings.Join(parts, " ")
}

// after checks the shares once some time has passed.
func (w *world) after(d time.Duration, want string) {
	w.t.Helper()
	if w.wait(d); w.shares() != want {
		w.t.Fatalf("after %s the shares are %q, want %q\n%+v", d, w.shares(), want, w.view().Division)
	}
}

// serving counts what really does, whatever the centre believes, but not an update's one too many.
func (w *world) serving(key state.AppKey) int {
	slots := map[int]bool{}
	for _, task := range w.s.Tasks {
		if task.App == key && task.Serving() {
			slots[task.Placement.Slot] = true
		}
	}
	count := len(slots)
	for _, m := range w.clusters {
		if d := m.deployments[owner(key)]; d != nil {
			count += min(d.count(func(p pod) bool { return p.ready }), d.spec.Replicas)
		}
	}
	return count
}

func (d *deployment) count(is func(pod) bool) (n int) {
	for _, p := range d.pods {
		if is(p) {
			n++
		}
	}
	return n
}

func (d *deployment) current(p pod) bool {
	return p.hash == d.spec.Template.Metadata.Annotations["skerry/template"]
}

func (d *deployment) remove(is func(pod) bool) bool {
	i := slices.IndexFunc(d.pods, is)
	if i >= 0 {
		d.pods = slices.Delete(d.pods, i, i+1)
	}
	return i >= 0
}

func (d *deployment) control() {
	old := func(p pod) bool { return !d.current(p) }
	for d.count(d.current) > d.spec.Replicas {
		_ = d.remove(func(p pod) bool { return d.current(p) && !p.placed }) || d.remove(func(p pod) bool { return d.current(p) && !p.ready }) || d.remove(d.current)
	}
	for d.remove(func(p pod) bool { return old(p) && !p.ready }) {
	}
	for d.count(func(p pod) bool { return p.ready }) > d.spec.Replicas && d.remove(old) {
	}
	for surge := min(d.count(old), 1); !d.spec.Paused && len(d.pods) < d.spec.Replicas+surge && d.count(d.current) < d.spec.Replicas; {
		d.pods = append(d.pods, pod{hash: d.spec.Template.Metadata.Annotations["skerry/template"]})
	}
}

func (m *model) keep(bundles []bundle.Bundle) {
	kept := map[string]*deployment{}
	for _, b := range bundles {
		d := m.deployments[b.Owner]
		if d == nil {
			d = &deployment{}
		}
		if kept[b.Owner] = d; d.version == b.Version {
			continue
		}
		for _, encoded := range b.Objects {
			var o struct {
				Kind string
				Spec deploymentSpec
			}
			if _ = json.Unmarshal(encoded, &o); o.Kind == "Deployment" {
				labels := o.Spec.Template.Metadata.Labels
				d.key, d.version, d.spec = state.AppKey{Tenant: labels[bundle.LabelTenant], Name: labels[bundle.LabelApp]}, b.Version, o.Spec
			}
		}
	}
	m.deployments = kept
	load := &schemas.ClusterLoad{Nodes: 100, Capacity: schemas.Resources{CPUMillis: 1000 * m.cores, MemoryBytes: 64 << 30}, CPUPercent: m.busy, Measured: true}
	m.report = &bundle.Report{Load: load, Bundles: map[string]bundle.Status{}}
	for _, d := range kept {
		d.control()
		load.Pods += d.count(func(p pod) bool { return p.placed })
	}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		d, trouble := kept[name], ""
		main := d.spec.Template.Spec.Containers[0]
		for i := range d.pods {
			switch p := &d.pods[i]; {
			case p.ready:
			case !p.placed && m.schedulable >= 0 && load.Pods >= m.schedulable:
				trouble = "0/100 nodes are available"
			case !p.placed:
				p.placed, load.Pods = true, load.Pods+1
			case m.broken || main.Image == "bad":
				trouble = "CrashLoopBackOff"
			default:
				p.ready = true
			}
		}
		if main.Resources.Requests["cpu"] == "1" {
			load.Requested.CPUMillis += 1000 * int64(d.count(func(p pod) bool { return p.placed }))
		}
		m.report.Bundles[name] = bundle.Status{Version: d.version, Deployments: []bundle.Deployment{{
			Namespace: bundle.Namespace(d.key.Tenant), Name: d.key.Name, Observed: true, Replicas: len(d.pods), Updated: d.count(d.current), Trouble: trouble,
			Ready: d.count(func(p pod) bool { return p.ready }), Unschedulable: d.count(func(p pod) bool { return !p.placed }),
		}}}
	}
	if m.unmeasured {
		load.Measured, load.CPUPercent = false, int(100*load.Requested.CPUMillis/load.Capacity.CPUMillis)
	}
}
