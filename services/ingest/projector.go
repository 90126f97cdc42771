package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	reconnectWait = 500 * time.Millisecond
	checkEvery    = 2 * time.Second
	// maxRebuilds may wait for their turn.
	maxRebuilds = 16
)

var (
	errRebuildAsked = errors.New("a rebuild was asked for")
	errStandby      = errors.New("another ingest writes to this database")
)

// projector keeps Postgres level with the streams, for as long as it has the database to itself.
type projector struct {
	Config
	database     *pgx.ConnConfig
	up, position prometheus.Gauge
	// projected is the last record that is known to be in Postgres.
	projected atomic.Uint64
	// complaint is the trouble that was logged last.
	complaint string
}

func (p *projector) run(ctx context.Context) error {
	for {
		err := p.serve(ctx)
		p.up.Set(0)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch {
		case p.complaint == err.Error():
		case errors.Is(err, errStandby):
			p.Log.Info("standing by", "service", "ingest", "cause", err)
		default:
			p.Log.Warn("cannot write to Postgres; only SQL is affected, and it will catch up", "error", err)
		}
		p.complaint = err.Error()
		p.tried()
		if !wake.Sleep(ctx, reconnectWait) {
			return ctx.Err()
		}
	}
}

func (p *projector) tried() {
	if p.Tried != nil {
		p.Tried()
		p.Tried = nil
	}
}

// serve uses one connection until anything fails.
func (p *projector) serve(ctx context.Context) error {
	db, err := openStore(ctx, p.database, p.Log)
	if err != nil {
		return err
	}
	defer db.close(ctx)
	rebuilds := make(chan *nats.Msg, maxRebuilds)
	subscription, err := p.Bus.Conn.ChanSubscribe(bus.SubjectRebuild, rebuilds)
	if err != nil {
		return err
	}
	defer func() {
		_ = subscription.Unsubscribe()
		for len(rebuilds) > 0 {
			answerRebuild(<-rebuilds, schemas.Rebuilt{}, errors.New("ingest lost its connection"))
		}
	}()
	if p.complaint != "" {
		p.Log.Info("writing to Postgres again")
	}
	p.complaint = ""
	p.up.Set(1)
	p.tried()

	for {
		asked, err := p.follow(ctx, db, rebuilds)
		if errors.Is(err, errOtherLog) {
			p.Log.Warn("Postgres holds another log than this centre's, or more of it, or lacks what is archived; rebuilding the projection")
		} else if asked == nil {
			return err
		}
		rebuilt, err := p.rebuild(ctx, db)
		if asked != nil {
			answerRebuild(asked, rebuilt, err)
		}
		if err != nil {
			return err
		}
	}
}

func answerRebuild(request *nats.Msg, rebuilt schemas.Rebuilt, err error) {
	reply := bus.RebuildReply{Rebuilt: rebuilt}
	if err != nil {
		reply.Error = fmt.Sprintf("the rebuild failed, and the rows are as they were: %v", err)
	}
	data, _ := json.Marshal(reply) // numbers and a string always encode
	_ = request.Respond(data)      // whoever asked may have gone
}

// follow projects until something fails, or a rebuild is asked for.
func (p *projector) follow(ctx context.Context, db *store, rebuilds <-chan *nats.Msg) (asked *nats.Msg, err error) {
	reportsLife, err := p.Bus.Life(ctx, schemas.StreamReports)
	if err != nil {
		return nil, err
	}
	// Writes outlive the group, as a cancelled one would cost the connection.
	write := func(batch *pgx.Batch) error { return db.write(ctx, batch) }
	group, reading := errgroup.WithContext(ctx)
	logDone, logErr := db.checkpoint(ctx, schemas.StreamEvents)
	reportsDone, reportsErr := db.checkpoint(ctx, schemas.StreamReports)
	usageDone, usageErr := db.checkpoint(ctx, schemas.StreamUsage)
	auditDone, auditErr := db.checkpoint(ctx, schemas.StreamAudit)
	owed, owedErr := db.checkpoint(ctx, levelsOwed)
	if err := errors.Join(logErr, reportsErr, usageErr, auditErr, owedErr); err != nil {
		return nil, err
	}
	p.projected.Store(0)
	if reportsDone.life != reportsLife {
		reportsDone = checkpoint{stream: schemas.StreamReports, life: reportsLife}
	}
	group.Go(func() error {
		log, err := p.newLogProjection(reading, logDone, owed.position > 0, write)
		if err != nil {
			return err
		}
		return log.follow(reading)
	})
	group.Go(func() error { return prune(reading, db, p.History, p.Samples) })
	group.Go(func() error { return rankTraffic(reading, write) })
	group.Go(func() error {
		return (&reportProjection{done: reportsDone, write: write}).project(reading, p.Bus, p.Bus.Follow)
	})
	group.Go(func() error { return (&usageProjection{projector: p, done: usageDone, write: write}).follow(reading) })
	group.Go(func() error { return p.followAudit(reading, auditDone, write) })
	group.Go(func() error { return (&offerProjection{write: write}).follow(reading, p.Bus) })
	group.Go(func() error {
		for {
			select {
			case asked = <-rebuilds:
				return errRebuildAsked
			case <-reading.Done():
				return nil
			case <-time.After(checkEvery):
				if err := db.check(ctx); err != nil {
					return err
				}
			}
		}
	})
	err = group.Wait()
	return asked, err
}

// rebuild replaces every row but those of usage and of requests to clusters in one transaction, so readers see the old rows until the new are whole.
func (p *projector) rebuild(ctx context.Context, db *store) (rebuilt schemas.Rebuilt, err error) {
	reportsLife, err := p.Bus.Life(ctx, schemas.StreamReports)
	if err != nil {
		return rebuilt, err
	}
	write := func(batch *pgx.Batch) error { return db.write(ctx, batch) }
	before, err := db.checkpoint(ctx, schemas.StreamEvents)
	if err != nil {
		return rebuilt, err
	}
	log, err := p.newLogProjection(ctx, checkpoint{stream: schemas.StreamEvents}, false, write)
	if err != nil {
		return rebuilt, err
	}
	// What has been archived cannot be projected again, so the rows that this fleet has of it stay.
	var kept uint64
	p.View.Read(func(s *state.State) {
		if before.life == s.Fleet.Log || slices.Contains(s.Fleet.Former, before.life) {
			kept = log.state.Seq
		}
	})
	reports := &reportProjection{done: checkpoint{stream: schemas.StreamReports, life: reportsLife}, write: write}
	err = db.replaceAll(ctx, kept, func() error {
		if err := log.read(ctx); err != nil {
			return err
		}
		if err := reports.project(ctx, p.Bus, p.Bus.Read); err != nil {
			return err
		}
		return (&offerProjection{write: write}).project(ctx, p.Bus)
	})
	return schemas.Rebuilt{Events: log.count, Reports: reports.count}, err
}
