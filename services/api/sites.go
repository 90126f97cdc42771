package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// SitePath names a site in a route.
type SitePath struct {
	Site string `path:"site"`
}

type siteChange[T any] struct {
	SitePath
	Body T
}

// changeSite answers with a site as a change has left it, without how its links are.
func (s *Server) changeSite(ctx context.Context, name string, change func(context.Context) error) (site schemas.Site, err error) {
	show := func(st *state.State) schemas.Site {
		return siteOf(st, name, slices.Collect(st.NodesOf(name)), time.Now())
	}
	err = change(intent.AnsweringAfter(ctx, show))
	s.view.Read(func(st *state.State) { site = show(st) })
	return site, err
}

func (s *Server) labelSite(ctx context.Context, in *siteChange[schemas.LabelChange]) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.LabelSite(ctx, actor(ctx), in.Site, in.Body) })
}

func (s *Server) holdSite(ctx context.Context, in *siteChange[schemas.Hold]) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.HoldSite(ctx, actor(ctx), in.Site, in.Body) })
}

func (s *Server) releaseSite(ctx context.Context, in *SitePath) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.ReleaseSite(ctx, actor(ctx), in.Site) })
}

func (s *Server) evacuateSite(ctx context.Context, in *SitePath) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.EvacuateSite(ctx, actor(ctx), in.Site) })
}

func (s *Server) timeSite(ctx context.Context, in *siteChange[schemas.Timings]) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.TimeSite(ctx, actor(ctx), in.Site, &in.Body) })
}

func (s *Server) untimeSite(ctx context.Context, in *SitePath) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.TimeSite(ctx, actor(ctx), in.Site, nil) })
}

func (s *Server) setWindow(ctx context.Context, in *siteChange[schemas.Window]) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.SetWindow(ctx, actor(ctx), in.Site, &in.Body) })
}

func (s *Server) unsetWindow(ctx context.Context, in *SitePath) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.SetWindow(ctx, actor(ctx), in.Site, nil) })
}

func (s *Server) setMirror(ctx context.Context, in *siteChange[schemas.Mirror]) (schemas.Site, error) {
	return s.changeSite(ctx, in.Site, func(ctx context.Context) error { return s.intents.SetMirror(ctx, actor(ctx), in.Site, in.Body) })
}

func siteOf(st *state.State, name string, nodes []*state.Node, at time.Time) schemas.Site {
	site := schemas.Site{Name: name, Labels: map[string]string{}, HeldUntil: st.SiteHolds[name], Timings: st.TimingsOf(name), SiteSettings: st.SiteSettings[name]}
	_, site.OwnTimings = st.SiteTimings[name]
	maps.Copy(site.Labels, st.SiteLabels[name])
	for _, node := range nodes {
		if node.Removed {
			continue
		}
		if site.Nodes++; node.State == schemas.NodeReady {
			site.Ready++
		}
		if node.Flapping(at) {
			site.Flapping++
		}
	}
	return site
}

func (s *Server) listSites(ctx context.Context, _ *struct{}) ([]schemas.Site, error) {
	offers, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamOffers})
	if err != nil {
		return nil, err
	}
	links, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamLatest, Filter: schemas.SubjectLatest + ".*.*." + string(schemas.ReportLink)})
	if err != nil {
		return nil, err
	}
	return read(ctx, s, func(st *state.State) ([]schemas.Site, error) {
		nodes, sites := map[string][]*state.Node{}, []schemas.Site{}
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(st.SiteLabels)), maps.Keys(st.SiteTimings)) {
			nodes[name] = nil
		}
		for id, node := range st.Nodes {
			if !node.Removed {
				nodes[id.Site] = append(nodes[id.Site], node)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(nodes)) {
			site := siteOf(st, name, nodes[name], now(ctx))
			addLinks(&site, nodes[name], offers, links)
			sites = append(sites, site)
		}
		return sites, nil
	})
}

func addLinks(site *schemas.Site, nodes []*state.Node, offers, links map[schemas.NodeID]bus.Message) {
	var trips []int64
	latest := func(node *state.Node, at time.Time, cause string) {
		if site.LastDisconnect == nil || at.After(site.LastDisconnect.Time) {
			site.LastDisconnect = &schemas.Disconnect{Node: node.ID.Host, Time: at.UTC(), Cause: cause}
		}
	}
	for _, node := range nodes {
		if r, err := report.Decode(schemas.ReportLink, links[node.ID].Data); err == nil {
			site.Reconnects += r.Link.Reconnects
			latest(node, links[node.ID].Time.Add(-time.Duration(r.Link.AgoMillis)*time.Millisecond), r.Link.Cause)
		}
		switch offer, err := report.DecodeOffer(offers[node.ID].Data); {
		case node.State != schemas.NodeReady && !node.LastLapse.IsZero():
			latest(node, node.LastLapse, "its offers stopped, and it has yet to come back and say why")
		case err == nil && offer.RoundTripMicros > 0:
			trips = append(trips, offer.RoundTripMicros)
		}
	}
	if slices.Sort(trips); len(trips) > 0 {
		site.RoundTripMillis = float64(trips[len(trips)/2]) / 1000
	}
}
