package workload

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// fill starts n more replicas in a group: first in the slots that were vacated there, and then in those whose volumes are there.
func (p *planner) fill(group Group, n int) {
	if n <= 0 || p.evicting {
		return
	}
	for _, ended := range p.vacated[group] {
		if n--; n < 0 {
			return
		}
		cause := schemas.CauseFailed
		switch {
		case ended.Evicted():
			cause = ended.StopCause
		case ended.Stopping() && ended.Node.Draining() && !ended.Revision.Template.Pinned() && group.Host == "":
			cause = schemas.CauseDrain
		case ended.Stopping():
			cause = schemas.CauseUpdate
		case ended.Status.State == schemas.TaskLost:
			cause = schemas.CauseNodeLost
		}
		if p.backedOff(ended) {
			p.Starts = append(p.Starts, Start{Group: group, Slot: ended.Placement.Slot, Cause: cause, Replaces: ended})
		}
	}
	p.findHomes()
	start := func(number int) {
		if n > 0 && !p.used(number) && p.app.Vacated[number] == nil && !p.completed(number) {
			p.Starts, n = append(p.Starts, Start{Group: group, Slot: number, Cause: schemas.CauseScale}), n-1
		}
	}
	for _, number := range p.homes[group] {
		start(number)
	}
	for ; n > 0; p.nextSlot++ {
		if !p.homed[p.nextSlot] {
			start(p.nextSlot)
		}
	}
}

// findHomes finds the slots that have volumes of their own, and their groups, if the app has more than one group.
func (p *planner) findHomes() {
	if p.homes != nil || p.app.Spec.Replicas != nil || !p.app.Revision.Template.Pinned() {
		return
	}
	groups := map[int]Group{}
	for id, nodes := range p.State.Volumes {
		rest, own := strings.CutPrefix(id.Name, p.app.Key.Name+".")
		_, digits, _ := strings.Cut(rest, ".")
		if number, err := strconv.Atoi(digits); own && err == nil && id.Tenant == p.app.Key.Tenant {
			for node := range nodes {
				if other, known := groups[number]; !known || GroupOf(p.app, node).Compare(other) < 0 {
					groups[number] = GroupOf(p.app, node)
				}
			}
		}
	}
	p.homes, p.homed = map[Group][]int{}, map[int]bool{}
	for _, number := range slices.Sorted(maps.Keys(groups)) {
		p.homes[groups[number]], p.homed[number] = append(p.homes[groups[number]], number), true
	}
}

// withhold keeps the tasks that have not ended within what each group, and the app, wants, and to one for each slot with a volume.
func (p *planner) withhold() {
	held, slots, all := map[Group]int{}, map[int]bool{}, 0
	for _, task := range p.app.Tasks {
		if group := GroupOf(p.app, task.Node.ID); p.reach[group] != Away {
			held[group], all = held[group]+1, all+1
		}
		slots[task.Placement.Slot] = slots[task.Placement.Slot] || task.Revision.Template.Pinned()
	}
	p.holdBack(func(s Start) bool {
		if held[s.Group] >= p.wants(s.Group) || all >= p.Desired || slots[s.Slot] {
			return true
		}
		held[s.Group], all = held[s.Group]+1, all+1
		return false
	})
}

func (p *planner) holdBack(waits func(Start) bool) {
	before := len(p.Starts)
	p.Starts = slices.DeleteFunc(p.Starts, waits)
	p.Withheld += before - len(p.Starts)
}

// recreate stops all of a group's outdated tasks together, once each may be, and starts no new one until they have ended.
func (p *planner) recreate() {
	old, unready, movable := map[Group]bool{}, map[Group]bool{}, map[string]bool{}
	for _, move := range p.Moves {
		movable[move.Replaces.ID] = true
	}
	for _, task := range p.app.Tasks {
		if group := GroupOf(p.app, task.Node.ID); !p.app.Current(task) && !lost(task) {
			old[group], unready[group] = true, unready[group] || !task.Stopping() && !movable[task.ID]
		}
	}
	p.Moves = slices.DeleteFunc(p.Moves, func(s Start) bool { return s.Cause == schemas.CauseUpdate && unready[s.Group] })
	p.holdBack(func(s Start) bool { return old[s.Group] && s.Revision.Number == p.app.Revision.Number })
}
