package state

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// State returns a new state, equal to that of which the snapshot was taken.
func (p *Snapshot) State() *State {
	s, h := New(), &p.head
	s.Seq, s.Fleet, s.Timings, s.PolicySeq, s.Servers, s.Archived, s.Held = h.Seq, h.Fleet, h.Timings, h.PolicySeq, h.Servers, h.Archived, h.Held
	s.Members, s.Relabelled, s.NodesChanged, s.Revoked, s.void = h.Changes[0], h.Changes[1], h.Changes[2], byNodeID(h.Revoked), slices.Clone(h.Void)
	if s.Policies = slices.Clone(h.Policies); len(s.Policies) > 0 {
		s.Policy = s.Policies[len(s.Policies)-1].Policy
	}
	maps.Copy(s.Heads, h.Heads)
	maps.Copy(s.Epochs, h.Epochs)
	maps.Copy(s.Tokens, h.Tokens)
	maps.Copy(s.SiteLabels, h.SiteLabels)
	maps.Copy(s.SiteTimings, h.SiteTimings)
	maps.Copy(s.SiteHolds, h.SiteHolds)
	maps.Copy(s.SiteSettings, h.SiteSettings)
	maps.Copy(s.secrets, h.Secrets)
	maps.Copy(s.Retired, h.Retired)
	maps.Copy(s.Networks, h.Networks)
	maps.Copy(s.Gateways, h.Gateways)
	maps.Copy(s.Orders, h.Orders)
	maps.Copy(s.Clusters, h.Clusters)
	maps.Copy(s.Webhooks, h.Webhooks)
	s.Readdressed, s.Deliveries, s.Exports, s.Git = h.Readdressed, h.Deliveries.clone(), h.Exports.clone(), h.Git.clone()
	for _, receipt := range h.Receipts {
		s.receipts.add(receipt)
	}
	for _, volume := range h.Volumes {
		s.setVolume(volume)
	}
	for _, pull := range h.Pulls {
		s.Pulls[pull.ImageRequest] = pull.Seq
	}
	for _, object := range p.objects {
		key := KeyOf(object.Manifest)
		s.Objects[key] = &object
		// Each was resolved when it was folded.
		switch m := h.Metrics[key.Name]; key.Kind {
		case schemas.KindTenant:
			s.Tenants[key.Name], _ = kinds.ResolveTenant(object.Manifest)
		case schemas.KindNetworkPolicy, schemas.KindService:
			s.setRule(key, &object.Manifest)
		case schemas.KindRoute:
			s.setRoute(key, &object.Manifest)
		case schemas.KindClusterGrant:
			s.setGrant(key.Name, &object.Manifest)
		case schemas.KindAddressPool:
			s.setPool(key.Name, &object.Manifest)
		case schemas.KindMetricLabel:
			label, _ := kinds.ResolveMetricLabel(object.Manifest)
			s.Metrics[key.Name] = &Metric{label, m.Generation, m.State, m.Since, m.Message, byNodeID(m.Readings)}
		}
	}
	p.restoreTasks(s)
	return s
}

func (p *Snapshot) restoreTasks(s *State) {
	revisions, nodes, tasks := make([]*Revision, len(p.revisions)), make([]*Node, len(p.nodes)), make([]*Task, len(p.tasks))
	for i, r := range p.revisions {
		revisions[i] = &Revision{Number: r.Number, Template: r.Template, Hash: r.Hash, Bytes: r.Bytes}
		for site, at := range r.SitesAt {
			if revisions[i].Sites == nil {
				revisions[i].Sites = map[string]*Revision{}
			}
			revisions[i].Sites[site] = revisions[at]
		}
	}
	for i := range p.nodes {
		node := new(p.nodes[i].Node)
		if nodes[i], node.Tasks, node.Zombies = node, map[string]*Task{}, maps.Clone(node.Zombies); !p.nodes[i].Gone {
			s.Nodes[node.ID] = node
			for _, block := range node.Blocks {
				s.Owned[block.ID] = true
			}
		}
		if !node.Removed {
			s.NodeKeys[node.Key] = node
		}
	}
	for i := range p.tasks {
		tasks[i] = new(p.tasks[i].Task)
		tasks[i].Node, tasks[i].Revision = nodes[p.tasks[i].NodeAt], revisions[p.tasks[i].RevisionAt]
	}
	for _, stored := range p.apps {
		app := new(stored.App)
		app.Revision, app.Tasks, app.Vacated, app.Failed = revisions[stored.RevisionAt], map[string]*Task{}, map[int]*Task{}, byNodeID(stored.FailedOn)
		for slot, at := range stored.VacatedAt {
			app.Vacated[slot] = tasks[at]
		}
		app.History, app.Run = slices.Clone(app.History), app.Run.clone()
		for i, at := range stored.HistoryAt {
			app.History[i].Revision = revisions[at]
		}
		if len(app.History) == 0 {
			app.History = []Version{{Revision: app.Revision}}
		}
		if object := s.Objects[app.Key.Object()]; object != nil {
			app.Version().Manifest = new(object.Manifest)
		}
		s.setRebalancing(app, app.Rebalancing)
		if s.Apps[app.Key] = app; app.Pending.Count > 0 {
			s.Pending[app.Key] = true
		}
	}
	s.Tasks = make(map[string]*Task, len(tasks))
	for i, task := range tasks {
		if !p.tasks[i].Past {
			s.addTask(s.Apps[task.App], task)
		}
	}
	for _, at := range p.head.Ended {
		s.Ended = append(s.Ended, tasks[at])
	}
	for _, at := range p.head.Kept {
		tasks[at].Node.keep(tasks[at])
	}
}
