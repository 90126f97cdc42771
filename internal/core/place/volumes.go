package place

import (
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// home narrows a start's group to the node that has its volumes, if any has, or says why it can go nowhere.
func (j *job) home(start workload.Start) (home workload.Group, obstacle string) {
	home = start.Group
	var first schemas.VolumeID
	for id := range state.VolumesOf(j.template, start.Slot) {
		holders, deleting := j.holders(id, start.Group)
		if deleting {
			return home, "its volume " + id.Name + " is being deleted"
		}
		switch {
		case len(holders) == 0, first.Name != "" && slices.Contains(holders, home):
			continue
		case first.Name != "":
			return home, fmt.Sprintf("its volume %s is on %s, and %s on %s; do without one, or delete it", first.Name, home, id.Name, holders[0])
		case start.Replaces != nil && slices.Contains(holders, start.Replaces.Node.ID):
			home = start.Replaces.Node.ID
		default:
			home = holders[0]
		}
		if first = id; j.State.LiveNode(home) == nil {
			return home, fmt.Sprintf("its volume %s is on %s, which has left the fleet; have that join again, or start afresh with skerry delete volume %[1]s", id.Name, home)
		}
	}
	return home, ""
}

// holders has the nodes of a group that have a volume, in order, and whether one that is in touch is deleting it.
func (j *job) holders(id schemas.VolumeID, group workload.Group) (holders []schemas.NodeID, deleting bool) {
	volumes := j.State.Volumes[id]
	note := func(at schemas.NodeID) {
		if volume, has := volumes[at]; has && !volume.Deleting {
			holders = append(holders, at)
		} else if node := j.State.LiveNode(at); has && node != nil && node.State == schemas.NodeReady {
			deleting = true
		}
	}
	if group.Host != "" {
		note(group)
		return holders, deleting
	}
	for at := range volumes {
		if workload.GroupOf(j.app, at) == group {
			note(at)
		}
	}
	slices.SortFunc(holders, schemas.NodeID.Compare)
	if made, ok := j.made[madeVolume{id, group}]; ok {
		holders = append(holders, made)
	}
	return holders, deleting
}

// madeVolume is a volume as the apps with one kind of group find it.
type madeVolume struct {
	schemas.VolumeID
	workload.Group
}

// makeVolumes has the rest of the pass know where a new task's volumes are.
func (j *job) makeVolumes(slot int, node schemas.NodeID) {
	for id := range state.VolumesOf(j.template, slot) {
		if j.made == nil {
			j.made = map[madeVolume]schemas.NodeID{}
		}
		j.made[madeVolume{VolumeID: id}], j.made[madeVolume{id, workload.Group{Site: node.Site}}] = node, node
	}
}
