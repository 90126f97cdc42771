package schemas

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// EventType names what happened, as SUBJECT.VERB.
type EventType string

// Is reports whether t is a type such as task.placed, or one of a subject such as task.
func (t EventType) Is(typeOrSubject string) bool {
	subject, _, _ := strings.Cut(string(t), ".")
	return string(t) == typeOrSubject || subject == typeOrSubject
}

// Among reports whether t Is any of some types or subjects. An empty list stands for all.
func (t EventType) Among(list []string) bool {
	return len(list) == 0 || slices.ContainsFunc(list, t.Is)
}

// What users ask for. Each kind of manifest has KIND.applied and KIND.deleted.
const (
	EventFleetCreated   EventType = "fleet.created"
	EventTokenCreated   EventType = "token.created"
	EventAppApplied     EventType = "app.applied"
	EventAppDeleted     EventType = "app.deleted"
	EventPolicyApplied  EventType = "policy.applied"
	EventImageRequested EventType = "image.requested"
	EventImageReleased  EventType = "image.released"
	EventNodeJoined     EventType = "node.joined"
	EventNodeRemoved    EventType = "node.removed"
	EventNodeLabelled   EventType = "node.labelled"
	EventNodeTainted    EventType = "node.tainted"
	EventSiteLabelled   EventType = "site.labelled"
	EventSiteConfigured EventType = "site.configured"
	EventSiteHeld       EventType = "site.held"
	EventSiteReleased   EventType = "site.released" // also by the reconciler, when the hold's time is up
	EventSiteEvacuated  EventType = "site.evacuated"
	EventNodeRenewed    EventType = "node.renewed"
	EventNodeRevoked    EventType = "node.revoked"
	EventTokenRevoked   EventType = "token.revoked"
	EventServerJoined   EventType = "server.joined"
	EventFleetBackedUp  EventType = "fleet.backed-up"
	EventFleetRestored  EventType = "fleet.restored"
	EventFleetResumed   EventType = "fleet.resumed"
	EventLogArchived    EventType = "log.archived"
	EventAppPaused      EventType = "app.paused"
	EventAppResumed     EventType = "app.resumed"
	EventAppRebalancing EventType = "app.rebalancing"
	EventNodeCordoned   EventType = "node.cordoned" // its Reason is an Availability
	EventNodeUncordoned EventType = "node.uncordoned"
	EventSiteSet        EventType = "site.set"
	EventVolumeDeleted  EventType = "volume.deleted"
)

// What placement decides.
const (
	EventTaskPlaced       EventType = "task.placed"
	EventTaskStopping     EventType = "task.stopping"
	EventAppPending       EventType = "app.pending"    // also when nothing is pending any more
	EventAppCounted       EventType = "app.counted"    // what perSite or everyNode comes to
	EventAppScaled        EventType = "app.scaled"     // by its autoscale, in one Site or in the fleet
	EventAppRolledOut     EventType = "app.rolled-out" // but for sites that are deferred
	EventAppRolledBack    EventType = "app.rolled-back"
	EventAppHalted        EventType = "app.halted"
	EventAppRebalanced    EventType = "app.rebalanced"     // also when an operator cancels that
	EventTaskPullingAhead EventType = "task.pulling-ahead" // its node is to fetch the images of its successor
	EventJobStarted       EventType = "job.started"
	EventJobSucceeded     EventType = "job.succeeded"
	EventJobFailed        EventType = "job.failed"
)

// What the reconciler concludes.
const (
	EventFleetConfigured EventType = "fleet.configured"
	EventFleetHeld       EventType = "fleet.held"
	EventFleetReleased   EventType = "fleet.released"
	EventNodeExpired     EventType = "node.expired"
	EventTaskSuspended   EventType = "task.suspended"
	EventTaskOverdue     EventType = "task.overdue" // its node has been lost for longer than its app's grace period
	EventNodeDescribed   EventType = "node.described"
	EventNodeReady       EventType = "node.ready"
	EventNodeSilent      EventType = "node.silent"
	EventNodeLost        EventType = "node.lost"
	EventNodeAwaited     EventType = "node.awaited" // it is lost, but one that was cut off with it is back
	EventNodeOverdue     EventType = "node.overdue" // it was awaited in vain
	EventTaskPulling     EventType = "task.pulling"
	EventTaskStarted     EventType = "task.started"
	EventTaskReady       EventType = "task.ready"
	EventTaskExited      EventType = "task.exited"
	EventTaskCrashing    EventType = "task.crashing"
	EventTaskBlocked     EventType = "task.blocked"
	EventTaskMissing     EventType = "task.missing"
	EventTaskEnded       EventType = "task.ended"
	EventZombieFound     EventType = "zombie.found"
	EventZombieRemoved   EventType = "zombie.removed"
	EventTaskUnready     EventType = "task.unready"
	EventTaskPulledAhead EventType = "task.pulled-ahead" // or, with a Reason, it has failed to
	EventAppResolved     EventType = "app.resolved"      // a node has found what a tag stands for
	EventVolumeRemoved   EventType = "volume.removed"
)

// What the labeller finds. Neither is repeated while nothing changes.
const (
	EventMetricMeasured EventType = "metriclabel.measured"
	EventMetricChecked  EventType = "metriclabel.checked" // its Reason is a MetricState
)

// EventLeaderElected says that a process took over one of the services that have a leader.
const EventLeaderElected EventType = "leader.elected"

// Why a task is placed or stopped: the Reason of those events.
const (
	CauseScale     = "scale"     // the app is new, or wants another number of tasks
	CauseUpdate    = "update"    // the app has a new revision
	CauseMakeRoom  = "make-room" // the same, and the successor fits only once this task is gone
	CauseNodeLost  = "node-lost"
	CauseFailed    = "failed"  // its predecessor could not run as placed
	CauseSurplus   = "surplus" // a lost node returned before the replacement was ready
	CauseDeleted   = "deleted"
	CauseUnfit     = "unfit"     // the task keeps failing on its node, and may work on another
	CauseTainted   = "tainted"   // the node has a NoExecute taint
	CausePreempted = "preempted" // an app of higher priority needs the room
	CauseDrain     = "drain"
	CauseEmptied   = "emptied" // it could not move off a node that is drained by force
	CauseRebalance = "rebalance"
	CauseJob       = "job" // a run has begun, or is over
)

// CloudEventPrefix stands before the EventType in a CloudEvent's type.
const CloudEventPrefix = "skerry."

// CloudEvent is an event on the feed, in the JSON format of CloudEvents 1.0.
type CloudEvent struct {
	SpecVersion string `json:"specversion"`
	// ID is the event's Position, which is unique for its Source.
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            string    `json:"type"`
	Subject         string    `json:"subject,omitempty"`
	Time            time.Time `json:"time"`
	DataContentType string    `json:"datacontenttype"`
	Data            EventData `json:"data"`
}

// Bookmark is the event's ID with the name of its log. A reader that resumes from it is refused if the log has been restored since.
func (e CloudEvent) Bookmark() string {
	return e.ID + "@" + e.Source[strings.LastIndex(e.Source, ":")+1:]
}

// Position is an event's place in the log.
type Position struct {
	Record uint64 `json:"record"`
	Index  int    `json:"index"`
}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.Record, p.Index) }

// After reports whether p is later in the log than other.
func (p Position) After(other Position) bool {
	return p.Record > other.Record || p.Record == other.Record && p.Index > other.Index
}

// ParsePosition reads the form that String writes.
func ParsePosition(s string) (Position, error) {
	var p Position
	if _, err := fmt.Sscanf(s, "%d-%d", &p.Record, &p.Index); err != nil || p.String() != s {
		return Position{}, fmt.Errorf("%.40q is not an event's ID, such as 42-0", s)
	}
	return p, nil
}

// EventData is the public part of an event: who did it, what it is about, and
// the details that its type calls for.
type EventData struct {
	Actor   string `json:"actor"`
	Tenant  string `json:"tenant,omitempty"`
	App     string `json:"app,omitempty"`
	Site    string `json:"site,omitempty"`
	Node    string `json:"node,omitempty"`
	Task    string `json:"task,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Commit is set for what came from a GitSource.
	Commit *Commit `json:"commit,omitempty"`
	// Reason is a stable word for programs, and Message a sentence for people.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	Revision  int     `json:"revision,omitempty"`  // app.applied, task.placed
	Image     string  `json:"image,omitempty"`     // app.applied, image.*
	RuntimeID string  `json:"runtimeId,omitempty"` // zombie.*
	Desired   *int    `json:"desired,omitempty"`   // app.counted
	Name      string  `json:"name,omitempty"`      // the kinds other than App; token.*; server.joined
	Version   string  `json:"version,omitempty"`   // policy.applied
	UID       string  `json:"uid,omitempty"`       // cluster.bound, cluster.switched
	Shares    []Share `json:"shares,omitempty"`    // app.divided
	// For is the app, as TENANT/APP, that a task is preempted for, unless that is another tenant's.
	For   string    `json:"for,omitempty"`
	Until time.Time `json:"until,omitzero"` // site.held, token.created

	// Labels and Taints are all that the operator has now set: node.labelled, site.labelled, node.tainted.
	Labels map[string]string `json:"labels,omitempty"`
	Taints []Taint           `json:"taints,omitempty"`
	// Values has those that changed, by SITE/HOST; an empty one has expired: metriclabel.measured.
	Values map[string]string `json:"values,omitempty"`

	Placement *Placement    `json:"placement,omitempty"` // task.placed
	Digest    string        `json:"digest,omitempty"`    // app.resolved
	Failure   *Failure      `json:"failure,omitempty"`   // app.rolled-back, app.halted
	Settings  *SiteSettings `json:"settings,omitempty"`  // site.set
	Pending   *Pending      `json:"pending,omitempty"`   // app.pending
	Status    *TaskStatus   `json:"status,omitempty"`    // the reconciler's task.*
	Resource  *Resource     `json:"resource,omitempty"`  // node.described
	Timings   *Timings      `json:"timings,omitempty"`   // fleet.configured, site.configured
}

// NodeID is the node that the event is about.
func (d EventData) NodeID() NodeID { return NodeID{Site: d.Site, Host: d.Node} }
