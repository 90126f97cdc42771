package state

import "github.com/skerry-edge/skerry/internal/core/kinds"

// Demand is what an app counts for in its tenant's quota, and for how many tasks. One whose number
// follows the fleet counts the replicas that it has, as placement gives it no more than the quota allows.
func (a *App) Demand() (each kinds.Amounts, tasks int) {
	each = kinds.AmountsOf(&a.Revision.Template)
	if a.Spec.Replicas != nil {
		return each, *a.Spec.Replicas
	}
	slots := map[int]bool{}
	for _, task := range a.Tasks {
		if !task.Orphan && !task.Stopping() {
			slots[task.Placement.Slot] = true
		}
	}
	return each, len(slots)
}

// Demands sums those of a tenant's apps, but for any that skip is true of.
func (s *State) Demands(tenant string, skip func(AppKey) bool) kinds.Amounts {
	sum := kinds.Amounts{}
	for key, app := range s.Apps {
		if key.Tenant == tenant && !app.Deleted && (skip == nil || !skip(key)) {
			sum[kinds.Apps]++
			sum.Add(app.Demand())
		}
	}
	return sum
}
