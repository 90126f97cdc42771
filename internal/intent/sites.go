package intent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const maxHold = 30 * 24 * time.Hour

// onSite appends what decide returns, if anything, about a site that has nodes.
func (w *Writer) onSite(ctx context.Context, actor, site string, decide func(*state.State) (schemas.EventType, schemas.EventData, error)) error {
	return w.submit(ctx, actor, []string{"site " + site}, func(s *state.State) ([]state.Event, error) {
		_, known := s.SiteTimings[site]
		for range s.NodesOf(site) {
			known = true
			break
		}
		if site == "" || !known && !s.SiteHeld(site) {
			return nil, Refuse(NotFound, "site %.80q has no nodes; see skerry get sites", site)
		}
		kind, data, err := decide(s)
		if data.Site = site; kind == "" {
			return nil, err
		}
		return []state.Event{{Type: kind, EventData: data}}, nil
	})
}

// HoldSite keeps a site's nodes from being called lost, for a time from now.
func (w *Writer) HoldSite(ctx context.Context, actor, site string, hold schemas.Hold) error {
	if hold.Seconds < 1 || hold.Seconds > int64(maxHold.Seconds()) {
		return Refuse(Invalid, "--for: give a time from 1s to %s", maxHold)
	}
	length := time.Duration(hold.Seconds) * time.Second
	return w.onSite(ctx, actor, site, func(*state.State) (schemas.EventType, schemas.EventData, error) {
		return schemas.EventSiteHeld, schemas.EventData{Until: time.Now().UTC().Add(length), Message: "its tasks stay where they are, for " + length.String()}, nil
	})
}

// ReleaseSite ends a hold.
func (w *Writer) ReleaseSite(ctx context.Context, actor, site string) error {
	return w.onSite(ctx, actor, site, func(s *state.State) (kind schemas.EventType, _ schemas.EventData, _ error) {
		if s.SiteHeld(site) {
			kind = schemas.EventSiteReleased
		}
		return kind, schemas.EventData{Message: "its hold was lifted"}, nil
	})
}

// EvacuateSite gives up on a site's nodes that are out of touch, whatever holds their tasks there.
func (w *Writer) EvacuateSite(ctx context.Context, actor, site string) error {
	return w.onSite(ctx, actor, site, func(s *state.State) (schemas.EventType, schemas.EventData, error) {
		away := 0
		for node := range s.NodesOf(site) {
			if node.State != schemas.NodeReady {
				away++
			}
		}
		if away == 0 {
			return "", schemas.EventData{}, Refuse(Conflict, "every node of %s is ready, and only those out of touch are evacuated; to empty one that works, run skerry site drain %[1]s", site)
		}
		return schemas.EventSiteEvacuated, schemas.EventData{Message: "the tasks of " + units.Count(away, "node") + " are replaced now"}, nil
	})
}

// TimeSite gives a site its own timings or, with nil, the fleet's.
func (w *Writer) TimeSite(ctx context.Context, actor, site string, timings *schemas.Timings) error {
	message := "it has the fleet's timeouts"
	if timings != nil {
		if err := timings.Check(); err != nil {
			return Refuse(Invalid, "%v", err)
		}
		timings = new(schemas.NewTimings(timings.OfferEvery(), timings.SilentAfter(), timings.LostAfter()))
		message = timings.String()
	}
	return w.onSite(ctx, actor, site, func(s *state.State) (kind schemas.EventType, _ schemas.EventData, _ error) {
		if old, own := s.SiteTimings[site]; own != (timings != nil) || own && old != *timings {
			kind = schemas.EventSiteConfigured
		}
		return kind, schemas.EventData{Timings: timings, Message: message}, nil
	})
}

const maxMirrors = 16

// setSite changes a copy of a site's settings.
func (w *Writer) setSite(ctx context.Context, actor, site, message string, change func(*schemas.SiteSettings)) error {
	return w.onSite(ctx, actor, site, func(s *state.State) (kind schemas.EventType, _ schemas.EventData, _ error) {
		old := s.SiteSettings[site]
		next := schemas.SiteSettings{Window: old.Window, Mirrors: map[string]string{}}
		maps.Copy(next.Mirrors, old.Mirrors)
		if change(&next); len(next.Mirrors) > maxMirrors {
			return "", schemas.EventData{}, Refuse(Conflict, "a site takes up to %d mirrors; remove one first", maxMirrors)
		}
		if !reflect.DeepEqual(next.Window, old.Window) || !maps.Equal(next.Mirrors, old.Mirrors) {
			kind = schemas.EventSiteSet
		}
		return kind, schemas.EventData{Settings: &next, Message: message}, nil
	})
}

// SetWindow says when updates may restart a site's tasks; with nil, at any time.
func (w *Writer) SetWindow(ctx context.Context, actor, site string, window *schemas.Window) error {
	message := "it is updated at any time"
	if window != nil {
		if err := kinds.CheckWindow(window); err != nil {
			return Refuse(Invalid, "%v", err)
		}
		message = "it is updated from " + window.From + " to " + window.To
	}
	return w.setSite(ctx, actor, site, message, func(s *schemas.SiteSettings) { s.Window = window })
}

// SetMirror says where a site's nodes look first for the images of a registry.
func (w *Writer) SetMirror(ctx context.Context, actor, site string, mirror schemas.Mirror) error {
	mirror, err := kinds.CheckMirror(mirror)
	if err != nil {
		return Refuse(Invalid, "%v", err)
	}
	return w.setSite(ctx, actor, site, "it pulls "+mirror.Registry+" from "+cmp.Or(mirror.Mirror, "there"), func(s *schemas.SiteSettings) {
		if s.Mirrors[mirror.Registry] = mirror.Mirror; mirror.Mirror == "" {
			delete(s.Mirrors, mirror.Registry)
		}
	})
}
