package place

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// withinQuota leaves out the new replicas that an app which grows with the fleet has no
// quota for, and says why. A fixed number of replicas was held to the quota when it was applied.
func (j *job) withinQuota(starts []workload.Start) (allowed []workload.Start, reason string) {
	tenant := j.app.Key.Tenant
	quota := j.State.Tenants[tenant].Quota
	if len(quota) == 0 || len(starts) == 0 || j.app.Spec.Replicas != nil {
		return starts, ""
	}
	if j.demands == nil {
		j.demands = map[string]kinds.Amounts{}
	}
	if j.demands[tenant] == nil {
		j.demands[tenant] = j.State.Demands(tenant, nil)
	}
	used, names := j.demands[tenant], slices.Sorted(maps.Keys(quota))
	for _, start := range starts {
		if start.Cause == schemas.CauseScale || start.Replaces != nil && start.Replaces.Evicted() {
			each := kinds.AmountsOf(&start.Revision.Template)
			if i := slices.IndexFunc(names, func(name string) bool { return each[name] > 0 && each[name] > quota[name]-used[name] }); i >= 0 {
				reason = fmt.Sprintf("the tenant's quota of %s (%s) is used up", names[i], kinds.Format(names[i], quota[names[i]]))
				continue
			}
			used.Add(each, 1)
		}
		allowed = append(allowed, start)
	}
	return allowed, reason
}
