// Package state defines the log's records and folds them into tables.
//
// Events carry whole facts, so the fold evaluates no policy and never fails.
// The writers append without seeing each other's latest records; an event
// that another has overtaken is void, and is so for every reader alike.
//
// The JSON names of the tables' fields are part of the stored format of a Snapshot.
package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// State is the fold of the log up to Seq. Only Apply changes it.
type State struct {
	Seq uint64
	// Heads has each writer's last record, and Epochs its last change of leader.
	Heads  map[Writer]uint64
	Epochs map[Writer]uint64

	Fleet   Fleet
	Timings schemas.Timings
	// Policy has the operator's files, as applied in record PolicySeq.
	Policy    schemas.Policy
	PolicySeq uint64
	// Policies has the latest that were applied, oldest first.
	Policies []schemas.PolicyRevision
	// Tokens is by Hash.
	Tokens  map[string]Token
	Servers []schemas.Server
	// Archived is the last record that may have left the log.
	Archived uint64
	// Held is since when over half of the fleet has been silent, or zero.
	Held time.Time
	// Pulls has the record of the latest request for each image.
	Pulls map[schemas.ImageRequest]uint64

	Objects map[ObjectKey]*Object
	Apps    map[AppKey]*App
	// Pending has the apps with pending replicas.
	Pending     map[AppKey]bool
	Rebalancing map[AppKey]bool
	// Volumes is by name, and then by node.
	Volumes      map[schemas.VolumeID]map[schemas.NodeID]Volume
	SiteSettings map[string]schemas.SiteSettings
	Metrics      map[string]*Metric
	Tenants      map[string]kinds.Tenant
	SiteLabels   map[string]map[string]string
	// SiteTimings has those that are not the fleet's, and SiteHolds the end of each hold.
	SiteTimings map[string]schemas.Timings
	SiteHolds   map[string]time.Time
	// TenantLabels are known only of a fleet that was read from a file.
	TenantLabels map[string]map[string]string

	Nodes map[schemas.NodeID]*Node
	// Members is the record that last changed which nodes there are, Relabelled any node's labels, and NodesChanged anything about one.
	Members, Relabelled, NodesChanged uint64
	// NodeKeys finds a node by the key with which it signs in.
	NodeKeys map[string]*Node
	// Revoked has the key of each node that was, and keeps its name from being used.
	Revoked map[schemas.NodeID]string
	Tasks   map[string]*Task
	// Ended has the tasks that ended last, oldest first.
	Ended []*Task

	// Pools is by name, and Rules by tenant.
	Pools map[string]Pool
	Rules map[string]Rules
	// Owned has the blocks of all nodes, and Retired those that were some node's.
	Owned   map[BlockID]bool
	Retired map[BlockID]Retired
	// Networks has the record that last changed each SiteNetwork, and Readdressed any that changed which blocks a node may get.
	Networks    map[string]uint64
	Readdressed uint64
	// reruled has the tenants whose rules the record that is being folded has changed.
	reruled map[string]bool

	// Routes is by tenant and name. Its specs are replaced, never changed.
	Routes map[string]map[string]*schemas.RouteSpec
	// Gateways is by ID, and Orders by SecretID. Departing has the tasks with a Departure.
	Gateways  map[string]Gateway
	Orders    map[string]Order
	Departing map[string]bool

	// Clusters and Grants are by name. Their values are replaced, never changed.
	Clusters map[string]*Cluster
	Grants   map[string]*schemas.ClusterGrantSpec
	// Deliveries has how Propagations stand, Exports what clusters offer to gateways, and Git how GitSources stand.
	Deliveries Deliveries
	Exports    Exports
	Git        Git
	// Webhooks is by ID. Its values are replaced, never changed.
	Webhooks map[string]*Webhook

	// secrets is by version.
	secrets        map[string]secretVersion
	secretReplaced bool

	receipts receipts

	parts Parts
	// void has the records of the last VoidAge that hold void events, in order.
	void []voided
}

// New returns the state of an empty log.
func New() *State {
	return &State{
		Clusters:     map[string]*Cluster{},
		Grants:       map[string]*schemas.ClusterGrantSpec{},
		Deliveries:   Deliveries{}.clone(),
		Exports:      Exports{}.clone(),
		Git:          Git{}.clone(),
		Webhooks:     map[string]*Webhook{},
		Routes:       map[string]map[string]*schemas.RouteSpec{},
		Gateways:     map[string]Gateway{},
		Orders:       map[string]Order{},
		Departing:    map[string]bool{},
		Pools:        map[string]Pool{},
		Rules:        map[string]Rules{},
		Owned:        map[BlockID]bool{},
		Retired:      map[BlockID]Retired{},
		Networks:     map[string]uint64{},
		Rebalancing:  map[AppKey]bool{},
		Volumes:      map[schemas.VolumeID]map[schemas.NodeID]Volume{},
		SiteSettings: map[string]schemas.SiteSettings{},
		Tenants:      map[string]kinds.Tenant{},
		SiteTimings:  map[string]schemas.Timings{},
		SiteHolds:    map[string]time.Time{},
		Revoked:      map[schemas.NodeID]string{},
		Heads:        map[Writer]uint64{},
		Epochs:       map[Writer]uint64{},
		Timings:      schemas.DefaultTimings(),
		Tokens:       map[string]Token{},
		Pulls:        map[schemas.ImageRequest]uint64{},
		Objects:      map[ObjectKey]*Object{},
		Apps:         map[AppKey]*App{},
		Pending:      map[AppKey]bool{},
		Metrics:      map[string]*Metric{},
		SiteLabels:   map[string]map[string]string{},
		Nodes:        map[schemas.NodeID]*Node{},
		NodeKeys:     map[string]*Node{},
		Tasks:        map[string]*Task{},
		secrets:      map[string]secretVersion{},
		parts:        Parts{},
	}
}

// Apply folds the next entry and returns the events that took effect.
func (s *State) Apply(entry Entry) []Applied {
	s.Seq = entry.Seq
	s.Heads[entry.Writer] = entry.Seq

	events, receipts := s.parts.commit(entry)
	for _, receipt := range receipts {
		s.receipts.put(*receipt, entry.Record.Time)
	}
	applied, void := events[:0], voided{Record: entry.Seq, Time: entry.Record.Time}
	for i := range events {
		if s.apply(entry.Writer, &events[i]) {
			applied = append(applied, events[i])
		} else {
			void.Indexes = append(void.Indexes, i)
		}
	}
	s.reviseNetworks()
	if s.forgetSecrets(); len(void.Indexes) > 0 {
		s.void = append(slices.DeleteFunc(s.void, func(v voided) bool { return void.Time.Sub(v.Time) > VoidAge }), void)
	}
	return applied
}

// VoidAge is how long the fold remembers that an event was void.
const VoidAge = 8 * 24 * time.Hour

type voided struct {
	Record  uint64    `json:"record"`
	Time    time.Time `json:"time"`
	Indexes []int     `json:"indexes"`
}

// Void reports whether the event at a position up to Seq took no effect.
func (s *State) Void(position schemas.Position) bool {
	at, found := slices.BinarySearchFunc(s.void, position.Record, func(v voided, record uint64) int { return cmp.Compare(v.Record, record) })
	if found {
		_, found = slices.BinarySearch(s.void[at].Indexes, position.Index)
	}
	return found
}

// Assume folds events that are in no log, to see what would come of them.
func (s *State) Assume(writer Writer, at time.Time, events ...Event) []Applied {
	return s.Apply(Entry{Seq: s.Seq + 1, Writer: writer, Record: Record{Time: at, Events: events}})
}

func (s *State) apply(writer Writer, a *Applied) bool {
	e := a.Event
	switch {
	case e.Object != nil:
		return s.applyObject(a)
	case e.Exported != nil:
		return s.applyExported(a)
	case e.Delivered != nil:
		return s.applyDelivered(a)
	case e.Synced != nil:
		return s.applySynced(a)
	case e.Divided != nil:
		return s.applyDivided(a)
	case e.Type == schemas.EventTaskPlaced:
		return s.placeTask(a)
	case e.Type == schemas.EventTaskStopping:
		return s.stopTask(a)
	case e.Type == schemas.EventAppPending, e.Type == schemas.EventAppCounted:
		return s.countApp(e)
	case e.Type == schemas.EventMetricMeasured, e.Type == schemas.EventMetricChecked:
		return s.measure(a)
	case e.Type == schemas.EventTaskOverdue:
		return s.markOverdue(a)
	case e.Type == schemas.EventTaskPullingAhead, e.Type == schemas.EventTaskPulledAhead:
		return s.pullAhead(a)
	case e.Type == schemas.EventTaskDrained:
		a.Task = s.Tasks[e.Task]
		return s.endDeparture(a.Task)
	case strings.HasPrefix(string(e.Type), "cluster."):
		return s.followCluster(a)
	case strings.HasPrefix(string(e.Type), "gateway."):
		return s.applyGateway(a)
	case strings.HasPrefix(string(e.Type), "certificate."):
		return s.applyOrder(a)
	case e.Type == schemas.EventTaskEntered, e.Type == schemas.EventTaskForwarded:
		return true
	case strings.HasPrefix(string(e.Type), "app."), strings.HasPrefix(string(e.Type), "job."):
		return s.steer(a)
	case strings.HasPrefix(string(e.Type), "volume."):
		return s.applyVolume(a)
	case strings.HasPrefix(string(e.Type), "site."):
		return s.applySite(a)
	case e.Status != nil:
		return s.setStatus(a)
	case e.Node != "":
		return s.applyNode(a)
	}
	return s.applyFleet(writer, a)
}
