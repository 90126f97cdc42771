package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Behind waits for a checkpoint as a query does, and returns how many records the projection then lacks.
func (r *Reader) Behind(ctx context.Context, fresh Checkpoint) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait+connectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, r.owner)
	if err != nil {
		return 0, unavailable(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	record, err := awaitCheckpoint(ctx, conn, fresh)
	if err != nil {
		return 0, fmt.Errorf("%w: cannot read how far ingest has come: %w", ErrUnavailable, err)
	}
	return fresh.Record - min(record, fresh.Record), nil
}
