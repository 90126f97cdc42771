package schemas

// NodeState is what the centre concludes from a node's offers.
type NodeState string

// The states of a node.
const (
	NodeReady  NodeState = "ready"
	NodeSilent NodeState = "silent" // gets no new tasks
	NodeLost   NodeState = "lost"   // has its tasks replaced
)

// TaskState is where a task is in its life.
type TaskState string

// The states of a task. Agents report all but assigned and lost.
const (
	TaskAssigned   TaskState = "assigned" // placed; its node has not yet answered
	TaskPulling    TaskState = "pulling"
	TaskStarting   TaskState = "starting"
	TaskRunning    TaskState = "running"
	TaskRestarting TaskState = "restarting" // exited, and about to start again
	TaskCrashing   TaskState = "crashing"   // keeps exiting; restarted with back-off
	TaskBlocked    TaskState = "blocked"    // cannot be pulled or started; tried again with back-off
	TaskMissing    TaskState = "missing"    // its container vanished, and is being made again
	TaskSuspended  TaskState = "suspended"  // its lease ran out; it starts again if that is renewed
	TaskStopping   TaskState = "stopping"
	TaskStopped    TaskState = "stopped"   // ended as asked
	TaskFailed     TaskState = "failed"    // ended because it cannot run as placed or, of a job, by an exit other than 0
	TaskCompleted  TaskState = "completed" // of a job, and exited with 0
	TaskLost       TaskState = "lost"      // on a lost node; it ends so once replaced
)

// Reasons that agents give for a status.
const (
	ReasonExited      = "exited"
	ReasonOutOfMemory = "out-of-memory"
	ReasonPullFailed  = "pull-failed"
	ReasonStartFailed = "start-failed"
	ReasonPortTaken   = "port-taken"
	ReasonVanished    = "vanished"
	ReasonLeaseOver   = "lease-over"
	ReasonInitFailed  = "init-failed" // an init container exited other than with 0
	ReasonUnhealthy   = "unhealthy"   // it was stopped for failing its liveness or start-up probe
	ReasonUnready     = "unready"     // it runs, but fails its readiness probe or lacks a sidecar
)

// TaskStatus is what a node says of one task.
type TaskStatus struct {
	State TaskState `json:"state"`
	// Ready is set once a running task has stayed up for a moment, while its probes pass.
	Ready bool `json:"ready,omitempty"`
	// RuntimeID is a container's ID or a process's.
	RuntimeID string `json:"runtimeId,omitempty"`
	Restarts  int    `json:"restarts,omitempty"`
	// ExitCode, Reason and Message describe the latest exit or failure.
	ExitCode *int   `json:"exitCode,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
}
