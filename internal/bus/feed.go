package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/schemas"
)

// FeedEnd is the last message of the feed.
type FeedEnd struct {
	Seq uint64
	// Source and Position are those of its event, and zero if it has expired.
	Source   string
	Position schemas.Position
}

// FeedEnd finds how far the feed has been published.
func (b *Bus) FeedEnd(ctx context.Context) (FeedEnd, error) {
	stream, err := b.Stream(ctx, schemas.StreamFeed)
	if err != nil {
		return FeedEnd{}, err
	}
	held := stream.CachedInfo().State
	end := FeedEnd{Seq: held.LastSeq}
	// Anything else that was published on these subjects is passed over.
	for seq := held.LastSeq; seq >= max(held.FirstSeq, 1); seq-- {
		last, err := stream.GetMsg(ctx, seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil {
			return FeedEnd{}, fmt.Errorf("read the end of the feed: %w", err)
		}
		var event schemas.CloudEvent
		if json.Unmarshal(last.Data, &event) != nil {
			continue
		}
		if end.Position, err = schemas.ParsePosition(event.ID); err == nil {
			end.Source = event.Source
			break
		}
	}
	return end, nil
}
