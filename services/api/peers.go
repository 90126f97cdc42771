package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) listPeers(ctx context.Context, in *siteInput) ([]schemas.NodePeer, error) {
	site := "*"
	if schemas.CheckName(in.Site) == nil {
		site = in.Site
	}
	reports, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamLatest, Filter: schemas.SubjectLatest + "." + site + ".*." + string(schemas.ReportPeers)})
	if err != nil {
		return nil, err
	}
	decoded := map[schemas.NodeID]schemas.Report{}
	for id, stored := range reports {
		if r, err := report.Decode(schemas.ReportPeers, stored.Data); err == nil {
			decoded[id] = r
		}
	}
	return read(ctx, s, func(st *state.State) ([]schemas.NodePeer, error) {
		peers := []schemas.NodePeer{}
		for _, node := range in.nodes(st) {
			// A node that has ceased to be routed does not take back its last report.
			r, found := decoded[node.ID]
			if !found || node.Resource == nil || node.Resource.Network == nil || node.Resource.Network.Mode != schemas.NetworkRouted {
				continue
			}
			for _, peer := range r.Peers.Peers {
				peers = append(peers, schemas.NodePeer{Site: node.ID.Site, Node: node.ID.Host, Peer: peer, Stale: node.State != schemas.NodeReady})
			}
		}
		return peers, nil
	})
}
