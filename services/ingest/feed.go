package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	feedBatch = 1000
	feedRetry = 100 * time.Millisecond
)

var errFeedLost = errors.New("the feed has lost events")

// feed publishes each event once, in order. The feed's last message is the
// checkpoint, and every publish names the sequence before it, so neither a
// retry nor a second publisher can repeat an event or skip one.
type feed struct {
	bus *bus.Bus
	// view says which events are void.
	view      *eventlog.View
	log       *slog.Logger
	published prometheus.Counter

	// end is where the feed ends, if known. Up to done, events have left the queue.
	end   *bus.FeedEnd
	done  schemas.Position
	queue []state.Applied
	// damaged is set once the log has turned out to be, behind the snapshot that the view started from.
	damaged bool
}

func (f *feed) run(ctx context.Context) error {
	for {
		parts, fleet := state.Parts{}, state.Fleet{}
		f.end, f.done, f.queue = nil, schemas.Position{}, nil
		after, err := f.start(ctx)
		if err != nil {
			if f.log.Debug("looking for the end of the feed again", "error", err); !wake.Sleep(ctx, feedRetry) {
				return ctx.Err()
			}
			continue
		}
		err = f.view.Log().Follow(ctx, after, func(entry state.Entry, behind uint64) error {
			if events := parts.Commit(entry); time.Since(entry.Record.Time) < bus.FeedAge {
				giveWay(ctx, entry, events)
				if err := f.view.Reach(ctx, entry.Seq); err != nil {
					return err
				}
				f.view.Read(func(s *state.State) {
					fleet, f.queue = s.Fleet, append(f.queue, slices.DeleteFunc(events, func(a state.Applied) bool { return s.Void(a.Position) })...)
				})
			}
			if behind > 0 && len(f.queue) < feedBatch {
				return nil
			}
			return f.drain(ctx, fleet)
		})
		if !errors.Is(err, errFeedLost) && !errors.Is(err, eventlog.ErrArchived) && !errors.Is(err, eventlog.ErrDamaged) {
			return err
		}
		if f.log.Warn("the feed has lost events; publishing again what the log has", "cause", err); errors.Is(err, eventlog.ErrDamaged) {
			f.damaged = true
			wake.Sleep(ctx, feedRetry)
		}
	}
}

// start returns the record after which to read: that of the last snapshot before the end of the feed, as no change is in parts across one.
func (f *feed) start(ctx context.Context) (uint64, error) {
	if err := f.view.Sync(ctx); err != nil {
		return 0, err
	}
	end, endErr := f.bus.FeedEnd(ctx)
	extent, extentErr := f.view.Log().Extent(ctx)
	snapshots, err := f.view.Log().Snapshots(ctx, extent.FirstSeq)
	f.view.Read(func(s *state.State) {
		if end.Source != s.Fleet.Source() {
			end.Position = schemas.Position{}
		}
	})
	after := extent.FirstSeq - 1
	for _, snapshot := range snapshots {
		if snapshot.Seq < end.Position.Record || f.damaged {
			after = snapshot.Seq
		}
	}
	// Readers take the feed to have no hole, so what would come before one must go.
	if err = cmp.Or(endErr, extentErr, err); err == nil && end.Position.Record > 0 && end.Position.Record < after {
		f.log.Warn("emptying the feed, as the log no longer has the events that would come next", "after", end.Position)
		err = f.bus.Purge(ctx, schemas.StreamFeed, "", end.Seq)
	}
	return after, err
}

func (f *feed) drain(ctx context.Context, fleet state.Fleet) error {
	for len(f.queue) > 0 {
		err := f.publish(ctx, fleet)
		if err == nil {
			continue
		}
		if f.end = nil; errors.Is(err, errFeedLost) {
			return err
		}
		f.log.Debug("finding the end of the feed again", "error", err)
		if !bus.IsConflict(err) && !wake.Sleep(ctx, feedRetry) {
			return ctx.Err()
		}
	}
	f.queue = nil // its array still holds the events
	return nil
}

func (f *feed) publish(ctx context.Context, fleet state.Fleet) error {
	if f.end == nil {
		end, err := f.bus.FeedEnd(ctx)
		if err != nil {
			return err
		}
		if end.Source != fleet.Source() {
			end.Position = schemas.Position{}
		}
		if f.done.After(end.Position) {
			return errFeedLost
		}
		f.end = &end
	}
	for len(f.queue) > 0 && !f.queue[0].Position.After(f.end.Position) {
		f.done, f.queue = f.queue[0].Position, f.queue[1:]
	}

	if err := f.bus.Room(bus.RoomForChanges); err != nil {
		return err
	}
	// The first goes alone. If anything else has been published since the last, it is refused, but the second would fit.
	if err := f.send(ctx, fleet, 1); err != nil {
		return err
	}
	return f.send(ctx, fleet, feedBatch)
}

func (f *feed) send(ctx context.Context, fleet state.Fleet, most int) error {
	batch := f.queue[:min(len(f.queue), most)]
	acks := make([]jetstream.PubAckFuture, len(batch))
	for i, a := range batch {
		message := nats.NewMsg(schemas.FeedSubject(a.Event.Tenant, a.Event.Type))
		message.Header.Set("Content-Type", "application/cloudevents+json")
		message.Data, _ = json.Marshal(a.CloudEvent(fleet)) // it was decoded from JSON
		var err error
		if acks[i], err = f.bus.JS.PublishMsgAsync(message, jetstream.WithExpectLastSequence(f.end.Seq+uint64(i))); err != nil {
			return err
		}
	}
	for i, a := range batch {
		limited, cancel := f.bus.Attempt(ctx)
		ack, err := bus.Await(limited, acks[i])
		cancel()
		if err != nil {
			return err
		}
		f.end.Seq, f.end.Position, f.done, f.queue = ack.Sequence, a.Position, a.Position, f.queue[1:]
		f.published.Inc()
	}
	return nil
}
