package state

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

// Demand is what an app counts for in its tenant's quota. One whose number follows the fleet counts the replicas that it has,
// as placement gives it no more than the quota allows, and one that scales by itself the most that it may have.
// A replica counts for no less than the task or Pod that it still runs.
func (a *App) Demand() kinds.Amounts {
	// Each slot has the revision that it should have, and one that it still runs.
	slots, sizes := map[int][2]*Revision{}, map[[2]*Revision]int{}
	for _, task := range SortedTasks(a.Tasks) {
		if !task.Orphan && !task.Stopping() && slots[task.Placement.Slot][1] == nil {
			slots[task.Placement.Slot] = [2]*Revision{a.Revision.At(task.Node.ID.Site), task.Revision}
		}
	}
	replicas, sum := len(slots), kinds.Amounts{}
	if a.Spec.Replicas != nil {
		if replicas = *a.Spec.Replicas; a.Spec.Autoscale != nil {
			replicas = a.Spec.Autoscale.MaxReplicas
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		if pair := slots[slot]; replicas > 0 && (pair[0].Hash != pair[1].Hash || a.Spec.Replicas == nil) {
			sizes[pair], replicas = sizes[pair]+1, replicas-1
		}
	}
	for _, share := range a.Division.OnClusters() {
		if runs, count := a.Numbered(share.Revision), min(share.Runs(), replicas); runs != nil && runs.Revision.Hash != a.Revision.Hash {
			sizes[[2]*Revision{a.Revision, runs.Revision}] += count
			replicas -= count
		}
	}
	for pair, count := range sizes {
		larger := kinds.AmountsOf(&pair[0].Template)
		for name, amount := range kinds.AmountsOf(&pair[1].Template) {
			larger[name] = max(larger[name], amount)
		}
		sum.Add(larger, count)
	}
	sum.Add(kinds.AmountsOf(&a.Revision.Template), replicas)
	return sum
}

// Demands sums those of a tenant's apps, but for any that skip is true of.
func (s *State) Demands(tenant string, skip func(AppKey) bool) kinds.Amounts {
	sum := kinds.Amounts{}
	for key, app := range s.Apps {
		if key.Tenant == tenant && !app.Deleted && (skip == nil || !skip(key)) {
			sum[kinds.Apps]++
			sum.Add(app.Demand(), 1)
		}
	}
	return sum
}
