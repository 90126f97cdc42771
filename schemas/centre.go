package schemas

import "time"

// PathServers is where a further server POSTs a ServerJoin.
const PathServers = "/server/v1/join"

// Server is one of a centre's API servers.
type Server struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Route is where its embedded NATS meets the others. It is empty with an external NATS.
	Route string `json:"route,omitempty"`
}

// ServerJoin adds a server to a centre. It is safe to repeat.
type ServerJoin struct {
	Secret string `json:"secret"`
	Server Server `json:"server"`
}

// ServerJoined gives a server the centre's keys, and the servers so far.
type ServerJoined struct {
	Authority []byte   `json:"authority"`
	Servers   []Server `json:"servers"`
}

// Status is how a fleet and its centre are doing.
type Status struct {
	Fleet   string            `json:"fleet"`
	Version string            `json:"version"`
	Nodes   map[NodeState]int `json:"nodes"`
	Tasks   map[TaskState]int `json:"tasks"`
	Apps    int               `json:"apps"`
	Pending int               `json:"pending"`
	// Gateways counts them, with xDS clients, by their State.
	Gateways map[string]int `json:"gateways,omitempty"`
	// HeldSince is set while migration is held because over half of the fleet is silent.
	HeldSince time.Time      `json:"heldSince,omitzero"`
	Servers   []ServerStatus `json:"servers"`
	Log       LogStatus      `json:"log"`
	// Warnings each say what needs an operator, and what to do.
	Warnings []string `json:"warnings"`
}

// ServerStatus is a server, and whether it is in touch.
type ServerStatus struct {
	Server
	Up bool `json:"up"`
	// CatchingUp is set while the centre may not be able to do without another server.
	CatchingUp bool `json:"catchingUp,omitempty"`
}

// LogStatus is the extent of the log. Records before First are archived.
type LogStatus struct {
	// Name changes with each restore.
	Name     string `json:"name"`
	First    uint64 `json:"first"`
	Last     uint64 `json:"last"`
	Bytes    uint64 `json:"bytes"`
	Replicas int    `json:"replicas"`
	// Snapshots has the record at which each was taken, oldest first.
	Snapshots []uint64 `json:"snapshots"`
}

// Archived says which records have left the log, and for which file on which server.
type Archived struct {
	First  uint64 `json:"first"`
	Last   uint64 `json:"last"`
	Server string `json:"server"`
	File   string `json:"file"`
}

// Restored says what a centre is about to put in place of its log.
type Restored struct {
	Fleet string    `json:"fleet"`
	Taken time.Time `json:"taken"`
	Last  uint64    `json:"last"`
}

// Resumed counts the nodes that were known to hold a command from beyond the log.
type Resumed struct {
	Nodes int `json:"nodes"`
}
