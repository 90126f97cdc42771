// Package state defines the log's records and folds them into tables.
//
// Events carry whole facts, so the fold evaluates no policy and never fails.
// The writers append without seeing each other's latest records; an event
// that another has overtaken is void, and is so for every reader alike.
package state

import (
	"slices"
	"time"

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
	Tokens map[string]Token
	// Pulls has the record of the latest request for each image.
	Pulls map[schemas.ImageRequest]uint64

	Objects map[ObjectKey]*Object
	Apps    map[AppKey]*App
	// Pending has the apps with pending replicas.
	Pending    map[AppKey]bool
	Metrics    map[string]*Metric
	SiteLabels map[string]map[string]string
	// TenantLabels are known only of a fleet that was read from a file.
	TenantLabels map[string]map[string]string

	Nodes map[schemas.NodeID]*Node
	// Members is the record that last changed which nodes there are, Relabelled any node's labels, and NodesChanged anything about one.
	Members, Relabelled, NodesChanged uint64
	// NodeKeys finds a node by the key with which it signs in.
	NodeKeys map[string]*Node
	Tasks    map[string]*Task
	// Ended has the tasks that ended last, oldest first.
	Ended []*Task

	parts Parts
	void  map[schemas.Position]bool
}

// Fleet identifies a fleet, and the log that holds its history.
type Fleet struct {
	ID  string `json:"id"`
	Log string `json:"log"`
}

// Source is that of the fleet's CloudEvents.
func (f Fleet) Source() string { return "urn:skerry:" + f.ID + ":" + f.Log }

// Token is what the centre keeps of a token.
type Token struct {
	ID   string `json:"id"`
	Hash string `json:"hash"`
	Role string `json:"role"`
	Site string `json:"site,omitempty"`
}

// Actor stands for the token's holder in events.
func (t Token) Actor() string { return t.Role + ":" + t.ID }

// New returns the state of an empty log.
func New() *State {
	return &State{
		void:       map[schemas.Position]bool{},
		Heads:      map[Writer]uint64{},
		Epochs:     map[Writer]uint64{},
		Timings:    schemas.DefaultTimings(),
		Tokens:     map[string]Token{},
		Pulls:      map[schemas.ImageRequest]uint64{},
		Objects:    map[ObjectKey]*Object{},
		Apps:       map[AppKey]*App{},
		Pending:    map[AppKey]bool{},
		Metrics:    map[string]*Metric{},
		SiteLabels: map[string]map[string]string{},
		Nodes:      map[schemas.NodeID]*Node{},
		NodeKeys:   map[string]*Node{},
		Tasks:      map[string]*Task{},
		parts:      Parts{},
	}
}

// Apply folds the next entry and returns the events that took effect.
func (s *State) Apply(entry Entry) []Applied {
	s.Seq = entry.Seq
	s.Heads[entry.Writer] = entry.Seq

	events := s.parts.Commit(entry)
	applied := events[:0]
	for i := range events {
		if s.apply(entry.Writer, &events[i]) {
			applied = append(applied, events[i])
		} else {
			s.void[events[i].Position] = true
		}
	}
	return applied
}

// Void reports whether the event at a position up to Seq took no effect.
func (s *State) Void(position schemas.Position) bool { return s.void[position] }

// Assume folds events that are in no log, to see what would come of them.
func (s *State) Assume(writer Writer, at time.Time, events ...Event) []Applied {
	return s.Apply(Entry{Seq: s.Seq + 1, Writer: writer, Record: Record{Time: at, Events: events}})
}

func (s *State) apply(writer Writer, a *Applied) bool {
	e := a.Event
	switch {
	case e.Object != nil:
		return s.applyObject(a)
	case e.Type == schemas.EventTaskPlaced:
		return s.placeTask(a)
	case e.Type == schemas.EventTaskStopping:
		return s.stopTask(a)
	case e.Type == schemas.EventAppPending, e.Type == schemas.EventAppCounted:
		return s.countApp(e)
	case e.Type == schemas.EventMetricMeasured, e.Type == schemas.EventMetricChecked:
		return s.measure(a)
	case e.Type == schemas.EventSiteLabelled:
		return s.labelSite(a)
	case e.Status != nil:
		return s.setStatus(a)
	case e.Node != "":
		return s.applyNode(a)
	}
	return s.applyFleet(writer, a)
}

// MaxPolicies is how many revisions of the policy the fold remembers.
const MaxPolicies = 50

func (s *State) setPolicy(a *Applied) {
	e := a.Event
	s.Policy, s.PolicySeq = *e.Policy, s.Seq
	next := schemas.PolicyRevision{Revision: 1, Time: a.Time, Actor: e.Actor, Message: e.Message, Policy: *e.Policy}
	if n := len(s.Policies); n > 0 {
		next.Revision = s.Policies[n-1].Revision + 1
	}
	s.Policies = append(slices.Delete(s.Policies, 0, max(0, len(s.Policies)-MaxPolicies+1)), next)
}

func (s *State) applyFleet(writer Writer, a *Applied) bool {
	switch e := a.Event; {
	case e.Type == schemas.EventLeaderElected:
		s.Epochs[writer] = s.Seq
	case e.Fleet != nil && s.Fleet.ID == "":
		s.Fleet = *e.Fleet
	case e.Token != nil:
		s.Tokens[e.Token.Hash] = *e.Token
	case e.Policy != nil:
		s.setPolicy(a)
	case e.Timings != nil:
		s.Timings = *e.Timings
		s.reviseSite("")
	case e.Type == schemas.EventImageRequested:
		s.Pulls[schemas.ImageRequest{Image: e.Image, Site: e.Site}] = s.Seq
		s.reviseSite(e.Site)
	case e.Type == schemas.EventImageReleased:
		delete(s.Pulls, schemas.ImageRequest{Image: e.Image, Site: e.Site})
		s.reviseSite(e.Site)
	default:
		return false
	}
	return true
}

// reviseSite marks a change to the command of every node in a site, or in all.
func (s *State) reviseSite(site string) {
	for id, node := range s.Nodes {
		if site == "" || id.Site == site {
			node.Revision = s.Seq
		}
	}
}
