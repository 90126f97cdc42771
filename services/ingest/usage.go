package ingest

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// The first copy of a period counts. That copy replaces its own row, so reading the stream again mends what is wrong.
// A task that the door did not know counts only if it was placed on the node.
const (
	writeTaskUsage = `
INSERT INTO projection.task_usage AS old
SELECT DISTINCT ON (u.period, u.site, u.node, u.task) u.period, u.period_start, u.period_end, u.received_at, u.bytes_in, u.bytes_out,
       u.cpu_millis, u.memory_bytes, u.site, u.node, u.task, coalesce(u.tenant, t.tenant), coalesce(u.app, t.app)
FROM jsonb_populate_recordset(NULL::projection.task_usage, $1) u
LEFT JOIN projection.tasks t ON (t.id, t.site, t.node) = (u.task, u.site, u.node)
WHERE coalesce(u.tenant, t.tenant) IS NOT NULL
ORDER BY u.period, u.site, u.node, u.task, u.received_at
ON CONFLICT (period, site, node, task) DO UPDATE SET (period_start, period_end, bytes_in, bytes_out, cpu_millis, memory_bytes, tenant, app) =
  (excluded.period_start, excluded.period_end, excluded.bytes_in, excluded.bytes_out, excluded.cpu_millis, excluded.memory_bytes, excluded.tenant, excluded.app)
WHERE old.received_at = excluded.received_at AND old IS DISTINCT FROM excluded`

	writeLineUsage = `
INSERT INTO projection.line_usage AS old
SELECT DISTINCT ON (period, site, node, isp) * FROM jsonb_populate_recordset(NULL::projection.line_usage, $1)
ORDER BY period, site, node, isp, received_at
ON CONFLICT (period, site, node, isp) DO UPDATE SET (period_start, period_end, bytes_in, bytes_out) =
  (excluded.period_start, excluded.period_end, excluded.bytes_in, excluded.bytes_out)
WHERE old.received_at = excluded.received_at AND old IS DISTINCT FROM excluded`
)

const levelPoll = 100 * time.Millisecond

type periodRow struct {
	Period     int64     `json:"period"`
	Start      time.Time `json:"period_start"`
	End        time.Time `json:"period_end"`
	ReceivedAt time.Time `json:"received_at"`
	Site       string    `json:"site"`
	Node       string    `json:"node"`
}

type taskUsageRow struct {
	periodRow
	Task        string `json:"task"`
	Tenant      string `json:"tenant,omitempty"`
	App         string `json:"app,omitempty"`
	BytesIn     *int64 `json:"bytes_in"`
	BytesOut    *int64 `json:"bytes_out"`
	CPUMillis   int64  `json:"cpu_millis"`
	MemoryBytes int64  `json:"memory_bytes"`
}

type lineUsageRow struct {
	periodRow
	ISP      string `json:"isp"`
	BytesIn  int64  `json:"bytes_in"`
	BytesOut int64  `json:"bytes_out"`
}

// usageProjection writes what tasks and lines have used. Its rows outlast the stream's
// messages, so they are never replaced as a whole: a rebuild only has it begin again.
type usageProjection struct {
	*projector
	write func(*pgx.Batch) error
	// done's life is the fleet's ID, a space, and the life of the stream.
	done  checkpoint
	fleet string

	tasks []taskUsageRow
	lines []lineUsageRow
	// unnamed is set if any of tasks has no tenant.
	unnamed bool
}

func (p *usageProjection) follow(ctx context.Context) error {
	err := p.View.Until(ctx, func(s *state.State) bool {
		p.fleet = s.Fleet.ID
		return p.fleet != ""
	})
	if err != nil {
		return err
	}
	life, err := p.Bus.Life(ctx, schemas.StreamUsage)
	if err != nil {
		return err
	}
	if life = p.fleet + " " + life; p.done.life != life {
		var batch pgx.Batch
		if fleet, _, known := strings.Cut(p.done.life, " "); known && fleet != p.fleet {
			batch.Queue("DELETE FROM projection.task_usage")
			batch.Queue("DELETE FROM projection.line_usage")
		}
		p.done.life, p.done.position = life, 0
		p.done.queue(&batch)
		if err := p.write(&batch); err != nil {
			return err
		}
	}
	return p.Bus.Follow(ctx, bus.Source{Stream: schemas.StreamUsage, After: p.done.position}, func(m bus.Message) error {
		if p.take(m); m.Pending > 0 && len(p.tasks)+len(p.lines) < batchRows {
			return nil
		}
		started := time.Now()
		err := p.flush(ctx)
		if m.Pending == 0 {
			rest(ctx, started, reportShare, 0, reportGap)
		}
		return err
	})
}

// take passes over what cannot be read, and what is left of a fleet that a restore replaced.
func (p *usageProjection) take(m bus.Message) {
	p.done.position = m.Seq
	node, _, named := schemas.ParseSubject(m.Subject)
	usage, err := report.DecodeUsage(m.Data, math.MaxInt)
	if !named || err != nil || usage.Fleet != p.fleet {
		return
	}
	for _, period := range usage.Periods {
		head := periodRow{Period: period.ID, ReceivedAt: m.Time.UTC(), Site: node.Site, Node: node.Host}
		if head.Start, head.End = period.Times(); time.Since(head.End) > p.History {
			continue
		}
		for _, used := range period.Tasks {
			row := taskUsageRow{periodRow: head, Task: used.Task, Tenant: used.Tenant, App: used.App, CPUMillis: used.CPUTimeMillis, MemoryBytes: used.MemoryBytes}
			if used.Traffic != nil {
				row.BytesIn, row.BytesOut = &used.Traffic.In, &used.Traffic.Out
			}
			p.tasks, p.unnamed = append(p.tasks, row), p.unnamed || used.Tenant == ""
		}
		for _, line := range period.Lines {
			p.lines = append(p.lines, lineUsageRow{periodRow: head, ISP: line.ISP, BytesIn: line.In, BytesOut: line.Out})
		}
	}
}

func (p *usageProjection) flush(ctx context.Context) error {
	if p.unnamed {
		if err := p.awaitTasks(ctx); err != nil {
			return err
		}
	}
	var batch pgx.Batch
	queueRows(&batch, writeTaskUsage, p.tasks)
	queueRows(&batch, writeLineUsage, p.lines)
	p.done.queue(&batch)
	p.tasks, p.lines, p.unnamed = nil, nil, false
	return p.write(&batch)
}

// awaitTasks returns once Postgres has every task that has been placed so far.
func (p *usageProjection) awaitTasks(ctx context.Context) error {
	end, err := p.View.Log().End(ctx)
	for err == nil && p.projected.Load() < end {
		if !wake.Sleep(ctx, levelPoll) {
			return ctx.Err()
		}
	}
	return err
}
