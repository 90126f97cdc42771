package state

import (
	"iter"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Volume is a lasting one, on one node. An app that runs in each site has one of the same name in each.
type Volume struct {
	schemas.VolumeID
	Node    schemas.NodeID `json:"node"`
	Created time.Time      `json:"created"`
	// Deleting is set until its node has removed it.
	Deleting bool `json:"deleting,omitzero"`
}

// VolumesOf yields the lasting volumes of a task in a slot.
func VolumesOf(template *schemas.Template, slot int) iter.Seq[schemas.VolumeID] {
	return func(yield func(schemas.VolumeID) bool) {
		for i := range template.Volumes {
			if id, lasting := template.Lasting(&template.Volumes[i], slot); lasting && !yield(id) {
				return
			}
		}
	}
}

// Mounts reports whether the task has a lasting volume.
func (t *Task) Mounts(volume schemas.VolumeID) bool {
	return slices.Contains(slices.Collect(VolumesOf(&t.Revision.Template, t.Placement.Slot)), volume)
}

// Users names the tasks that have a volume, in order.
func (s *State) Users(volume Volume) []string {
	users := []string{}
	if node := s.Nodes[volume.Node]; node != nil {
		for id, task := range node.Tasks {
			if task.Mounts(volume.VolumeID) {
				users = append(users, id)
			}
		}
	}
	slices.Sort(users)
	return users
}

func (s *State) setVolume(volume Volume) {
	if s.Volumes[volume.VolumeID] == nil {
		s.Volumes[volume.VolumeID] = map[schemas.NodeID]Volume{}
	}
	s.Volumes[volume.VolumeID][volume.Node] = volume
}

func (s *State) forgetVolume(id schemas.VolumeID, node schemas.NodeID) {
	if delete(s.Volumes[id], node); len(s.Volumes[id]) == 0 {
		delete(s.Volumes, id)
	}
}

// makeVolumes gives a new task those that it lacks, unless one is being deleted.
func (s *State) makeVolumes(task *Task) bool {
	volumes := VolumesOf(&task.Revision.Template, task.Placement.Slot)
	for id := range volumes {
		if s.Volumes[id][task.Node.ID].Deleting {
			return false
		}
	}
	for id := range volumes {
		if _, made := s.Volumes[id][task.Node.ID]; !made {
			s.setVolume(Volume{VolumeID: id, Node: task.Node.ID, Created: task.Created})
		}
	}
	return true
}

func (s *State) applyVolume(a *Applied) bool {
	e := a.Event
	volume, known := s.Volumes[schemas.VolumeID{Tenant: e.Tenant, Name: e.Name}][e.NodeID()]
	deletes, node := e.Type == schemas.EventVolumeDeleted, s.LiveNode(e.NodeID())
	switch {
	case !known || volume.Deleting == deletes || len(s.Users(volume)) > 0:
		return false
	case node == nil:
		s.forgetVolume(volume.VolumeID, volume.Node)
	case deletes:
		volume.Deleting, node.Drop, node.Revision = true, append(slices.Clip(node.Drop), volume.VolumeID), s.Seq
		s.setVolume(volume)
		s.releaseOn(a, node, func(task *Task) bool { return task.Mounts(volume.VolumeID) })
	default:
		node.Drop, node.Revision = slices.DeleteFunc(slices.Clone(node.Drop), func(id schemas.VolumeID) bool { return id == volume.VolumeID }), s.Seq
		s.forgetVolume(volume.VolumeID, volume.Node)
	}
	return true
}
