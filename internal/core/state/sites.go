package state

import (
	"iter"

	"github.com/skerry-edge/skerry/schemas"
)

// TimingsOf returns those in force for a site.
func (s *State) TimingsOf(site string) schemas.Timings {
	if own, ok := s.SiteTimings[site]; ok {
		own.UsageEveryMillis = s.Timings.UsageEveryMillis
		return own
	}
	return s.Timings
}

// SiteHeld reports whether the operator has frozen a site.
func (s *State) SiteHeld(site string) bool {
	_, held := s.SiteHolds[site]
	return held
}

// NodesOf yields the nodes of a site or, if that is empty, of all, in no order.
func (s *State) NodesOf(site string) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for id, node := range s.Nodes {
			if (site == "" || id.Site == site) && !yield(node) {
				return
			}
		}
	}
}

func (s *State) applySite(a *Applied) bool {
	e := a.Event
	switch e.Type {
	case schemas.EventSiteLabelled:
		return s.labelSite(a)
	case schemas.EventSiteConfigured:
		if delete(s.SiteTimings, e.Site); e.Timings != nil {
			s.SiteTimings[e.Site] = *e.Timings
		}
		s.retime(e.Site)
	case schemas.EventSiteSet:
		if s.SiteSettings[e.Site] = *e.Settings; e.Settings.Window == nil && len(e.Settings.Mirrors) == 0 {
			delete(s.SiteSettings, e.Site)
		}
		s.reviseSite(e.Site)
	case schemas.EventSiteHeld:
		s.SiteHolds[e.Site] = e.Until
	case schemas.EventSiteReleased:
		// The reconciler names the hold that has run out, which the operator may have lengthened meanwhile.
		if !s.SiteHeld(e.Site) || !e.Until.IsZero() && !e.Until.Equal(s.SiteHolds[e.Site]) {
			return false
		}
		delete(s.SiteHolds, e.Site)
	case schemas.EventSiteEvacuated:
		delete(s.SiteHolds, e.Site)
	default:
		return false
	}
	for node := range s.NodesOf(e.Site) {
		switch e.Type {
		case schemas.EventSiteEvacuated:
			node.Evacuated = node.State != schemas.NodeReady
		case schemas.EventSiteHeld:
			node.Evacuated = false
		default:
		}
		s.touch(node)
		a.Nodes = append(a.Nodes, node)
	}
	return true
}

// reviseSite marks a change to the command of every node in a site, or in all.
func (s *State) reviseSite(site string) {
	for node := range s.NodesOf(site) {
		node.Revision = s.Seq
	}
}

func (s *State) retime(site string) {
	s.reviseSite(site)
	for node := range s.NodesOf(site) {
		for _, task := range node.Tasks {
			task.LongestLease = max(task.LongestLease, s.Lease(task))
		}
	}
}
