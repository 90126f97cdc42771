package intent

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// maxPulls bounds the images that one site is asked to hold, as they are in every command.
const maxPulls = 100

// PullImage asks nodes to fetch an image and keep it. It returns the request as stored.
func (w *Writer) PullImage(ctx context.Context, actor string, request schemas.ImageRequest) (schemas.ImageRequest, error) {
	if err := kinds.CheckImage(request.Image); err != nil {
		return request, Refuse(Invalid, "%v", err)
	}
	request.Image = runtimes.ShortName(request.Image)
	return request, w.submit(AnsweringWith(ctx, &request), actor, []string{"images"}, func(s *state.State) ([]state.Event, error) {
		known := request.Site == ""
		for id := range s.Nodes {
			known = known || id.Site == request.Site
		}
		if !known {
			return nil, Refuse(NotFound, "site %.80q has no nodes; see skerry get nodes", request.Site)
		}
		bySite, busiest := map[string]int{}, 0
		for other := range s.Pulls {
			if bySite[other.Site]++; other.Site != "" && (request.Site == "" || other.Site == request.Site) {
				busiest = max(busiest, bySite[other.Site])
			}
		}
		if _, again := s.Pulls[request]; !again && bySite[""]+busiest >= maxPulls {
			return nil, Refuse(Conflict, "a site is already asked to hold %d images; release one with skerry image release", maxPulls)
		}
		return []state.Event{imageEvent(schemas.EventImageRequested, request)}, nil
	})
}

// ReleaseImage withdraws a request for one site or, with no site, every request for the image.
func (w *Writer) ReleaseImage(ctx context.Context, actor string, request schemas.ImageRequest) (schemas.ImageRequest, error) {
	request.Image = runtimes.ShortName(request.Image)
	return request, w.submit(AnsweringWith(ctx, &request), actor, []string{"images"}, func(s *state.State) ([]state.Event, error) {
		var events []state.Event
		for held := range s.Pulls {
			if held == request || request.Site == "" && held.Image == request.Image {
				events = append(events, imageEvent(schemas.EventImageReleased, held))
			}
		}
		if len(events) == 0 {
			return nil, Refuse(NotFound, "no such pull of %.200q was asked for; give the image and --site as they were given to skerry image pull", request.Image)
		}
		return events, nil
	})
}

func imageEvent(kind schemas.EventType, request schemas.ImageRequest) state.Event {
	return state.Event{Type: kind, EventData: schemas.EventData{Image: request.Image, Site: request.Site, Message: request.Image}}
}
