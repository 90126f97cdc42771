package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Diff says which running tasks, and which stored apps, another policy would refuse.
func (f Fleet) Diff(ctx context.Context, current, next *policy.Policy) schemas.PolicyDiff {
	diff := schemas.PolicyDiff{From: current.Version(), To: next.Version(), Tasks: []schemas.Objection{}, Apps: []schemas.Objection{}}
	placer, in := f.Placer(current)
	before, _ := placer.Objections(ctx, in)
	sharesBefore, _ := f.clusterObjections(ctx, current)
	subject := func(o schemas.Objection) schemas.Objection {
		o.Reason = ""
		return o
	}
	already := map[schemas.Objection]bool{}
	for _, objection := range append(before, sharesBefore...) {
		already[subject(objection)] = true
	}
	in.Policy = next
	after, checked := placer.Objections(ctx, in)
	sharesAfter, pods := f.clusterObjections(ctx, next)
	diff.Checked = checked + pods
	for _, objection := range append(after, sharesAfter...) {
		objection.Already = already[subject(objection)]
		diff.Tasks = append(diff.Tasks, objection)
	}
	slices.SortFunc(diff.Tasks, func(a, b schemas.Objection) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.App, b.App), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Task, b.Task))
	})

	for _, key := range slices.SortedFunc(maps.Keys(f.State.Apps), state.AppKey.Compare) {
		if object := f.State.Objects[key.Object()]; object != nil {
			if reason := next.Admit(ctx, object.Manifest); reason != "" {
				diff.Apps = append(diff.Apps, schemas.Objection{
					Tenant: key.Tenant, App: key.Name, Reason: reason, Already: current.Admit(ctx, object.Manifest) != "",
				})
			}
		}
	}
	return diff
}
