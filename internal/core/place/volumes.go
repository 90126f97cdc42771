package place

import (
	"fmt"
	"maps"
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
		holders := slices.Clone(j.made[id])
		for _, volume := range slices.SortedFunc(maps.Values(j.State.Volumes[id]), func(a, b state.Volume) int { return a.Node.Compare(b.Node) }) {
			node := j.State.LiveNode(volume.Node)
			if !volume.Deleting {
				holders = append(holders, volume.Node)
			} else if workload.GroupOf(j.app, volume.Node) == start.Group && node != nil && node.State == schemas.NodeReady {
				return home, "its volume " + id.Name + " is being deleted"
			}
		}
		holders = slices.DeleteFunc(holders, func(node schemas.NodeID) bool { return workload.GroupOf(j.app, node) != start.Group })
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

// makeVolumes has the rest of the pass know where a new task's volumes are.
func (j *job) makeVolumes(slot int, node schemas.NodeID) {
	for id := range state.VolumesOf(j.template, slot) {
		if j.made == nil {
			j.made = map[schemas.VolumeID][]schemas.NodeID{}
		}
		if !slices.Contains(j.made[id], node) {
			j.made[id] = append(j.made[id], node)
		}
	}
}
