package ingest

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// batchRows is about how many rows go into one statement, and one transaction.
const batchRows = 1000

var (
	eventTable  = newTable[eventRow]("events", "record", "index")
	appTable    = newTable[appRow]("apps", "tenant", "app")
	nodeTable   = newTable[nodeRow]("nodes", "site", "node")
	taskTable   = newTable[taskRow]("tasks", "id")
	offerTable  = newTable[offerRow]("offers", "site", "node")
	updateTable = newTable[updateRow]("updates", "site", "node", "stamp_join", "stamp_boot", "stamp_seq", "index")
	listTable   = newTable[listRow]("lists", "site", "node", "kind")
)

type eventRow struct {
	Record  uint64             `json:"record"`
	Index   int                `json:"index"`
	Time    time.Time          `json:"time"`
	Type    schemas.EventType  `json:"type"`
	Actor   string             `json:"actor"`
	Tenant  string             `json:"tenant,omitempty"`
	App     string             `json:"app,omitempty"`
	Site    string             `json:"site,omitempty"`
	Node    string             `json:"node,omitempty"`
	Task    string             `json:"task,omitempty"`
	Reason  string             `json:"reason,omitempty"`
	Message string             `json:"message,omitempty"`
	Data    *schemas.EventData `json:"data"`
}

func newEventRow(a state.Applied) eventRow {
	e := a.Event
	return eventRow{
		Record: a.Position.Record, Index: a.Position.Index, Time: a.Time, Type: e.Type, Actor: e.Actor, Tenant: e.Tenant, App: e.App,
		Site: e.Site, Node: e.Node, Task: e.Task, Reason: e.Reason, Message: e.Message, Data: &e.EventData,
	}
}

type appRow struct {
	Tenant    string           `json:"tenant"`
	App       string           `json:"app"`
	Image     string           `json:"image"`
	Revision  int              `json:"revision"`
	Desired   int              `json:"desired"`
	Ready     int              `json:"ready"`
	Pending   int              `json:"pending"`
	CreatedAt time.Time        `json:"created_at"`
	Manifest  schemas.Manifest `json:"manifest"`
}

func newAppRow(app *state.App, object *state.Object) appRow {
	v := workload.Progress(app, object)
	v.Manifest.Spec, _ = json.Marshal(withoutEnv(*app.Spec)) // it was decoded from JSON
	return appRow{
		Tenant: v.Tenant, App: v.Name, Image: v.Image, Revision: v.Revision,
		Desired: v.Desired, Ready: v.Ready, Pending: v.Pending, CreatedAt: v.Created, Manifest: v.Manifest,
	}
}

// withoutEnv leaves out the variables, as they often hold passwords and analysts read this.
func withoutEnv(spec schemas.AppSpec) schemas.AppSpec {
	spec.Env, spec.Sidecars, spec.InitContainers, spec.Overrides = nil, slices.Clone(spec.Sidecars), slices.Clone(spec.InitContainers), slices.Clone(spec.Overrides)
	for _, containers := range [][]schemas.ContainerSpec{spec.Sidecars, spec.InitContainers} {
		for i := range containers {
			containers[i].Env = nil
		}
	}
	for i := range spec.Overrides {
		spec.Overrides[i].Env = nil
	}
	return spec
}

type nodeRow struct {
	Site        string            `json:"site"`
	Node        string            `json:"node"`
	State       schemas.NodeState `json:"state"`
	Since       time.Time         `json:"since"`
	Runtime     string            `json:"runtime,omitempty"`
	Labels      map[string]string `json:"labels"`
	CPUMillis   int64             `json:"cpu_millis,omitempty"`
	MemoryBytes int64             `json:"memory_bytes,omitempty"`
	DiskBytes   int64             `json:"disk_bytes,omitempty"`
	Lines       []schemas.Line    `json:"lines,omitempty"`
}

func newNodeRow(node *state.Node) nodeRow {
	row := nodeRow{Site: node.ID.Site, Node: node.ID.Host, State: node.State, Since: node.Since, Labels: node.Labels}
	if r := node.Resource; r != nil {
		row.Runtime, row.Lines = r.Runtime, r.Lines
		row.CPUMillis, row.MemoryBytes, row.DiskBytes = r.Capacity.CPUMillis, r.Capacity.MemoryBytes, r.Capacity.DiskBytes
	}
	return row
}

type taskRow struct {
	ID          string            `json:"id"`
	Tenant      string            `json:"tenant"`
	App         string            `json:"app"`
	Revision    int               `json:"revision"`
	Slot        int               `json:"slot"`
	Site        string            `json:"site"`
	Node        string            `json:"node"`
	State       schemas.TaskState `json:"state"`
	Ready       bool              `json:"ready"`
	Cause       string            `json:"cause"`
	Image       string            `json:"image"`
	CPUMillis   int64             `json:"cpu_millis"`
	MemoryBytes int64             `json:"memory_bytes"`
	RuntimeID   string            `json:"runtime_id,omitempty"`
	Endpoints   map[string]string `json:"endpoints"`
	Restarts    int               `json:"restarts"`
	ExitCode    *int              `json:"exit_code"`
	Reason      string            `json:"reason,omitempty"`
	CreatedAt   time.Time         `json:"created_at"`
	EndedAt     time.Time         `json:"ended_at,omitzero"`
	ISP         string            `json:"isp,omitempty"`
}

func newTaskRow(task *state.Task) taskRow {
	v, template := task.View(), &task.Revision.Template
	isp := state.LinesOf(template)[0]
	if line := task.Node.Line(isp); line >= 0 {
		isp = task.Node.Resource.Lines[line].ISP
	}
	return taskRow{
		ID: v.ID, Tenant: v.Tenant, App: v.App, Revision: v.Revision, Slot: v.Slot, Site: v.Site, Node: v.Node, State: v.State, Ready: v.Ready,
		Cause: task.Cause, Image: template.Image, CPUMillis: template.Resources.CPUMillis, MemoryBytes: template.Resources.MemoryBytes,
		RuntimeID: v.RuntimeID, Endpoints: v.Endpoints, Restarts: v.Restarts, ExitCode: v.ExitCode, Reason: v.Reason,
		CreatedAt: v.Created, EndedAt: v.Ended, ISP: isp,
	}
}

type offerRow struct {
	Site          string    `json:"site"`
	Node          string    `json:"node"`
	ReceivedAt    time.Time `json:"received_at"`
	CPUPercent    int       `json:"cpu_percent"`
	MemoryPercent int       `json:"memory_percent"`
	DiskPercent   int       `json:"disk_percent"`
	LoadPercent   int       `json:"load_percent"`
	InBits        int64     `json:"in_bits"`
	OutBits       int64     `json:"out_bits"`
}

type updateRow struct {
	Site       string            `json:"site"`
	Node       string            `json:"node"`
	StampJoin  uint64            `json:"stamp_join"`
	StampBoot  uint32            `json:"stamp_boot"`
	StampSeq   uint32            `json:"stamp_seq"`
	Index      int               `json:"index"`
	Task       string            `json:"task"`
	Time       time.Time         `json:"time"`
	ReceivedAt time.Time         `json:"received_at"`
	State      schemas.TaskState `json:"state"`
	Ready      bool              `json:"ready"`
	Restarts   int               `json:"restarts"`
	ExitCode   *int              `json:"exit_code"`
	Reason     string            `json:"reason,omitempty"`
	Message    string            `json:"message,omitempty"`
}

type listRow struct {
	Site       string             `json:"site"`
	Node       string             `json:"node"`
	Kind       schemas.ReportKind `json:"kind"`
	ReceivedAt time.Time          `json:"received_at"`
	Items      json.RawMessage    `json:"items"`
}
