package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/schemas"
)

// RebuildReply is ingest's answer on SubjectRebuild, sent once the rebuild is over.
type RebuildReply struct {
	schemas.Rebuilt
	Error string `json:"error,omitempty"`
}

// Rebuild has ingest, in whichever process it runs, rebuild the projection.
func (b *Bus) Rebuild(ctx context.Context) (schemas.Rebuilt, error) {
	msg, err := b.Conn.RequestWithContext(ctx, SubjectRebuild, nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return schemas.Rebuilt{}, errors.New("no ingest service with a Postgres is running, so there is no projection to rebuild")
	}
	if err != nil {
		return schemas.Rebuilt{}, fmt.Errorf("ask ingest to rebuild: %w", err)
	}
	var reply RebuildReply
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return schemas.Rebuilt{}, fmt.Errorf("read the answer of ingest: %w", err)
	}
	if reply.Error != "" {
		return schemas.Rebuilt{}, errors.New(reply.Error)
	}
	return reply.Rebuilt, nil
}
