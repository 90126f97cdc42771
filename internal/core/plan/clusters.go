package plan

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/divide"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// divider returns a step that divides the apps on clusters, and has their Pods do as they are told.
func (r *run) divider(ctx context.Context, under *policy.Policy) func() {
	d := divide.Rehearsal(r.State)
	in := divide.Input{State: r.State, Policy: under, Now: r.Now, Reports: map[string]*bundle.Report{}, Offers: make(map[schemas.NodeID]schemas.Offer, len(r.Offers))}
	for name, load := range r.Loads {
		in.Reports[name] = &bundle.Report{Load: load}
	}
	for id, heard := range r.Offers {
		in.Offers[id] = heard.Offer
	}
	clustered := divide.Needed(r.State)
	return func() {
		if !clustered {
			return
		}
		applied := r.State.Assume(state.Clusters, r.Now.Add(-longAgo), d.Decide(ctx, in)...)
		for _, a := range applied {
			if a.Event.Type == schemas.EventAppDivided {
				r.app(a.Event.AppKey())
			}
		}
		r.todo.Note(r.State, applied)
	}
}

func (r *run) loseCluster(name string) error {
	cluster := r.State.Clusters[name]
	if cluster == nil {
		return fmt.Errorf("--without: the fleet has no cluster %.130q; see skerry get clusters", name)
	}
	r.assume(state.Clusters, []state.Event{{Type: schemas.EventClusterLost, EventData: schemas.EventData{Cluster: name, UID: cluster.UID}}})
	return nil
}

// clusterObjections lists the shares that a policy would not give again, each as one task.
func (f Fleet) clusterObjections(ctx context.Context, under *policy.Policy) (objections []schemas.Objection, checked int) {
	for _, app := range f.State.Apps {
		for _, share := range app.Division.OnClusters() {
			input := &policy.App{Template: &app.Numbered(share.Revision).Revision.Template, Priority: app.Spec.Priority}
			verdict := under.Evaluate(ctx, input, divide.Node(f.State.Clusters[share.Cluster], f.Loads[share.Cluster]))
			reason := verdict.Denial
			if verdict.Err != nil {
				reason = "the policy failed: " + verdict.Err.Error()
			}
			if checked += share.Replicas; reason != "" && share.Replicas > 0 {
				objections = append(objections, schemas.Objection{
					Tenant: app.Key.Tenant, App: app.Key.Name, Task: units.Count(share.Replicas, "Pod"), Site: "cluster", Node: share.Cluster, Reason: reason,
				})
			}
		}
	}
	return objections, checked
}
