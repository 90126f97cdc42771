package workload

import (
	"cmp"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// moreTries is how many nodes may fail to pull, beyond maxPulls, before an image that none has got is taken to be at fault.
const moreTries = 3

func pulling(task *state.Task) bool {
	return task.Ahead != nil && !task.Ahead.Done && task.Ahead.Error == ""
}

// pulled reports whether a task's node has the images of its successor, or cannot be asked to fetch them.
func (p *planner) pulled(task *state.Task) bool {
	if task.Ahead != nil && task.Ahead.Done {
		return true
	}
	node := task.Node
	return node.Resource == nil || !node.Resource.PullsAhead || node.Usage.CommandBytes+p.app.Revision.At(node.ID.Site).Bytes > command.MaxBytes
}

// pullAhead has the nodes of outdated tasks fetch the new images, whether or not their turn has come,
// and returns how many more nodes may pull. Until one has pulled, those that fail count too.
func (p *planner) pullAhead(tasks []*state.Task) (room int) {
	type wanted struct {
		*state.Task
		wave, inSite int
	}
	var due []wanted
	active, failing, inSite, proven := map[*state.Node]bool{}, map[*state.Node]bool{}, map[string]int{}, false
	for _, task := range tasks {
		switch node := task.Node; {
		case task.Orphan || task.Stopping() || node.State != schemas.NodeReady:
		case p.app.Current(task):
			old := p.State.Tasks[task.Placement.Replaces]
			if fetching := task.Status.State == schemas.TaskAssigned || task.Status.State == schemas.TaskPulling; fetching && old != nil && old.Node != node {
				active[node] = true
			}
			proven = proven || p.fresh(task) && task.Status.RuntimeID != ""
		case p.pulled(task):
			proven = true
		case pulling(task):
			active[node] = true
		case task.Ahead != nil:
			failing[node] = true
		case !node.Draining() || p.immovable(task) != "":
			due = append(due, wanted{task, p.sites[node.ID.Site].wave, inSite[node.ID.Site]})
			inSite[node.ID.Site]++
		}
	}
	room = cmp.Or(p.app.Spec.Strategy.MaxPulls, schemas.DefaultMaxPulls) - len(active)
	if !proven {
		room -= max(len(failing)-moreTries, 0)
	}
	if p.frozen() {
		return room
	}
	// Sites take turns, so that none has many pulls on its one link. Those where a pull has failed go last.
	failed := func(task wanted) int { return count(p.sites[task.Node.ID.Site].pullError != "") }
	slices.SortStableFunc(due, func(a, b wanted) int {
		return cmp.Or(failed(a)-failed(b), a.wave-b.wave, a.inSite-b.inSite, cmp.Compare(a.Node.ID.Site, b.Node.ID.Site))
	})
	for _, task := range due {
		if !active[task.Node] && !failing[task.Node] {
			if room <= 0 {
				continue
			}
			active[task.Node], room = true, room-1
		}
		p.Pulls = append(p.Pulls, task.Task)
	}
	return room
}
