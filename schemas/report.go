package schemas

import (
	"cmp"
	"time"
)

// ReportVersion is the format of every report.
const ReportVersion = 1

// ReportKind is the last token of a report's subject.
type ReportKind string

// The reports that are stored durably. Offers travel apart, in memory.
const (
	ReportResource   ReportKind = "resource"
	ReportUpdate     ReportKind = "update"
	ReportContainers ReportKind = "containers"
	ReportImages     ReportKind = "images"
	ReportLink       ReportKind = "link"
	ReportPeers      ReportKind = "peers"
)

// Stamp orders one node's reports without trusting its clock. Join is from its
// JoinResponse, Boot rises at each start of its agent, and Seq counts the reports
// since that. A report that is sent again keeps its stamp.
type Stamp struct {
	Join uint64 `json:"join"`
	Boot uint32 `json:"boot"`
	Seq  uint32 `json:"seq"`
}

// After reports whether s was made later than other.
func (s Stamp) After(other Stamp) bool {
	return cmp.Or(cmp.Compare(s.Join, other.Join), cmp.Compare(s.Boot, other.Boot), cmp.Compare(s.Seq, other.Seq)) > 0
}

// Report is the envelope of a stored report. Just one of its parts is set: the
// one that its subject names. The subject also says which node speaks.
type Report struct {
	Version    int         `json:"v"`
	Stamp      Stamp       `json:"stamp"`
	Resource   *Resource   `json:"resource,omitempty"`
	Update     *Update     `json:"update,omitempty"`
	Containers *Containers `json:"containers,omitempty"`
	Images     *Images     `json:"images,omitempty"`
	Link       *Link       `json:"link,omitempty"`
	Peers      *Peers      `json:"peers,omitempty"`
}

// Kind names the part that is set, or is empty if there is none.
func (r Report) Kind() ReportKind {
	switch {
	case r.Resource != nil:
		return ReportResource
	case r.Update != nil:
		return ReportUpdate
	case r.Containers != nil:
		return ReportContainers
	case r.Images != nil:
		return ReportImages
	case r.Link != nil:
		return ReportLink
	case r.Peers != nil:
		return ReportPeers
	}
	return ""
}

// Resource is what a node has. It is sent on connecting and on change.
type Resource struct {
	Runtime      string    `json:"runtime"`
	AgentVersion string    `json:"agentVersion"`
	Arch         string    `json:"arch"`
	Capacity     Resources `json:"capacity"`
	// Extended has what else tasks can reserve, by names such as nvidia.com/gpu.
	Extended map[string]int64  `json:"extended,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Lines has at least one entry. The first serves apps that name no ISP.
	Lines []Line `json:"lines"`
	// SeenAt is the address of one of them, if the node's connection comes from there. The centre sets it.
	SeenAt string `json:"seenAt,omitempty"`
	// TakenPorts are held by something that is not one of the node's tasks.
	TakenPorts []TakenPort `json:"takenPorts,omitempty"`
	// Trouble says why the node cannot start tasks at present.
	Trouble string `json:"trouble,omitempty"`
	// AheadOf is the log of the command that the node holds, if the centre's is older or from another.
	AheadOf string `json:"aheadOf,omitempty"`
	// NeedsCommand is set by a runtime that cannot take an app's command from its image.
	NeedsCommand bool `json:"needsCommand,omitempty"`
	// MaxTaskPorts bounds the host ports of one task; 0 is no bound.
	MaxTaskPorts int `json:"maxTaskPorts,omitempty"`
	// Lacks has what its runtime cannot do.
	Lacks []Feature `json:"lacks,omitempty"`
	// PullsAhead is set if it answers a command's Ahead, and PinsTags if its runtime has any use for Digests.
	PullsAhead bool         `json:"pullsAhead,omitempty"`
	PinsTags   bool         `json:"pinsTags,omitempty"`
	Network    *NodeNetwork `json:"network,omitempty"`
}

// Line is a node's connection to one ISP.
type Line struct {
	ISP string `json:"isp"`
	// Address is the IP address at which clients on this line reach the node.
	Address       string `json:"address"`
	BandwidthBits int64  `json:"bandwidthBits"`
	// Ports are the ranges from which host ports may be picked.
	Ports []PortRange `json:"ports"`
}

// PortRange is the ports from First to Last, both included.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// TakenPort is a host port that could not be bound, or the first of Count such.
type TakenPort struct {
	Port     int      `json:"port"`
	Count    int      `json:"count,omitempty"`
	Protocol Protocol `json:"protocol"`
}

// Offer is a node's load and traffic, and its heartbeat. Its keys are short
// because every node sends one every few seconds.
type Offer struct {
	Version int `json:"v"`
	// Revision is that of the command that the node holds.
	Revision uint64 `json:"rev"`
	// Network is the revision of the SiteNetwork that its firewall enforces.
	Network uint64 `json:"site,omitempty"`
	// ListHash is the Hash of the last Containers report that the centre acknowledged.
	ListHash      string `json:"list,omitempty"`
	CPUPercent    int    `json:"cpu"`
	MemoryPercent int    `json:"mem"`
	DiskPercent   int    `json:"disk"`
	// LoadPercent is the one-minute load average as a share of the cores. It may pass 100.
	LoadPercent int `json:"load"`
	// RoundTripMicros is the time that the centre took to answer the last ping.
	RoundTripMicros int64 `json:"rtt,omitempty"`
	// Traffic has an entry for each of the node's lines, in their order.
	Traffic []Traffic `json:"net,omitempty"`
	// Apps has the use of the ready tasks that are Metered, by TENANT/APP.
	Apps map[string]Use `json:"apps,omitempty"`
}

// Use is the sum over some tasks.
type Use struct {
	Tasks     int   `json:"n"`
	CPUMillis int64 `json:"cpu"`
	// Bits is a second's traffic, in each task's busier direction.
	Bits int64 `json:"net"`
}

// Traffic is the use of one line, in bits a second.
type Traffic struct {
	InBits  int64 `json:"in"`
	OutBits int64 `json:"out"`
}

// Link is how a node's connection has fared. It is sent on connecting again.
type Link struct {
	Reconnects int `json:"reconnects"`
	// Cause is why the last connection ended, AgoMillis before this was sent.
	Cause     string `json:"cause"`
	AgoMillis int64  `json:"agoMillis"`
}

// Update is what has just happened to a node's tasks, oldest first.
type Update struct {
	Tasks []TaskUpdate `json:"tasks"`
}

// TaskUpdate is one change of a task's status, at a time by the node's clock.
type TaskUpdate struct {
	Task string    `json:"task"`
	Time time.Time `json:"time"`
	TaskStatus
}

// Containers is all that a node runs. A node whose runtime does not answer
// sends none: its list is unknown, not empty.
type Containers struct {
	// Revision is that of the command that the node held when it listed.
	Revision   uint64      `json:"revision"`
	Hash       string      `json:"hash"`
	Containers []Container `json:"containers"`
	// Dropped has those of the command's Drop that are gone.
	Dropped []VolumeID `json:"dropped,omitempty"`
}

// Container is a task that the agent is responsible for, with or without a
// container as yet, or else a stray: a container with this node's labels that
// the agent cannot account for.
type Container struct {
	Task  string `json:"task"`
	Stray bool   `json:"stray,omitempty"`
	TaskStatus
}

// Images is what a node holds and what it is pulling.
type Images struct {
	Images []ImageStatus `json:"images"`
	// Ahead has those of the command's whose pulls have ended, for now if they failed.
	Ahead []Pulled `json:"ahead,omitempty"`
	// Digests has what the node found for the tags to which the command gives none.
	Digests []Digest `json:"digests,omitempty"`
}

// Pulled says that a node holds all the images of a template, by its hash, or why it does not.
type Pulled struct {
	Template string `json:"template"`
	Error    string `json:"error,omitempty"`
}

// ImageState is how far a node is with an image.
type ImageState string

// The states of an image on a node.
const (
	ImageWaiting ImageState = "waiting"
	ImagePulling ImageState = "pulling"
	ImagePresent ImageState = "present"
	ImageFailed  ImageState = "failed"
)

// ImageStatus is one image on one node.
type ImageStatus struct {
	Image string     `json:"image"`
	State ImageState `json:"state"`
	// Request is the ImagePull that this status answers, if any.
	Request   uint64 `json:"request,omitempty"`
	ID        string `json:"id,omitempty"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
	// DoneBytes of TotalBytes have been fetched. The total grows as layers are announced.
	DoneBytes  int64  `json:"doneBytes,omitempty"`
	TotalBytes int64  `json:"totalBytes,omitempty"`
	Error      string `json:"error,omitempty"`
}
