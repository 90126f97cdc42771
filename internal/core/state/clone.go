package state

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// Clone returns a state to try things on. It shares only what the fold never changes in place.
func (s *State) Clone() *State {
	c := *s
	c.Heads, c.Epochs, c.Tokens, c.Pulls = maps.Clone(s.Heads), maps.Clone(s.Epochs), maps.Clone(s.Tokens), maps.Clone(s.Pulls)
	c.SiteLabels, c.Policies, c.Pending = maps.Clone(s.SiteLabels), slices.Clone(s.Policies), maps.Clone(s.Pending)
	c.Tenants, c.SiteTimings, c.SiteHolds, c.Revoked = maps.Clone(s.Tenants), maps.Clone(s.SiteTimings), maps.Clone(s.SiteHolds), maps.Clone(s.Revoked)
	c.Rebalancing, c.Volumes, c.SiteSettings = maps.Clone(s.Rebalancing), maps.Clone(s.Volumes), maps.Clone(s.SiteSettings)
	c.Pools, c.Rules, c.Owned, c.Retired, c.Networks = maps.Clone(s.Pools), maps.Clone(s.Rules), maps.Clone(s.Owned), maps.Clone(s.Retired), maps.Clone(s.Networks)
	c.Ended, c.parts, c.void, c.receipts, c.secrets = nil, Parts{}, nil, receipts{}, maps.Clone(s.secrets)
	for id, nodes := range s.Volumes {
		c.Volumes[id] = maps.Clone(nodes)
	}
	c.Routes, c.Gateways, c.Orders, c.Departing = maps.Clone(s.Routes), maps.Clone(s.Gateways), maps.Clone(s.Orders), maps.Clone(s.Departing)
	for tenant, routes := range s.Routes {
		c.Routes[tenant] = maps.Clone(routes)
	}
	c.Clusters, c.Grants, c.Deliveries, c.Exports, c.Git = maps.Clone(s.Clusters), maps.Clone(s.Grants), s.Deliveries.clone(), s.Exports.clone(), s.Git.clone()
	c.Webhooks = maps.Clone(s.Webhooks)
	c.Objects = cloneEach(s.Objects, func(*Object) {})
	c.Metrics = cloneEach(s.Metrics, func(m *Metric) { m.Readings = maps.Clone(m.Readings) })

	c.NodeKeys = make(map[string]*Node, len(s.NodeKeys))
	c.Nodes = cloneEach(s.Nodes, func(n *Node) {
		n.Tasks, n.Usage, n.Zombies = make(map[string]*Task, len(n.Tasks)), *n.Usage.Clone(), maps.Clone(n.Zombies)
		if n.Kept = maps.Clone(n.Kept); !n.Removed {
			c.NodeKeys[n.Key] = n
		}
	})
	c.Apps = cloneEach(s.Apps, func(app *App) {
		app.Tasks, app.Failed = make(map[string]*Task, len(app.Tasks)), maps.Clone(app.Failed)
		app.History, app.Run = slices.Clone(app.History), app.Run.clone()
		app.Vacated = cloneEach(app.Vacated, func(t *Task) { t.Node = &Node{ID: t.Node.ID, State: schemas.NodeLost} })
	})
	c.Tasks = cloneEach(s.Tasks, func(t *Task) {
		t.Node = c.Nodes[t.Node.ID]
		t.Node.Tasks[t.ID], c.Apps[t.App].Tasks[t.ID] = t, t
	})
	return &c
}

func cloneEach[K comparable, V any](values map[K]*V, finish func(*V)) map[K]*V {
	if values == nil {
		return nil
	}
	clones := make(map[K]*V, len(values))
	for key, value := range values {
		clones[key] = new(*value)
		finish(clones[key])
	}
	return clones
}
