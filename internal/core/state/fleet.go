package state

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Fleet identifies a fleet, and the log that holds its history. A restore gives the log a new name.
type Fleet struct {
	ID  string `json:"id"`
	Log string `json:"log"`
	// Former has the names that the log has had, and those of logs that nodes were found to follow.
	Former []string `json:"former,omitempty"`
	// Resumed is set once the operator has had nodes leave those for this one.
	Resumed bool `json:"resumed,omitempty"`
}

// Source is that of the fleet's CloudEvents.
func (f Fleet) Source() string { return "urn:skerry:" + f.ID + ":" + f.Log }

// Renamed is the fleet with a new name for its log.
func (f Fleet) Renamed(log string) Fleet {
	return Fleet{ID: f.ID, Log: log, Former: append(slices.Clone(f.Former), f.Log)}
}

// Supersedes reports whether the operator has had what came from another log give way to this one.
func (f Fleet) Supersedes(log string) bool { return f.Resumed && slices.Contains(f.Former, log) }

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
	case e.Fleet != nil && (s.Fleet.ID == "" || e.Type != schemas.EventFleetCreated):
		if s.Fleet.Log != "" && s.Fleet.Log != e.Fleet.Log {
			s.doubtAddresses()
			s.rebaseWebhooks()
		}
		if s.Fleet = *e.Fleet; e.Type == schemas.EventFleetRestored {
			s.Servers = e.Servers
		}
		s.reviseSite("")
	case e.Type == schemas.EventServerJoined:
		s.Servers = e.Servers
		s.useToken(e.TokenHash)
		s.reviseSite("")
	case e.Type == schemas.EventLogArchived:
		s.Archived = max(s.Archived, e.Through)
	case e.Type == schemas.EventFleetBackedUp:
	case e.Type == schemas.EventFleetHeld:
		s.Held = a.Time
	case e.Type == schemas.EventFleetReleased:
		s.Held = time.Time{}
	case e.Token != nil:
		s.putToken(*e.Token, a.Time)
	case e.Type == schemas.EventTokenRevoked:
		return s.revokeToken(e.TokenHash)
	case e.Policy != nil:
		s.setPolicy(a)
	case e.Timings != nil:
		s.Timings = *e.Timings
		s.retime("")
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

// Centres has the URLs of the servers, if there are several.
func (s *State) Centres() []string {
	var urls []string
	for _, server := range s.Servers {
		urls = append(urls, server.URL)
	}
	return urls
}
