package schemas

import (
	"slices"
	"time"
)

// CommandVersion is the format of Command.
const CommandVersion = 1

// Command is everything that one node should run and hold. It is a level, not
// an edge: each replaces the last, and a node with no command knows nothing,
// which differs from being told to run nothing.
type Command struct {
	Version int    `json:"v"`
	Node    NodeID `json:"node"`
	// Log identifies the event log, and Revision is the last record in it that
	// changed this command. Revisions of different logs do not compare.
	Log      string  `json:"log"`
	Revision uint64  `json:"revision"`
	Timings  Timings `json:"timings"`
	// Supersedes names the logs whose commands the operator has had give way to this one's, after a restore.
	Supersedes []string `json:"supersedes,omitempty"`
	// Centres has the URLs of a centre of several servers.
	Centres []string `json:"centres,omitempty"`

	Tasks []Assignment `json:"tasks"`
	// Templates holds the template of every task, by hash.
	Templates map[string]Template `json:"templates"`
	// Zombies are the runtime IDs of containers to remove.
	Zombies []string `json:"zombies,omitempty"`
	// Images are to be pulled ahead of need.
	Images []ImagePull `json:"images,omitempty"`
}

// Held names the command that a node has in force, when it fetches. It is then sent
// an older one only if the log truly lacks its own, and never for a replica being behind.
type Held struct {
	Log      string `json:"log"`
	Revision uint64 `json:"revision"`
}

// AheadOf reports whether a command lacks something that the held one has.
func (h Held) AheadOf(command *Command) bool {
	return h.Log != "" && !slices.Contains(command.Supersedes, h.Log) && (h.Log != command.Log || h.Revision > command.Revision)
}

// Held names the command, which may be nil.
func (c *Command) Held() Held {
	if c == nil {
		return Held{}
	}
	return Held{Log: c.Log, Revision: c.Revision}
}

// Assignment is one task that a node should run.
type Assignment struct {
	Task     string `json:"task"`
	Template string `json:"template"`
	// HostPorts has the (first) host port for each of the template's Ports.
	HostPorts []int `json:"hostPorts,omitempty"`
}

// Template is what all tasks of one revision of an app share, with defaults
// filled in and quantities resolved. A change to it replaces the tasks.
type Template struct {
	Tenant    string            `json:"tenant"`
	App       string            `json:"app"`
	Labels    map[string]string `json:"labels,omitempty"`
	Image     string            `json:"image"`
	Command   []string          `json:"command,omitempty"`
	Args      []string          `json:"args,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Resources Resources         `json:"resources,omitzero"`
	Extended  map[string]int64  `json:"extended,omitempty"`
	// BandwidthBits is reserved on the line to each of ISPs, or with none on
	// the node's first line.
	BandwidthBits    int64              `json:"bandwidthBits,omitempty"`
	ISPs             []string           `json:"isps,omitempty"`
	Ports            []Port             `json:"ports,omitempty"`
	NodeSelector     map[string]string  `json:"nodeSelector,omitempty"`
	Affinity         Affinity           `json:"affinity,omitzero"`
	Tolerations      []Toleration       `json:"tolerations,omitempty"`
	Spread           []SpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	WhenDisconnected Disconnected       `json:"whenDisconnected"`
	StopGraceSeconds int                `json:"stopGraceSeconds"`
	// AwayGraceSeconds is the app's disconnectedGracePeriodSeconds.
	AwayGraceSeconds int `json:"awayGraceSeconds,omitempty"`
}

// Leased reports whether the template's tasks run only under a lease.
func (t *Template) Leased() bool { return t.WhenDisconnected == DisconnectedStop }

// StopGrace is the time between asking a task to stop and killing it.
func (t *Template) StopGrace() time.Duration { return time.Duration(t.StopGraceSeconds) * time.Second }

// AwayGrace is how long a task is left on its node after that is lost.
func (t *Template) AwayGrace() time.Duration { return time.Duration(t.AwayGraceSeconds) * time.Second }

// Leases is the reconciler's answer to a node that asks. Each runs from the time at which the node asked.
type Leases struct {
	// Millis is by task.
	Millis map[string]int64 `json:"millis"`
}

// Resources is an amount of CPU, memory and disk.
type Resources struct {
	CPUMillis   int64 `json:"cpuMillis"`
	MemoryBytes int64 `json:"memoryBytes"`
	DiskBytes   int64 `json:"diskBytes"`
}

// Plus returns the sum of r and other.
func (r Resources) Plus(other Resources) Resources {
	return Resources{r.CPUMillis + other.CPUMillis, r.MemoryBytes + other.MemoryBytes, r.DiskBytes + other.DiskBytes}
}

// Minus returns r less other.
func (r Resources) Minus(other Resources) Resources {
	return Resources{r.CPUMillis - other.CPUMillis, r.MemoryBytes - other.MemoryBytes, r.DiskBytes - other.DiskBytes}
}

// ImagePull asks for an image. A higher Request asks for it afresh, as a tag may have moved.
type ImagePull struct {
	Image   string `json:"image"`
	Request uint64 `json:"request"`
}
