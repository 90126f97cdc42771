package intent

import (
	"context"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

var availabilities = map[schemas.Availability]string{
	"":               "it takes tasks again",
	schemas.Cordoned: "it gets no new tasks",
	schemas.Draining: "its tasks move, where they can",
	schemas.Emptying: "its tasks move, or else stop",
}

// Maintaining returns an event for each node that a request is about, in order.
func Maintaining(s *state.State, request schemas.Maintenance) ([]state.Event, error) {
	message, known := availabilities[request.Availability]
	if !known {
		return nil, Refuse(Invalid, "availability: %.80q is not known; use cordoned, draining or emptying, or leave it out", request.Availability)
	}
	kind := schemas.EventNodeCordoned
	if request.Availability == "" {
		kind = schemas.EventNodeUncordoned
	}
	var events []state.Event
	for node := range s.NodesOf(request.Site) {
		if !node.Removed && request.Site != "" && (request.Node == "" || request.Node == node.ID.Host) {
			event := aboutNode(kind, node.ID)
			event.Reason, event.Message = string(request.Availability), message
			events = append(events, event)
		}
	}
	slices.SortFunc(events, func(a, b state.Event) int { return a.NodeID().Compare(b.NodeID()) })
	switch {
	case len(events) > 0:
		return events, nil
	case request.Node != "":
		return nil, missingNode(schemas.NodeID{Site: request.Site, Host: request.Node})
	}
	return nil, Refuse(NotFound, "site %.80q has no nodes; see skerry get sites", request.Site)
}

// Maintain sets the availability of a node, or of a site's present nodes.
func (w *Writer) Maintain(ctx context.Context, actor string, request schemas.Maintenance) error {
	return w.submit(ctx, actor, []string{"site " + request.Site}, func(s *state.State) ([]state.Event, error) {
		events, err := Maintaining(s, request)
		return slices.DeleteFunc(events, func(e state.Event) bool { return s.Nodes[e.NodeID()].Availability == request.Availability }), err
	})
}

// Rebalancing returns an event for each app that a request is about, and that has tasks or Pods which could move.
func Rebalancing(s *state.State, by state.Token, request schemas.Rebalance) ([]state.Event, error) {
	if key := (state.AppKey{Tenant: request.Tenant, Name: request.App}); request.App != "" && s.LiveApp(key) == nil {
		return nil, Missing(s, by, key.Object())
	}
	var events []state.Event
	for _, key := range slices.SortedFunc(maps.Keys(s.Apps), state.AppKey.Compare) {
		app := s.Apps[key]
		if (request.Tenant == "" || request.Tenant == key.Tenant) && (request.App == "" || request.App == key.Name) &&
			!app.Deleted && len(app.Tasks)+len(app.Division.OnClusters()) > 0 && !app.Spec.EveryNode && app.Run == nil {
			events = append(events, aboutApp(schemas.EventAppRebalancing, key, "its tasks move to even the spread"))
		}
	}
	return events, nil
}

// Rebalance has placement even the spread of some apps.
func (w *Writer) Rebalance(ctx context.Context, by state.Token, request schemas.Rebalance) error {
	return w.submit(ctx, by.Actor(), []string{"rebalance"}, func(s *state.State) ([]state.Event, error) { return Rebalancing(s, by, request) })
}

// CancelRebalance starts no further move.
func (w *Writer) CancelRebalance(ctx context.Context, actor string) (changes []schemas.Change, err error) {
	err = w.submit(AnsweringWith(ctx, &changes), actor, []string{"rebalance"}, func(s *state.State) (events []state.Event, _ error) {
		changes = []schemas.Change{}
		for _, key := range slices.SortedFunc(maps.Keys(s.Rebalancing), state.AppKey.Compare) {
			events = append(events, aboutApp(schemas.EventAppRebalanced, key, "it was cancelled"))
			changes = append(changes, schemas.Change{Kind: schemas.KindApp, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeConfigured})
		}
		return events, nil
	})
	return changes, err
}
