package schemas

import (
	"net/netip"
	"slices"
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

	// Ahead has the hashes of further Templates, whose images are to be pulled before their tasks come.
	Ahead []string `json:"ahead,omitempty"`
	// Digests has what the tags of Templates stand for. A node reports its own finding for a tag that has none.
	Digests []Digest `json:"digests,omitempty"`
	// Mirrors is as in the site's settings.
	Mirrors map[string]string `json:"mirrors,omitempty"`
	// Keep has tasks that must not run, but whose containers stay for their output.
	Keep []string `json:"keep,omitempty"`
	// Drop has the volumes to delete.
	Drop []VolumeID `json:"drop,omitempty"`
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
	// Address is the task's own, if it has one.
	Address netip.Addr `json:"address,omitzero"`
	// Slot numbers the app's replicas.
	Slot int `json:"slot,omitempty"`
	// Metered asks for the task's use in the node's offers.
	Metered bool `json:"metered,omitempty"`
}

// Digest is what one image of a template, by its hash, stands for.
type Digest struct {
	Template string `json:"template"`
	Image    string `json:"image"`
	// Digest is the registry's for the tag, such as sha256:…, and so that of the index if there are several architectures.
	Digest string `json:"digest"`
}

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
