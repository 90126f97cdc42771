package match

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// foreverSeconds keeps a toleration's time within a Duration.
const foreverSeconds = 1<<31 - 1

func tolerates(t schemas.Toleration, taint *schemas.Taint) bool {
	return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == schemas.OpExists || t.Value == taint.Value)
}

// Tolerated reports whether any toleration is for a taint.
func Tolerated(tolerations []schemas.Toleration, taint *schemas.Taint) bool {
	return slices.ContainsFunc(tolerations, func(t schemas.Toleration) bool { return tolerates(t, taint) })
}

// Barring returns the first taint that keeps new tasks off a node, or nil.
func Barring(tolerations []schemas.Toleration, taints []schemas.Taint) *schemas.Taint {
	for i := range taints {
		if taints[i].Effect != schemas.PreferNoSchedule && !Tolerated(tolerations, &taints[i]) {
			return &taints[i]
		}
	}
	return nil
}

// Discouraging counts the PreferNoSchedule taints that are not tolerated.
func Discouraging(tolerations []schemas.Toleration, taints []schemas.Taint) int {
	count := 0
	for i := range taints {
		if taints[i].Effect == schemas.PreferNoSchedule && !Tolerated(tolerations, &taints[i]) {
			count++
		}
	}
	return count
}

// Evicting returns the NoExecute taint that ends a task first, and when; or nil if none ever does.
// A toleration's seconds count from the taint or from since, whichever is later.
func Evicting(tolerations []schemas.Toleration, taints []schemas.Taint, since time.Time) (first *schemas.Taint, at time.Time) {
	for i := range taints {
		taint, seconds := &taints[i], 0
		if taint.Effect != schemas.NoExecute {
			continue
		}
		if found := slices.IndexFunc(tolerations, func(t schemas.Toleration) bool { return tolerates(t, taint) }); found >= 0 {
			if tolerations[found].Seconds == nil {
				continue
			}
			seconds = min(*tolerations[found].Seconds, foreverSeconds)
		}
		var ends time.Time
		if seconds > 0 {
			ends = slices.MaxFunc([]time.Time{taint.Added, since}, time.Time.Compare).Add(time.Duration(seconds) * time.Second)
		}
		if first == nil || ends.Before(at) {
			first, at = taint, ends
		}
	}
	return first, at
}
