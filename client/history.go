package client

import (
	"context"
	"net/http"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

type momentKey struct{}

// At returns a context whose calls are answered as of a time in RFC 3339, or of the event with an ID.
// The centre refuses a call that knows only the present. The empty moment is the present again.
func At(ctx context.Context, moment string) context.Context {
	return context.WithValue(ctx, momentKey{}, moment)
}

func (r request) dated(ctx context.Context) request {
	moment, _ := ctx.Value(momentKey{}).(string)
	r.query = append(slices.Clip(r.query), "at", moment)
	return r
}

// Past says for what times the fleet can be shown and, under At, where that moment is in the log.
func (c *Client) Past(ctx context.Context) (schemas.History, error) {
	return call[schemas.History](ctx, c, get("history"))
}

// Replay says which past decisions another policy would have made otherwise. It changes nothing.
func (c *Client) Replay(ctx context.Context, r schemas.ReplayRequest) (schemas.Replay, error) {
	r.Policy = policyOf(r.Policy.Files)
	return call[schemas.Replay](ctx, c, send(http.MethodPost, r, "replay"))
}
