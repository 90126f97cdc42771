package ingest

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// A rest of reportShare times the last transaction, up to reportGap, keeps a stream of reports from being a transaction each.
const (
	reportShare = 10
	reportGap   = 1500 * time.Millisecond
)

// reader is Bus.Follow or Bus.Read.
type reader func(context.Context, bus.Source, func(bus.Message) error) error

// reportProjection writes agents' updates and latest lists. What cannot be read is passed over; the reconciler counts it.
type reportProjection struct {
	done  checkpoint
	write func(*pgx.Batch) error
	count int

	updates []updateRow
	// lists is by subject.
	lists map[string]listRow
}

func (p *reportProjection) project(ctx context.Context, b *bus.Bus, read reader) error {
	p.lists = map[string]listRow{}
	reports, err := b.Stream(ctx, schemas.StreamReports)
	if err != nil {
		return err
	}
	// Lists may have left the stream before they were read.
	if p.done.position == 0 || p.done.position+1 < reports.CachedInfo().State.FirstSeq {
		err := b.Read(ctx, bus.Source{Stream: schemas.StreamLatest}, func(m bus.Message) error {
			if p.take(m); m.Pending > 0 && len(p.lists) < batchRows {
				return nil
			}
			return p.flush()
		})
		if err != nil {
			return err
		}
	}
	return read(ctx, bus.Source{Stream: schemas.StreamReports, After: p.done.position}, func(m bus.Message) error {
		p.done.position, p.count = m.Seq, p.count+1
		p.take(m)
		if m.Pending > 0 && len(p.updates)+len(p.lists) < batchRows {
			return nil
		}
		started := time.Now()
		err := p.flush()
		if m.Pending == 0 {
			rest(ctx, started, reportShare, 0, reportGap)
		}
		return err
	})
}

func (p *reportProjection) take(m bus.Message) {
	node, r, ok := report.FromSubject(m.Subject, m.Data)
	if !ok {
		return
	}
	list := listRow{Site: node.Site, Node: node.Host, Kind: r.Kind(), ReceivedAt: m.Time.UTC()}
	switch {
	case r.Containers != nil:
		list.Items = jsonArray(r.Containers.Containers)
		p.lists[m.Subject] = list
	case r.Images != nil:
		list.Items = jsonArray(r.Images.Images)
		p.lists[m.Subject] = list
	case r.Update != nil:
		for i, u := range r.Update.Tasks {
			p.updates = append(p.updates, updateRow{
				Site: node.Site, Node: node.Host, StampJoin: r.Stamp.Join, StampBoot: r.Stamp.Boot, StampSeq: r.Stamp.Seq, Index: i,
				Task: u.Task, Time: u.Time.UTC(), ReceivedAt: m.Time.UTC(), State: u.State, Ready: u.Ready,
				Restarts: u.Restarts, ExitCode: u.ExitCode, Reason: u.Reason, Message: u.Message,
			})
		}
	}
}

func jsonArray[T schemas.Container | schemas.ImageStatus](items []T) json.RawMessage {
	encoded, _ := json.Marshal(append([]T{}, items...)) // they were decoded from JSON
	return encoded
}

func (p *reportProjection) flush() error {
	var batch pgx.Batch
	updateTable.insert(&batch, p.updates)
	listTable.upsert(&batch, slices.Collect(maps.Values(p.lists)))
	p.done.queue(&batch)
	p.updates = nil
	clear(p.lists)
	return p.write(&batch)
}

// Offers are sampled, at most every offerGap and for no more than a share of the time: each is soon replaced anyway.
const (
	offerGap   = 200 * time.Millisecond
	offerShare = 40
)

// offerProjection writes each node's latest offer. The stream holds no others, so it needs no checkpoint.
type offerProjection struct {
	write func(*pgx.Batch) error
	// last is just after the latest offer that has been read.
	last time.Time
}

func (p *offerProjection) follow(ctx context.Context, b *bus.Bus) error {
	for {
		started := time.Now()
		if err := p.project(ctx, b); err != nil {
			return err
		}
		if !rest(ctx, started, offerShare, offerGap, time.Minute) {
			return ctx.Err()
		}
	}
}

// project writes the offers that have come since it last did.
func (p *offerProjection) project(ctx context.Context, b *bus.Bus) error {
	latest := map[schemas.NodeID]offerRow{}
	return b.Read(ctx, bus.Source{Stream: schemas.StreamOffers, Filter: schemas.SubjectOffer + ".*.*", Since: p.last}, func(m bus.Message) error {
		p.last = m.Time.Add(time.Nanosecond)
		node, _, named := schemas.ParseSubject(m.Subject)
		if offer, err := report.DecodeOffer(m.Data); named && err == nil {
			row := offerRow{
				Site: node.Site, Node: node.Host, ReceivedAt: m.Time.UTC(),
				CPUPercent: offer.CPUPercent, MemoryPercent: offer.MemoryPercent, DiskPercent: offer.DiskPercent, LoadPercent: offer.LoadPercent,
			}
			for _, traffic := range offer.Traffic {
				row.InBits, row.OutBits = row.InBits+traffic.InBits, row.OutBits+traffic.OutBits
			}
			latest[node] = row
		}
		if len(latest) == 0 || m.Pending > 0 && len(latest) < batchRows {
			return nil
		}
		var batch pgx.Batch
		offerTable.upsert(&batch, slices.Collect(maps.Values(latest)))
		clear(latest)
		return p.write(&batch)
	})
}
