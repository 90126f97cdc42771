package schemas

import (
	"encoding/json"
	"time"
)

// App is an app and how far its tasks are.
type App struct {
	Tenant   string `json:"tenant"`
	Name     string `json:"name"`
	Image    string `json:"image"`
	Revision int    `json:"revision"`
	// Desired tasks should run. Of all that exist, Ready are ready, Updated are
	// ready on this revision, and Retiring are of another or are being stopped.
	Desired  int `json:"desired"`
	Ready    int `json:"ready"`
	Updated  int `json:"updated"`
	Retiring int `json:"retiring"`
	Pending  int `json:"pending"`
	// Reasons say why replicas are pending.
	Reasons []string `json:"reasons,omitempty"`
	// Converged is set when just the desired tasks exist, all ready on this revision,
	// unless none is desired because no node is allowed.
	Converged bool         `json:"converged"`
	Created   time.Time    `json:"created"`
	Manifest  Manifest     `json:"manifest"`
	Rollout   RolloutState `json:"rollout"`
	// Failure is as in a Rollout.
	Failure *Failure `json:"failure,omitempty"`
	// Run is set for a job, which is Converged once that has succeeded or while it waits for its schedule.
	Run *Run `json:"run,omitempty"`
	// Moving is set while a drain or a rebalance has work left that it can do.
	Moving bool `json:"moving,omitempty"`
	// Division is set for an app on clusters, whose Pods then count as its tasks do.
	Division *Division `json:"division,omitempty"`
}

// Task is one replica of an app on one node.
type Task struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	App       string    `json:"app"`
	Revision  int       `json:"revision"`
	Slot      int       `json:"slot"`
	Site      string    `json:"site"`
	Node      string    `json:"node"`
	State     TaskState `json:"state"`
	Ready     bool      `json:"ready"`
	RuntimeID string    `json:"runtimeId"`
	// Address is the task's own or, if it has none, its node's.
	Address string `json:"address"`
	// Endpoints has the address and (first) host port of each named port.
	Endpoints map[string]string `json:"endpoints"`
	Restarts  int               `json:"restarts"`
	ExitCode  *int              `json:"exitCode,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Message   string            `json:"message,omitempty"`
	Created   time.Time         `json:"created"`
	Ended     time.Time         `json:"ended,omitzero"`
}

// Node is one machine.
type Node struct {
	Site         string            `json:"site"`
	Name         string            `json:"name"`
	State        NodeState         `json:"state"`
	Since        time.Time         `json:"since"`
	Labels       map[string]string `json:"labels"`
	Taints       []Taint           `json:"taints,omitempty"`
	Tasks        int               `json:"tasks"`
	Availability Availability      `json:"availability,omitempty"`
	// Flapping is set if it has been lost more than once of late, and Expired if it must join again.
	Flapping bool `json:"flapping,omitempty"`
	Expired  bool `json:"expired,omitempty"`
	// Reserved is the sum of its tasks' resources.
	Reserved         Resources        `json:"reserved"`
	ReservedExtended map[string]int64 `json:"reservedExtended,omitempty"`
	// Resource is absent until the node has described itself, and Load unless it is ready.
	Resource *Resource `json:"resource,omitempty"`
	Load     *Load     `json:"load,omitempty"`
}

// Load is a node's latest offer, as the API shows it.
type Load struct {
	CPUPercent    int `json:"cpuPercent"`
	MemoryPercent int `json:"memoryPercent"`
	DiskPercent   int `json:"diskPercent"`
	LoadPercent   int `json:"loadPercent"`
	// Traffic is by ISP.
	Traffic map[string]Traffic `json:"traffic"`
}

// Outcome is what an apply did to one object.
type Outcome string

// The outcomes of an apply.
const (
	OutcomeCreated    Outcome = "created"
	OutcomeConfigured Outcome = "configured"
	OutcomeUnchanged  Outcome = "unchanged"
	OutcomeDeleted    Outcome = "deleted"
)

// Change is the answer about one object that was applied, scaled or deleted.
type Change struct {
	Kind     string  `json:"kind"`
	Tenant   string  `json:"tenant"`
	Name     string  `json:"name"`
	Outcome  Outcome `json:"outcome"`
	Revision int     `json:"revision,omitempty"`
	// Because names the ConfigMap or Secret whose change has changed an app.
	Because string `json:"because,omitempty"`
}

// Scale sets an app's number of replicas.
type Scale struct {
	Replicas int `json:"replicas"`
}

// ImageRequest names an image for the nodes of one site or, without Site, of all.
type ImageRequest struct {
	Image string `json:"image"`
	Site  string `json:"site,omitempty"`
}

// NodeImage is one image on one node.
type NodeImage struct {
	Site string `json:"site"`
	Node string `json:"node"`
	ImageStatus
}

// Query is one SQL statement.
type Query struct {
	SQL string `json:"sql"`
}

// Rows is the result of a Query: each value as JSON, in the order of Columns.
type Rows struct {
	Columns []string            `json:"columns"`
	Rows    [][]json.RawMessage `json:"rows"`
}

// Rebuilt says how much a rebuild of the projection read.
type Rebuilt struct {
	Events  int `json:"events"`
	Reports int `json:"reports"`
}

// Problem is the body of every error from the API (RFC 9457).
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }
