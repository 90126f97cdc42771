package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// EventFilter chooses events. An empty field chooses all.
type EventFilter struct {
	Tenant, App, Site, Node string
	// Type is a type such as task.placed, or a subject such as task. Several have commas between.
	Type         string
	Since, Until time.Time
	// After is the Bookmark, or only the ID, of the last event that the caller has seen; or "now".
	After string
	// Follow goes on with new events.
	Follow bool
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

// Events yields events, oldest first. An error ends it; to resume, set After.
func (c *Client) Events(ctx context.Context, f EventFilter) iter.Seq2[schemas.CloudEvent, error] {
	return func(yield func(schemas.CloudEvent, error) bool) {
		body, err := c.open(ctx, get("events").with("tenant", f.Tenant, "app", f.App, "site", f.Site, "node", f.Node, "type", f.Type,
			"since", timestamp(f.Since), "until", timestamp(f.Until), "after", f.After, "follow", flag(f.Follow)))
		if err != nil {
			yield(schemas.CloudEvent{}, err)
			return
		}
		defer func() { _ = body.Close() }()
		for decoder := json.NewDecoder(body); ; {
			var event schemas.CloudEvent
			if err := decoder.Decode(&event); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(event, fmt.Errorf("%w any more: %w", ErrUnreachable, err))
				}
				return
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}
