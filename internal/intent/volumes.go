package intent

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// DeleteVolume has the data of a volume that no task mounts removed: on one node, on all, or on the only one that has it.
// A task may be placed on it meanwhile, so the caller asks Spared.
func (w *Writer) DeleteVolume(ctx context.Context, actor string, id schemas.VolumeID, node string, all bool) (deleted []schemas.Volume, err error) {
	err = w.submit(AnsweringWith(ctx, &deleted), actor, []string{touchOf(state.ObjectKey{Tenant: id.Tenant})}, func(s *state.State) (events []state.Event, _ error) {
		deleted = nil
		for _, at := range slices.SortedFunc(maps.Keys(s.Volumes[id]), schemas.NodeID.Compare) {
			volume := s.Volumes[id][at]
			if node != "" && node != at.String() && node != at.Host {
				continue
			}
			if users := s.Users(volume); len(users) > 0 {
				return nil, Refuse(Conflict, "the volume %s on %s is mounted by %.200s; delete or change that app first, and let its tasks end", id.Name, at, strings.Join(users, ", "))
			}
			view := schemas.Volume{VolumeID: id, Site: at.Site, Node: at.Host, Created: volume.Created, Tasks: []string{}, Deleting: true}
			if deleted = append(deleted, view); !volume.Deleting {
				event := aboutNode(schemas.EventVolumeDeleted, at)
				event.Tenant, event.Name, event.Message = id.Tenant, id.Name, "the volume "+id.Name+" is to be removed"
				events = append(events, event)
			}
		}
		switch {
		case len(deleted) == 0:
			return nil, Refuse(NotFound, "volume %.130q not found in tenant %.80q, or not on that node; see skerry get volumes", id.Name, id.Tenant)
		case len(deleted) > 1 && !all:
			return nil, Refuse(Conflict, "%d nodes have a volume %s; name one with --node SITE/HOST, or say --all", len(deleted), id.Name)
		}
		return events, nil
	})
	return deleted, err
}

// Spared is the refusal for a deletion that a placement has overtaken, on any state from its record on.
func Spared(s *state.State, deleted []schemas.Volume) error {
	for _, volume := range deleted {
		at := schemas.NodeID{Site: volume.Site, Host: volume.Node}
		if now, there := s.Volumes[volume.VolumeID][at]; there && !now.Deleting && now.Created.Equal(volume.Created) {
			return Refuse(Conflict, "the volume %s on %s was mounted meanwhile, and stays; once it is free, delete it again, with a new idempotency key if you gave one", volume.Name, at)
		}
	}
	return nil
}
