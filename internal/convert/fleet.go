package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const defaultSite = "default"

// Fleet builds a state from a cluster's objects. Its nodes come first.
type Fleet struct {
	state *state.State
	now   time.Time
	nodes map[string]*state.Node
}

// NewFleet returns one with no nodes.
func NewFleet(now time.Time) *Fleet {
	f := &Fleet{state: state.New(), now: now, nodes: map[string]*state.Node{}}
	f.state.TenantLabels = map[string]map[string]string{}
	return f
}

func (f *Fleet) assume(events ...state.Event) {
	const longAgo = 24 * time.Hour
	f.state.Assume(state.Intents, f.now.Add(-longAgo), events...)
}

func mistake(path kinds.Path, problem, remedy string) kinds.FieldErrors {
	return kinds.FieldErrors{{Path: path, Problem: problem, Remedy: remedy}}
}

// AddNamespace keeps its labels, for namespace selectors.
func (f *Fleet) AddNamespace(namespace *corev1.Namespace) kinds.FieldErrors {
	f.state.TenantLabels[namespace.Name] = namespace.Labels
	return nil
}

// AddNode gives the node just the labels that it has, and its site.
func (f *Fleet) AddNode(from *corev1.Node) kinds.FieldErrors {
	room := from.Status.Allocatable
	if len(room) == 0 {
		room = from.Status.Capacity
	}
	switch {
	case from.Name == "":
		return mistake("metadata.name", "is required", "give the Node a name")
	case f.nodes[from.Name] != nil:
		return mistake("metadata.name", fmt.Sprintf("%.80q names two nodes", from.Name), "remove one")
	case len(room) == 0:
		return mistake("status.allocatable", "is missing", "give the Node its cpu and memory")
	}
	described := &schemas.Resource{
		Runtime: schemas.RuntimeKubernetes, Extended: map[string]int64{}, Network: &schemas.NodeNetwork{Mode: schemas.NetworkTrial},
		Capacity: schemas.Resources{CPUMillis: bounded(*room.Cpu(), resource.Milli), MemoryBytes: bounded(*room.Memory(), 0), DiskBytes: bounded(*room.StorageEphemeral(), 0)},
		Lines:    []schemas.Line{{ISP: "default", BandwidthBits: 1e9, Ports: []schemas.PortRange{{First: 20000, Last: 32767}}}},
	}
	for name, amount := range room {
		if schemas.IsExtended(string(name)) {
			described.Extended[string(name)] = bounded(amount, 0)
		}
	}
	var taints []schemas.Taint
	encoded, _ := json.Marshal(from.Spec.Taints) // they have the same JSON in both
	_ = json.Unmarshal(encoded, &taints)
	for i, taint := range taints {
		if taint.Effect.Check() != nil {
			return mistake(kinds.Path("spec.taints").Index(i).Field("effect"), fmt.Sprintf("%.80q is not an effect", taint.Effect), "use NoSchedule, PreferNoSchedule or NoExecute")
		}
	}

	about := schemas.EventData{Site: cmp.Or(from.Labels[schemas.LabelSite], defaultSite), Node: from.Name, Resource: described, Taints: taints}
	events := []state.Event{
		{Type: schemas.EventNodeJoined, EventData: about, NodeKey: from.Name},
		{Type: schemas.EventNodeDescribed, EventData: about},
		{Type: schemas.EventNodeTainted, EventData: about},
	}
	if !slices.ContainsFunc(from.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	}) {
		events = append(events, state.Event{Type: schemas.EventNodeReady, EventData: about})
	}
	f.assume(events...)

	node := f.state.Nodes[about.NodeID()]
	node.Labels = map[string]string{}
	if from.Spec.Unschedulable {
		node.Availability = schemas.Cordoned
	}
	maps.Copy(node.Labels, from.Labels)
	node.Labels[schemas.LabelSite] = node.ID.Site
	if pods, limited := room[corev1.ResourcePods]; limited {
		node.MaxTasks = new(int(bounded(pods, 0)))
	}
	f.nodes[from.Name] = node
	return nil
}

// AddPod adds a pod that holds its share of a node, and passes over any other.
func (f *Fleet) AddPod(pod *corev1.Pod) kinds.FieldErrors {
	node := f.nodes[pod.Spec.NodeName]
	if node == nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	m, errs := Pod(pod, "")
	if errs != nil {
		return errs
	}
	applied, change, err := f.state.Put(m)
	if err != nil || change.Outcome != schemas.OutcomeCreated {
		return mistake("metadata.name", fmt.Sprintf("%.80q names two pods of one namespace", pod.Name), "remove one")
	}
	f.assume(applied)

	app := f.state.Apps[applied.AppKey()]
	about := schemas.EventData{Tenant: app.Key.Tenant, App: app.Key.Name, Site: node.ID.Site, Node: node.ID.Host, Task: app.Key.String()}
	placed, ready := about, about
	placed.Placement = &schemas.Placement{}
	for _, port := range app.Revision.Template.Ports {
		placed.Placement.HostPorts = append(placed.Placement.HostPorts, port.HostPort)
	}
	ready.Status = &schemas.TaskStatus{State: schemas.TaskRunning, Ready: true, RuntimeID: about.Task}
	f.assume(state.Event{Type: schemas.EventTaskPlaced, EventData: placed, Generation: app.Generation}, state.Event{Type: schemas.EventTaskReady, EventData: ready})
	if pod.DeletionTimestamp != nil {
		about.Reason = schemas.CauseDeleted
		f.assume(state.Event{Type: schemas.EventTaskStopping, EventData: about, Generation: app.Generation}, state.Deletion(app.Key.Object()))
	}
	return nil
}

// Finish takes each node's load to be what its pods have asked for, as a file holds no other.
func (f *Fleet) Finish() plan.Fleet {
	fleet := plan.Fleet{State: f.state, Now: f.now, Offers: map[schemas.NodeID]place.Heard{}}
	for id, node := range f.state.Nodes {
		share := func(used, whole int64) int { return int(min(used, whole) * 100 / max(whole, 1)) }
		used, whole := node.Usage.Resources, node.Resource.Capacity
		cpu := share(used.CPUMillis, whole.CPUMillis)
		fleet.Offers[id] = place.Heard{At: f.now, Offer: schemas.Offer{CPUPercent: cpu, LoadPercent: cpu, MemoryPercent: share(used.MemoryBytes, whole.MemoryBytes)}}
	}
	return fleet
}
