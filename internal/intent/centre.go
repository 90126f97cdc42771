package intent

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Server is the actor of what a server does by itself.
const Server = "server"

// A centre on embedded NATS has one server or Three, and one on an external NATS up to maxServers.
const (
	Three      = 3
	maxServers = 7
)

const touchFleet = "fleet"

// Found gives an empty log its fleet.
func (w *Writer) Found(ctx context.Context) error {
	return w.submit(ctx, Server, []string{touchFleet}, func(s *state.State) ([]state.Event, error) {
		if s.Fleet.ID != "" {
			return nil, nil
		}
		fleet := &state.Fleet{ID: NewID(), Log: NewID()}
		return []state.Event{{Type: schemas.EventFleetCreated, Fleet: fleet, EventData: schemas.EventData{Message: "fleet " + fleet.ID}}}, nil
	})
}

// JoinServer adds a server beside the one that is asked, and returns them all. One that has the URL of another takes its place.
func (w *Writer) JoinServer(ctx context.Context, self schemas.Server, request schemas.ServerJoin) (servers []schemas.Server, err error) {
	token, err := w.joinToken(ctx, request.Secret, schemas.RoleServer)
	joiner := request.Server
	address, parseErr := url.Parse(joiner.URL)
	_, _, routeErr := net.SplitHostPort(joiner.Route)
	switch {
	case err != nil:
		return nil, err
	case parseErr != nil || address.Scheme != "https" || schemas.CheckName(joiner.Name) != nil || joiner.Route != "" && routeErr != nil:
		return nil, Refuse(Invalid, "the server's name, URL or route is not valid")
	case (joiner.Route == "") != (self.Route == ""):
		return nil, Refuse(Conflict, "one of the two servers has an embedded NATS and the other not; give both the same --nats, or neither")
	case joiner.URL == self.URL:
		return nil, Refuse(Conflict, "the centre's own server is at %s; give this one its own --advertise", self.URL)
	}
	err = w.submit(ctx, token.Actor(), []string{touchFleet, token.Hash}, func(s *state.State) ([]state.Event, error) {
		// Whoever joins is given the keys, so even one that is known needs a token that still works.
		if _, err := admits(s, token.Hash, schemas.RoleServer); err != nil {
			return nil, err
		}
		if servers = slices.Clone(s.Servers); len(servers) == 0 {
			servers = append(servers, self)
		}
		if at := slices.IndexFunc(servers, func(other schemas.Server) bool { return other.URL == joiner.URL }); at >= 0 {
			servers[at] = joiner
		} else if servers = append(servers, joiner); len(servers) > maxServers || self.Route != "" && len(servers) > Three {
			return nil, Refuse(Conflict, "the centre has its %d servers; to replace one, give this one the same --advertise", len(s.Servers))
		}
		return []state.Event{{Type: schemas.EventServerJoined, Servers: servers, TokenHash: token.Hash, EventData: schemas.EventData{Name: joiner.Name, Message: joiner.URL}}}, nil
	})
	return servers, err
}

// Record appends an event that depends on nothing.
func (w *Writer) Record(ctx context.Context, actor string, event state.Event) error {
	return w.submit(ctx, actor, nil, func(*state.State) ([]state.Event, error) { return []state.Event{event}, nil })
}

// Resume has nodes, gateways and clusters follow this log although they hold what is from beyond it, and counts the nodes known to.
func (w *Writer) Resume(ctx context.Context, actor string) (resumed schemas.Resumed, err error) {
	err = w.submit(AnsweringWith(ctx, &resumed), actor, []string{touchFleet}, func(s *state.State) ([]state.Event, error) {
		fleet, ahead := s.Fleet, map[string]bool{}
		resumed.Nodes = 0
		for _, node := range s.Nodes {
			if node.Resource != nil && node.Resource.AheadOf != "" {
				ahead[node.Resource.AheadOf], resumed.Nodes = true, resumed.Nodes+1
			}
		}
		for _, gateway := range s.Gateways {
			if gateway.Held(fleet) {
				ahead[gateway.AheadOf] = true
			}
		}
		for name, log := range s.Deliveries.Ahead {
			if s.ClusterHeld(name) {
				ahead[log] = true
			}
		}
		if len(ahead) == 0 && (fleet.Resumed || len(fleet.Former) == 0) {
			return nil, nil
		}
		// A data folder that was copied back holds a log of the same name, whose revisions are being given out again.
		if ahead[fleet.Log] {
			fleet = fleet.Renamed(NewID())
		}
		for log := range ahead {
			if !slices.Contains(fleet.Former, log) {
				fleet.Former = append(slices.Clone(fleet.Former), log)
			}
		}
		fleet.Resumed = true
		return []state.Event{{Type: schemas.EventFleetResumed, Fleet: &fleet, EventData: schemas.EventData{
			Message: fmt.Sprintf("nodes are to follow the log %s", fleet.Log),
		}}}, nil
	})
	return resumed, err
}
