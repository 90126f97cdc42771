package state

import (
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// RecordVersion is the stored format of Record and its events.
const RecordVersion = 1

// Writer is one of the log's writers. Each has a subject of its own.
type Writer string

// The writers.
const (
	Intents    Writer = "intents"
	Placement  Writer = "placement"
	Reconciler Writer = "reconciler"
	Labeller   Writer = "labeller"
	Clusters   Writer = "clusters"
	GitOps     Writer = "gitops"
	Webhooks   Writer = "webhooks"
)

// Record is a batch of events, stored as one message. A change too large for
// one is several parts with the same ID, of which all but the last set More.
// The last commits them all, and their events take its position.
type Record struct {
	Version int       `json:"v"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	More    bool      `json:"more,omitempty"`
	Events  []Event   `json:"events"`
}

// Entry is a record at its place in the log.
type Entry struct {
	Seq    uint64
	Writer Writer
	Record Record
}

// Parts holds each writer's records until the one that commits them.
type Parts map[Writer][]Record

// Commit takes the next entry, and returns the events that it commits, void or not.
func (p Parts) Commit(entry Entry) []Applied {
	events, _ := p.commit(entry)
	return events
}

func (p Parts) commit(entry Entry) (events []Applied, receipts []*Receipt) {
	// Parts that something else follows were abandoned by a writer that died.
	parts := p[entry.Writer]
	if len(parts) > 0 && parts[0].ID != entry.Record.ID {
		parts = nil
	}
	if parts = append(parts, entry.Record); entry.Record.More {
		p[entry.Writer] = parts
		return nil, nil
	}
	delete(p, entry.Writer)

	count := 0
	for _, part := range parts {
		count += len(part.Events)
	}
	events = make([]Applied, 0, count)
	for _, part := range parts {
		for i := range part.Events {
			if receipt := part.Events[i].Receipt; receipt != nil {
				receipts = append(receipts, receipt)
				continue
			}
			events = append(events, Applied{Position: schemas.Position{Record: entry.Seq, Index: len(events)}, Time: entry.Record.Time, Event: &part.Events[i]})
		}
	}
	return events, receipts
}

// Event is one thing that the centre has accepted or concluded. The embedded
// data goes on the feed; the other fields never leave the log. Once appended it is
// shared by every fold in the process, and nothing in it may change.
type Event struct {
	Type schemas.EventType `json:"type"`
	schemas.EventData

	// Generation is that of the app, or metric, as a decision saw it. If that has
	// changed by the time the decision is in the log, the decision is void.
	Generation uint64 `json:"generation,omitempty"`

	// Stamp is that of the report from which a task's status was concluded.
	Stamp schemas.Stamp `json:"stamp,omitzero"`

	Fleet   *Fleet          `json:"fleet,omitempty"`   // fleet.created, restored, resumed
	Object  *ObjectChange   `json:"object,omitempty"`  // KIND.applied, KIND.deleted
	Token   *Token          `json:"token,omitempty"`   // token.created
	Policy  *schemas.Policy `json:"policy,omitempty"`  // policy.applied
	NodeKey string          `json:"nodeKey,omitempty"` // node.joined, node.renewed

	TokenHash string           `json:"tokenHash,omitempty"` // token.revoked, and the token that a join used
	Servers   []schemas.Server `json:"servers,omitempty"`   // server.joined, fleet.restored: all that there now are
	Through   uint64           `json:"through,omitempty"`   // log.archived

	Gateway *schemas.GatewayInfo `json:"gateway,omitempty"` // gateway.joined
	AheadOf string               `json:"aheadOf,omitempty"` // gateway.joined
	Order   *Order               `json:"order,omitempty"`   // certificate.*, but for issued

	Synced    *Synced    `json:"synced,omitempty"`    // gitsource.*, but for deleted
	Delivered *Delivered `json:"delivered,omitempty"` // what is decided or found of a Propagation or a grant, and cluster.ahead
	Divided   *Divided   `json:"divided,omitempty"`   // what is decided or found of an app on clusters
	Exported  *Exported  `json:"exported,omitempty"`  // what a cluster offers to gateways

	Receipt *Receipt `json:"receipt,omitempty"` // EventReceipt

	// ByAdmin is set on webhook.applied if an admin vouches for the spec.
	ByAdmin bool `json:"byAdmin,omitempty"`

	// StopFor is the app that preempts a task, whichever tenant's it is.
	StopFor string `json:"stopFor,omitempty"`
}

// Applied is an event that took effect.
type Applied struct {
	Position schemas.Position
	Time     time.Time
	Event    *Event
	// Task is the task that the event is about, if any. It outlives the task's end.
	Task *Task
	// Nodes has those that the event changed without naming one.
	Nodes []*Node
	// Commanded has those whose commands alone it changed, unless another event of its record had already.
	Commanded []*Node
}

// CloudEvent is the event as the feed shows it.
func (a Applied) CloudEvent(fleet Fleet) schemas.CloudEvent {
	data := a.Event.EventData
	var subject string
	switch {
	case data.Task != "":
		subject = "task/" + data.Task
	case data.App != "":
		subject = "app/" + data.Tenant + "/" + data.App
	case data.Node != "":
		subject = "node/" + data.NodeID().String()
	case data.Name != "":
		kind, _, _ := strings.Cut(string(a.Event.Type), ".")
		subject = kind + "/" + data.Name
	}
	return schemas.CloudEvent{
		SpecVersion:     "1.0",
		ID:              a.Position.String(),
		Source:          fleet.Source(),
		Type:            schemas.CloudEventPrefix + string(a.Event.Type),
		Subject:         subject,
		Time:            a.Time,
		DataContentType: "application/json",
		Data:            data,
	}
}
