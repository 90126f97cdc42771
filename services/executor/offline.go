package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// What follows goes by a data folder and its runtime, and so needs neither the centre nor the agent.

var errNotJoined = errors.New("is not the data folder of a node that has joined; give the same --data-dir as to the agent")

func openRuntime(dataDir string, opener Opener) (runtimes.Runtime, membership, error) {
	self, _, err := atomicfile.Load[membership](filepath.Join(dataDir, membershipFile), membershipVersion)
	if err == nil && self.Fleet == "" {
		err = fmt.Errorf("%s %w", dataDir, errNotJoined)
	}
	if err != nil {
		return nil, self, err
	}
	runtime, err := opener(self.Runtime, dataDir)(self.owner())
	return runtime, self, err
}

const (
	linkFile    = "link.json"
	linkVersion = 1
)

// LinkStatus is how an agent's connection to the centre stands.
type LinkStatus struct {
	Connected bool      `json:"connected"`
	Centre    string    `json:"centre,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Error     string    `json:"error,omitempty"`
}

// Status is how a node stands.
type Status struct {
	Node         schemas.NodeID `json:"node"`
	Fleet        string         `json:"fleet"`
	AgentRunning bool           `json:"agentRunning"`
	Link         LinkStatus     `json:"link"`
	Network      NetworkStatus  `json:"network"`
	Reconnects   int            `json:"reconnects"`
	Runtime      string         `json:"runtime"`
	// RuntimeError is set if the tasks' states are unknown.
	RuntimeError string       `json:"runtimeError,omitempty"`
	Revision     uint64       `json:"revision"`
	Tasks        []TaskStatus `json:"tasks"`
}

// TaskStatus is a task of the node's command, or a container that is none.
type TaskStatus struct {
	ID               string               `json:"id"`
	Tenant           string               `json:"tenant,omitempty"`
	App              string               `json:"app,omitempty"`
	State            string               `json:"state"`
	RuntimeID        string               `json:"runtimeId,omitempty"`
	Restarts         int                  `json:"restarts"`
	WhenDisconnected schemas.Disconnected `json:"whenDisconnected,omitempty"`
	// LeaseSeconds is what is left of its lease, if it needs one.
	LeaseSeconds *int `json:"leaseSeconds,omitempty"`
	// speaker is the container whose output is shown.
	speaker string
}

// Inspect reads a node's status.
func Inspect(ctx context.Context, dataDir string, opener Opener) (Status, error) {
	runtime, self, err := openRuntime(dataDir, opener)
	if err != nil {
		return Status{}, err
	}
	defer func() { _ = runtime.Close() }()
	status := Status{Node: self.Node, Fleet: self.Fleet, Runtime: self.Runtime, Reconnects: self.Reconnects, AgentRunning: atomicfile.InUse(dataDir), Tasks: []TaskStatus{}}
	if status.AgentRunning {
		status.Link, _, _ = atomicfile.Load[LinkStatus](filepath.Join(dataDir, linkFile), linkVersion) // it is only for show
	}
	mode, _, _ := atomicfile.Load[storedMode](filepath.Join(dataDir, modeFile), modeVersion) // it is only for show
	status.Network = mode.NetworkStatus
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	containers, err := runtime.List(ctx)
	absent := "absent"
	if err != nil {
		status.RuntimeError, absent = err.Error(), "unknown"
	}
	memory, _, err := atomicfile.Load[converge.Memory](filepath.Join(dataDir, memoryFile), memoryVersion)
	leases, _ := readLeases(dataDir) // then none counts
	if command := memory.Command; command != nil {
		status.Revision = command.Revision
		for _, assigned := range command.Tasks {
			t := command.Templates[assigned.Template]
			task := TaskStatus{ID: assigned.Task, Tenant: t.Tenant, App: t.App, State: absent, Restarts: memory.Tasks[assigned.Task].Restarts, WhenDisconnected: t.WhenDisconnected}
			if t.Leased() {
				task.LeaseSeconds = new(int(max(leases[task.ID].End-uptime(), 0).Seconds()))
			}
			status.Tasks = append(status.Tasks, task)
		}
	}
	for _, c := range containers {
		at := slices.IndexFunc(status.Tasks, func(t TaskStatus) bool { return t.ID == c.Task && !c.Foreign })
		if at < 0 {
			at, status.Tasks = len(status.Tasks), append(status.Tasks, TaskStatus{ID: c.Task})
		}
		status.Tasks[at].State, status.Tasks[at].RuntimeID, status.Tasks[at].speaker = string(c.Phase), c.ID, see(c).Speaker()
	}
	return status, err
}

// Logs copies the output of a task, or of an app's one task on the node.
func Logs(ctx context.Context, dataDir string, opener Opener, request schemas.LogsRequest, w io.Writer) error {
	status, err := Inspect(ctx, dataDir, opener)
	if err != nil {
		return err
	}
	var ids []string
	tasks := slices.DeleteFunc(status.Tasks, func(t TaskStatus) bool {
		return !slices.Contains([]string{t.ID, t.App, t.Tenant + "/" + t.App}, request.Task)
	})
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	switch {
	case status.RuntimeError != "":
		return errors.New(status.RuntimeError)
	case len(tasks) == 0:
		return fmt.Errorf("this node has no task or app %.80q; see skerry-agent status", request.Task)
	case len(tasks) > 1:
		return fmt.Errorf("this node has %d tasks of %s; name one of: %s", len(tasks), request.Task, strings.Join(ids, ", "))
	case tasks[0].RuntimeID == "":
		return fmt.Errorf("the task %s has no container at present", ids[0])
	}
	runtime, _, err := openRuntime(dataDir, opener)
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close() }()
	return runtime.Logs(ctx, tasks[0].speaker, request.Tail, request.Follow, w)
}
