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

// The first copy of a period is added to the totals, in the transaction that notes the period as counted.
// That copy is also kept as a sample, if it came after $2 and ended after $3. It replaces its own row,
// so reading the stream again mends what is wrong. A task that the door did not know counts only if it was placed on the node.
const (
	writeTaskUsage = `
WITH u AS (
  SELECT u.period, period_start, period_end, u.received_at, bytes_in, bytes_out, u.cpu_millis, u.memory_bytes, u.site, u.node, u.task,
         coalesce(u.tenant, t.tenant) AS tenant, coalesce(u.app, t.app) AS app, p.period IS NULL AS new,
         coalesce(t.isp, (SELECT lines #>> '{0,isp}' FROM projection.nodes n WHERE (n.site, n.node) = (u.site, u.node)), 'unknown') AS isp
  FROM jsonb_populate_recordset(NULL::projection.task_usage, $1) u
  LEFT JOIN projection.tasks t ON (t.id, t.site, t.node) = (u.task, u.site, u.node)
  LEFT JOIN projection.usage_periods p ON (p.period, p.site, p.node) = (u.period, u.site, u.node)
  WHERE coalesce(u.tenant, t.tenant) IS NOT NULL AND (p.period IS NULL OR p.received_at = u.received_at)
), kept AS (
  INSERT INTO projection.task_usage AS old
  SELECT period, period_start, period_end, received_at, bytes_in, bytes_out, cpu_millis, memory_bytes, site, node, task, tenant, app
  FROM u WHERE received_at >= $2 AND period_end >= $3
  ON CONFLICT (period, site, node, task) DO UPDATE SET (period_start, period_end, bytes_in, bytes_out, cpu_millis, memory_bytes, tenant, app) =
    (excluded.period_start, excluded.period_end, excluded.bytes_in, excluded.bytes_out, excluded.cpu_millis, excluded.memory_bytes, excluded.tenant, excluded.app)
  WHERE old IS DISTINCT FROM excluded
)
SELECT projection.roll_up(ARRAY (
  SELECT (tenant, app, site, isp, period_start, period_end, cpu_millis, memory_bytes, bytes_in, bytes_out)::projection.sample FROM u WHERE new))`

	writeLineUsage = `
WITH u AS (
  SELECT u.*, p.period IS NULL AS new FROM jsonb_populate_recordset(NULL::projection.line_usage, $1) u
  LEFT JOIN projection.usage_periods p ON (p.period, p.site, p.node) = (u.period, u.site, u.node)
  WHERE p.period IS NULL OR p.received_at = u.received_at
), kept AS (
  INSERT INTO projection.line_usage AS old
  SELECT period, period_start, period_end, received_at, bytes_in, bytes_out, site, node, isp FROM u WHERE received_at >= $2 AND period_end >= $3
  ON CONFLICT (period, site, node, isp) DO UPDATE SET (period_start, period_end, bytes_in, bytes_out) =
    (excluded.period_start, excluded.period_end, excluded.bytes_in, excluded.bytes_out)
  WHERE old IS DISTINCT FROM excluded
)
SELECT projection.roll_up(ARRAY (
  SELECT ('', NULL, site, isp, period_start, period_end, NULL, NULL, bytes_in, bytes_out)::projection.sample FROM u WHERE new))`

	writePeriods = `
INSERT INTO projection.usage_periods AS old
SELECT period, min(received_at), max(received_at), site, node FROM jsonb_populate_recordset(NULL::projection.usage_periods, $1) GROUP BY period, site, node
ON CONFLICT (period, site, node) DO UPDATE SET seen_at = excluded.seen_at WHERE old.seen_at < excluded.seen_at`
)

// usageTables hold one fleet's usage.
var usageTables = []string{"task_usage", "line_usage", "usage_periods", "usage_totals", "app_totals", "traffic_queue", "traffic_days"}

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

	// periods has every copy. Only the first of each is in taken, tasks and lines.
	periods []periodRow
	taken   map[periodKey]bool
	tasks   []taskUsageRow
	lines   []lineUsageRow
}

type periodKey struct {
	node schemas.NodeID
	id   int64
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
			for _, table := range usageTables {
				batch.Queue("DELETE FROM projection." + table)
			}
		}
		p.done.life, p.done.position = life, 0
		p.done.queue(&batch)
		if err := p.write(&batch); err != nil {
			return err
		}
	}
	p.taken = map[periodKey]bool{}
	return p.Bus.Follow(ctx, bus.Source{Stream: schemas.StreamUsage, After: p.done.position}, func(m bus.Message) error {
		if p.take(m); m.Pending > 0 && len(p.periods)+len(p.tasks)+len(p.lines) < batchRows {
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
		head.Start, head.End = period.Times()
		key := periodKey{node, period.ID}
		if p.periods = append(p.periods, head); p.taken[key] {
			continue
		}
		p.taken[key] = true
		for _, used := range period.Tasks {
			row := taskUsageRow{periodRow: head, Task: used.Task, Tenant: used.Tenant, App: used.App, CPUMillis: used.CPUTimeMillis, MemoryBytes: used.MemoryBytes}
			if used.Traffic != nil {
				row.BytesIn, row.BytesOut = &used.Traffic.In, &used.Traffic.Out
			}
			p.tasks = append(p.tasks, row)
		}
		for _, line := range period.Lines {
			p.lines = append(p.lines, lineUsageRow{periodRow: head, ISP: line.ISP, BytesIn: line.In, BytesOut: line.Out})
		}
	}
}

func (p *usageProjection) flush(ctx context.Context) error {
	if len(p.tasks) > 0 {
		if err := p.awaitTasks(ctx); err != nil {
			return err
		}
	}
	var batch pgx.Batch
	came, ended := time.Now().Add(-p.Samples), time.Now().Add(-p.History)
	queueRows(&batch, writeTaskUsage, p.tasks, came, ended)
	queueRows(&batch, writeLineUsage, p.lines, came, ended)
	queueRows(&batch, writePeriods, p.periods)
	p.done.queue(&batch)
	p.periods, p.tasks, p.lines = nil, nil, nil
	clear(p.taken)
	return p.write(&batch)
}

// awaitTasks returns once Postgres has every task that has been placed so far, and so its tenant and ISP.
func (p *usageProjection) awaitTasks(ctx context.Context) error {
	end, err := p.View.Log().End(ctx)
	for err == nil && p.projected.Load() < end {
		if !wake.Sleep(ctx, levelPoll) {
			return ctx.Err()
		}
	}
	return err
}
