package state

import (
	"maps"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

// Demand is what an app counts for in its tenant's quota. One whose number follows the fleet counts the replicas that
// it has, as placement gives it no more than the quota allows. A replica counts for no less than the task that it still runs.
func (a *App) Demand() kinds.Amounts {
	each, slots, outdated := kinds.AmountsOf(&a.Revision.Template), map[int]bool{}, map[int]bool{}
	largest, seen := maps.Clone(each), map[*Revision]bool{}
	for _, task := range a.Tasks {
		if task.Orphan || task.Stopping() {
			continue
		}
		if slots[task.Placement.Slot] = true; task.Revision.Hash == a.Revision.Hash {
			continue
		}
		if outdated[task.Placement.Slot] = true; !seen[task.Revision] {
			seen[task.Revision] = true
			for name, amount := range kinds.AmountsOf(&task.Revision.Template) {
				largest[name] = max(largest[name], amount)
			}
		}
	}
	replicas, sum := len(slots), kinds.Amounts{}
	if a.Spec.Replicas != nil {
		replicas = *a.Spec.Replicas
	}
	sum.Add(largest, min(len(outdated), replicas))
	sum.Add(each, max(replicas-len(outdated), 0))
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
