package place

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

var wholeFleet = map[workload.Group]workload.Reach{{}: workload.Included}

// reach finds the groups that want replicas: those with a node that the app's selectors,
// the node's taints and the policy allow. Only the selectors take away a group where the app
// already runs, and not those that read a MetricLabel, which comes and goes. A policy that
// fails leaves replicas pending. The refusals say why no group does, if none does and the app wants any.
func (j *job) reach() (map[workload.Group]workload.Reach, []schemas.Refusal) {
	if j.app.Deleted || j.app.Spec.Replicas != nil {
		return wholeFleet, nil
	}
	j.index()
	// running is true of the groups with a task of this revision, and false of those with only older ones.
	running := map[workload.Group]bool{}
	note := func(task *state.Task) {
		group := workload.GroupOf(j.app, task.Node.ID)
		running[group] = running[group] || j.app.Current(task)
	}
	for _, task := range j.app.Tasks {
		if !task.Orphan && (!task.Stopping() || task.StopCause == schemas.CauseMakeRoom) {
			note(task)
		}
	}
	for _, task := range j.app.Vacated {
		if task.StopCause != schemas.CauseTainted && task.StopCause != schemas.CauseEmptied {
			note(task)
		}
	}
	measured := slices.ContainsFunc(slices.Collect(maps.Values(j.State.Metrics)), j.selectsBy)

	reach, excluded := map[workload.Group]workload.Reach{}, refusals{}
	wanted := j.app.Spec.EveryNode || j.app.Wants("") > 0
	for _, n := range j.nodes {
		group := workload.GroupOf(j.app, n.ID)
		if reach[group] == workload.Included {
			continue
		}
		current, runs := running[group]
		r := j.lines(n)
		if r.obstacle == fits && (!current || !measured) {
			r = j.firstOf([]check{(*job).nodeSelector, (*job).nodeAffinity}, n)
		}
		if r.obstacle == fits && n.State == schemas.NodeLost {
			reach[group], r = workload.Away, j.ability(n)
		}
		if r.obstacle == fits && !runs {
			r = j.taints(n)
		}
		if r.obstacle == fits && !runs {
			if _, verdict := j.evaluate(n); verdict.obstacle == denied {
				r = verdict
			}
		}
		if r.obstacle != fits {
			excluded.add(r, 1, int32(n.index))
			continue
		}
		reach[group], wanted = workload.Included, false
	}
	if !wanted {
		return reach, nil
	}
	return reach, j.summary(excluded)
}
