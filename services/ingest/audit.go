package ingest

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/schemas"
)

// The end of a request completes its beginning, in whichever order and however often they come.
const writeClusterRequests = `
INSERT INTO projection.cluster_requests AS old
SELECT DISTINCT ON (id) * FROM jsonb_populate_recordset(NULL::projection.cluster_requests, $1)
ORDER BY id, ended_at NULLS LAST
ON CONFLICT (id) DO UPDATE SET (ended_at, status, message) = (excluded.ended_at, excluded.status, excluded.message)
WHERE old.ended_at IS NULL AND excluded.ended_at IS NOT NULL`

// followAudit writes the requests made to attached clusters. Their rows outlast the stream's messages, and even the fleet's log.
func (p *projector) followAudit(ctx context.Context, done checkpoint, write func(*pgx.Batch) error) error {
	life, err := p.Bus.Life(ctx, schemas.StreamAudit)
	if err != nil {
		return err
	}
	if done.life != life {
		done.life, done.position = life, 0
	}
	var rows []schemas.ClusterRequest
	return p.Bus.Follow(ctx, bus.Source{Stream: schemas.StreamAudit, After: done.position}, func(m bus.Message) error {
		var stored schemas.AuditBatch
		if json.Unmarshal(m.Data, &stored) == nil && stored.Version == schemas.AuditVersion {
			rows = append(rows, stored.Requests...)
		} else {
			p.Log.Warn("passed over a part of the tunnel's audit trail that this program cannot read", "sequence", m.Seq)
		}
		if m.Pending > 0 && len(rows) < batchRows {
			return nil
		}
		var batch pgx.Batch
		queueRows(&batch, writeClusterRequests, rows)
		rows, done.position = nil, m.Seq
		done.queue(&batch)
		started := time.Now()
		err := write(&batch)
		if m.Pending == 0 {
			rest(ctx, started, reportShare, 0, reportGap)
		}
		return err
	})
}
