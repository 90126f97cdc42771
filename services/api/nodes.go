package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

type siteInput struct {
	Site string `query:"site" doc:"Only this site's"`
}

func (in *siteInput) nodes(st *state.State) []*state.Node {
	var nodes []*state.Node
	for _, id := range slices.SortedFunc(maps.Keys(st.Nodes), schemas.NodeID.Compare) {
		if node := st.LiveNode(id); node != nil && matches(in.Site, id.Site) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// lastOfEach returns the latest message of every node on a stream, or none to a request about the past.
func (s *Server) lastOfEach(ctx context.Context, source bus.Source) (map[schemas.NodeID]bus.Message, error) {
	if asOf(ctx) != nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	last := map[schemas.NodeID]bus.Message{}
	_, err := s.config.Bus.Stream(ctx, source.Stream) // fails at once where reading would wait
	if err == nil {
		err = s.config.Bus.Read(ctx, source, func(m bus.Message) error {
			if node, _, ok := schemas.ParseSubject(m.Subject); ok {
				last[node] = m
			}
			return nil
		})
	}
	if err != nil {
		return nil, unanswered(err)
	}
	return last, nil
}

func (s *Server) listNodes(ctx context.Context, in *siteInput) ([]schemas.Node, error) {
	offers, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamOffers})
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(st *state.State) ([]schemas.Node, error) {
		views := []schemas.Node{}
		for _, node := range in.nodes(st) {
			view := node.View(now(ctx))
			if offer, err := report.DecodeOffer(offers[node.ID].Data); err == nil && node.State == schemas.NodeReady {
				view.Load = loadOf(offer, node.Resource.Lines)
			}
			views = append(views, view)
		}
		return views, nil
	})
}

func loadOf(offer schemas.Offer, lines []schemas.Line) *schemas.Load {
	load := &schemas.Load{
		CPUPercent: offer.CPUPercent, MemoryPercent: offer.MemoryPercent, DiskPercent: offer.DiskPercent, LoadPercent: offer.LoadPercent,
		Traffic: map[string]schemas.Traffic{},
	}
	for i := range min(len(lines), len(offer.Traffic)) {
		load.Traffic[lines[i].ISP] = offer.Traffic[i]
	}
	return load
}

// NodePath names a node in a route.
type NodePath struct {
	Site string `path:"site"`
	Host string `path:"host"`
}

func (p NodePath) id() schemas.NodeID { return schemas.NodeID{Site: p.Site, Host: p.Host} }

type removeInput struct {
	NodePath
	DryRun bool `query:"dryRun" doc:"Only check that it could be"`
}

func (in *removeInput) dryRun() bool { return in.DryRun }

func (s *Server) removeNode(ctx context.Context, in *removeInput) (schemas.NodeID, error) {
	return in.id(), s.intents.RemoveNode(ctx, actor(ctx), in.id(), in.DryRun)
}

func (s *Server) revokeNode(ctx context.Context, in *NodePath) (schemas.Revoked, error) {
	return s.intents.RevokeNode(ctx, actor(ctx), in.id())
}

func (s *Server) listImages(ctx context.Context, in *siteInput) ([]schemas.NodeImage, error) {
	reports, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamLatest, Filter: schemas.SubjectLatest + ".*.*." + string(schemas.ReportImages)})
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(st *state.State) ([]schemas.NodeImage, error) {
		images := []schemas.NodeImage{}
		for _, node := range in.nodes(st) {
			for _, status := range imagesOf(reports[node.ID].Data, command.Pulls(st, node.ID.Site)) {
				images = append(images, schemas.NodeImage{Site: node.ID.Site, Node: node.ID.Host, ImageStatus: status})
			}
		}
		return images, nil
	})
}

// imagesOf is what a node last reported, with the pulls that it has yet to answer shown as waiting.
func imagesOf(stored []byte, pulls []schemas.ImagePull) []schemas.ImageStatus {
	var statuses []schemas.ImageStatus
	if r, err := report.Decode(schemas.ReportImages, stored); err == nil {
		statuses = r.Images.Images
	}
	for _, pull := range pulls {
		switch i := slices.IndexFunc(statuses, func(s schemas.ImageStatus) bool { return s.Image == pull.Image }); {
		case i < 0:
			statuses = append(statuses, schemas.ImageStatus{Image: pull.Image, State: schemas.ImageWaiting})
		case statuses[i].Request < pull.Request:
			statuses[i].State, statuses[i].Error = schemas.ImageWaiting, ""
		}
	}
	slices.SortFunc(statuses, func(a, b schemas.ImageStatus) int { return cmp.Compare(a.Image, b.Image) })
	return statuses
}

func (s *Server) pullImage(ctx context.Context, in *body[schemas.ImageRequest]) (schemas.ImageRequest, error) {
	return s.intents.PullImage(ctx, actor(ctx), in.Body)
}

func (s *Server) releaseImage(ctx context.Context, in *body[schemas.ImageRequest]) (schemas.ImageRequest, error) {
	return s.intents.ReleaseImage(ctx, actor(ctx), in.Body)
}
