package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func volumeView(volume state.Volume, tasks []string) schemas.Volume {
	return schemas.Volume{VolumeID: volume.VolumeID, Site: volume.Node.Site, Node: volume.Node.Host, Created: volume.Created, Tasks: tasks, Deleting: volume.Deleting}
}

func (s *Server) listVolumes(ctx context.Context, in *appsInput) ([]schemas.Volume, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.Volume, error) {
		views := []schemas.Volume{}
		for id, nodes := range st.Volumes {
			for _, volume := range nodes {
				if matches(within(ctx, in.Tenant), id.Tenant) {
					views = append(views, volumeView(volume, st.Users(volume)))
				}
			}
		}
		slices.SortFunc(views, func(a, b schemas.Volume) int {
			return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Node, b.Node))
		})
		return views, nil
	})
}

type deleteVolumeInput struct {
	ObjectPath
	Node string `query:"node" doc:"SITE/HOST, if several nodes have one of that name"`
	All  bool   `query:"all" doc:"On every node that has one"`
}

func (s *Server) deleteVolume(ctx context.Context, in *deleteVolumeInput) ([]schemas.Volume, error) {
	return s.intents.DeleteVolume(ctx, actor(ctx), schemas.VolumeID{Tenant: in.Tenant, Name: in.Name}, in.Node, in.All)
}

// showDeleted also judges the answer to a repeat, as a deletion that the fold has voided still leaves its receipt.
func (s *Server) showDeleted(_ context.Context, deleted []schemas.Volume) (_ []schemas.Volume, err error) {
	s.view.Read(func(st *state.State) { err = intent.Spared(st, deleted) })
	return deleted, err
}
