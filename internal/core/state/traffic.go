package state

import (
	"encoding/json"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Gateway is a built-in one that has joined.
type Gateway struct {
	schemas.GatewayInfo
	// Token is the hash of the one that it joined with.
	Token string    `json:"token"`
	Since time.Time `json:"since,omitzero"`
	// AheadOf is the log of the config that it had then, if that is one which this log lacks.
	AheadOf string `json:"aheadOf,omitempty"`
}

// Held reports whether a gateway is to keep the config that it has, as nodes keep the tasks that a restored log lacks.
func (g *Gateway) Held(fleet Fleet) bool { return g.AheadOf != "" && !fleet.Supersedes(g.AheadOf) }

// Departure is the time between a task's leaving traffic and its leaving its node's command.
type Departure struct {
	Record uint64    `json:"record"`
	Since  time.Time `json:"since"`
}

// Order is the last attempt to have a Secret filled by a CertificateIssuer. It is forgotten once one succeeds.
type Order struct {
	// Wanted stands for the issuer and the hosts, and Server for the process that is at work.
	Wanted string    `json:"wanted"`
	Server string    `json:"server"`
	Since  time.Time `json:"since"`
	// Challenges are to be answered meanwhile.
	Challenges []Challenge `json:"challenges,omitempty"`
	// Failures counts the attempts that have failed in a row, and Error is the last one's. Active is unset between attempts.
	Active   bool   `json:"active,omitempty"`
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Challenge proves a host to an ACME server.
type Challenge struct {
	// Host has no wildcard.
	Host string `json:"host"`
	// Value is the answer to a GET for Token or, without a Token, the TXT record of _acme-challenge.HOST.
	Token string `json:"token,omitempty"`
	Value string `json:"value"`
}

// SecretID is TENANT/NAME.
func SecretID(tenant, name string) string { return tenant + "/" + name }

// setRoute takes nil for one that is deleted.
func (s *State) setRoute(key ObjectKey, m *schemas.Manifest) {
	if m == nil {
		if delete(s.Routes[key.Tenant], key.Name); len(s.Routes[key.Tenant]) == 0 {
			delete(s.Routes, key.Tenant)
		}
		return
	}
	spec := &schemas.RouteSpec{}
	_ = json.Unmarshal(m.Spec, spec) // it was admitted
	if s.Routes[key.Tenant] == nil {
		s.Routes[key.Tenant] = map[string]*schemas.RouteSpec{}
	}
	s.Routes[key.Tenant][key.Name] = spec
}

// applyRoute also forgets the orders that the Route had, so that applying a change tries again at once.
func (s *State) applyRoute(change *ObjectChange) {
	if old := s.Routes[change.Key.Tenant][change.Key.Name]; old != nil {
		for _, entry := range old.TLS {
			if id := SecretID(change.Key.Tenant, entry.SecretName); !s.Orders[id].Active || change.Manifest == nil {
				delete(s.Orders, id)
			}
		}
	}
	s.setRoute(change.Key, change.Manifest)
}

// LiveGateway returns one unless it is unknown, or its token was revoked.
func (s *State) LiveGateway(id string) (Gateway, bool) {
	gateway, joined := s.Gateways[id]
	token, known := s.Tokens[gateway.Token]
	return gateway, joined && known && !token.Revoked
}

func (s *State) applyGateway(a *Applied) bool {
	e := a.Event
	id := e.Site + "/" + e.Name
	if e.Gateway == nil {
		_, joined := s.Gateways[id]
		delete(s.Gateways, id)
		return joined
	}
	s.Gateways[id] = Gateway{GatewayInfo: *e.Gateway, Token: e.TokenHash, Since: a.Time, AheadOf: e.AheadOf}
	return true
}

func (s *State) applyOrder(a *Applied) bool {
	if id := SecretID(a.Event.Tenant, a.Event.Name); a.Event.Order == nil {
		delete(s.Orders, id)
	} else {
		s.Orders[id] = *a.Event.Order
	}
	return true
}

// depart keeps a task that is to stop in its node's command, if gateways may have requests at it. That is so
// for all of a tenant with Routes, as a task can still be busy with one that has just ceased to name it.
func (s *State) depart(task *Task, at time.Time) bool {
	if len(s.Routes[task.App.Tenant]) == 0 || !task.Status.Ready || task.Node.State != schemas.NodeReady || task.Revision.Template.Job {
		return false
	}
	task.Departure, s.Departing[task.ID] = &Departure{Record: s.Seq, Since: at}, true
	return true
}

func (s *State) endDeparture(task *Task) bool {
	if task == nil || task.Departure == nil {
		return false
	}
	task.Departure, task.Node.Revision = nil, s.Seq
	delete(s.Departing, task.ID)
	s.touch(task.Node)
	return true
}

// Commanded reports whether the task is still in its node's command.
func (t *Task) Commanded() bool { return !t.Stopping() || t.Departure != nil }
