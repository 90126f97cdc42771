package door

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Why something that an agent sent is dropped.
const (
	dropMalformed = "malformed"
	dropOversized = "oversized"
	dropForbidden = "forbidden"
	dropTooMany   = "too-many"
)

// probeSubject queues a probe behind the offers at this door. No node has such a name.
const probeSubject = bus.SubjectProbeEcho + ".door"

func (d *Door) drop(id schemas.NodeID, g *guest, err error) {
	reason := dropMalformed
	if errors.Is(err, report.ErrOversized) {
		reason = dropOversized
	}
	d.dropped.WithLabelValues(reason).Inc()
	g.complaint.Do(func() { d.Log.Warn("dropped a report", "node", id.String(), "error", err) })
}

// offerGap is how long offers gather before they are passed on. Each burst wakes several loops once, and not once for each offer.
const offerGap = 40 * time.Millisecond

// passOffers serves until ctx ends. Offers that do not fit the queue are lost, and so is the probe behind them.
func (d *Door) passOffers(ctx context.Context, queue <-chan *nats.Msg) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-queue:
			wake.Sleep(ctx, offerGap)
			d.offer(first)
			for range len(queue) {
				d.offer(<-queue)
			}
		}
	}
}

// offer passes a heartbeat on, or loses it: a late one would be a lie.
func (d *Door) offer(m *nats.Msg) {
	if m.Subject == probeSubject {
		if !d.Backlogged() {
			_ = d.Bus.Conn.Publish(bus.SubjectProbeEcho, nil)
		}
		return
	}
	id, _, g := d.guestOf(m.Subject)
	if g == nil {
		return
	}
	if offer, err := report.DecodeOffer(m.Data); err != nil {
		d.drop(id, g, err)
	} else if !g.offers.Allow() {
		d.dropped.WithLabelValues(dropTooMany).Inc()
	} else if d.Bus.Conn.Publish(m.Subject, m.Data) == nil {
		d.accepted.WithLabelValues("offer").Inc()
		d.remind(id, g, offer.Network)
	}
}

// maxSignalBytes bounds the command that a nudge carries. A larger one is fetched, so that a slow link skips those that it has no time for.
const maxSignalBytes = 16 << 10

func (d *Door) signal(m *nats.Msg) {
	if len(m.Data) > maxSignalBytes {
		m.Data = nil
	}
	_ = d.inside.Conn.Publish(m.Subject, m.Data)
}

// request is something that a node waits for an answer to.
type request struct {
	*nats.Msg
	node  schemas.NodeID
	guest *guest
	// rest is what follows the node in the subject.
	rest string
}

// Only so many requests of one kind are served at once. When thousands of tasks
// start, their reports thus wait here, and do not take the centre from the commands.
const (
	servedAtOnce = 32
	maxWaiting   = 1 << 16
)

// enqueue returns a handler whose requests are served until ctx ends.
func (d *Door) enqueue(ctx context.Context, answer func(context.Context, *request) []byte) nats.MsgHandler {
	waiting := make(chan *request, maxWaiting)
	for range servedAtOnce {
		go func() {
			for {
				select {
				case r := <-waiting:
					r.serve(ctx, answer)
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	return func(m *nats.Msg) {
		id, rest, g := d.guestOf(m.Subject)
		if g == nil {
			return
		}
		// Only this handler adds to the queue.
		if len(waiting) == cap(waiting) || !g.requests.TryAcquire(1) {
			d.dropped.WithLabelValues(dropTooMany).Inc()
			return
		}
		waiting <- &request{Msg: m, node: id, guest: g, rest: rest}
	}
}

// serve answers only into the node's own inbox.
func (r *request) serve(ctx context.Context, answer func(context.Context, *request) []byte) {
	ctx, cancel := context.WithTimeout(ctx, bus.AckTimeout)
	defer cancel()
	data := answer(ctx, r)
	r.guest.requests.Release(1)
	if strings.HasPrefix(r.Reply, r.node.SignalSubject(schemas.SignalInbox)+".") {
		_ = r.Respond(data) // a node that has gone asks again
	}
}

func (d *Door) report(ctx context.Context, r *request) []byte {
	encoded, _ := json.Marshal(d.store(ctx, r)) // a string and a flag always encode
	return encoded
}

// weight is one, and more for a report that is large or can become many events.
func weight(r schemas.Report, bytes int) int {
	weight := 1 + bytes/(8<<10)
	switch {
	case r.Resource != nil:
		weight += 20
	case r.Update != nil:
		weight += len(r.Update.Tasks) / 5
	}
	return weight
}

func (d *Door) store(ctx context.Context, r *request) schemas.Ack {
	kind := schemas.ReportKind(r.rest)
	decoded, err := report.Decode(kind, r.Data)
	if err == nil && decoded.Stamp.Join != r.guest.joined {
		err = errors.New("its stamp is not from the node's latest join")
	}
	if err != nil {
		d.drop(r.node, r.guest, err)
		return schemas.Ack{Error: err.Error()}
	}
	if !r.guest.reports.AllowN(time.Now(), weight(decoded, len(r.Data))) {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		return schemas.Ack{Error: "this node reports too much", Retry: true}
	}
	if err := d.Bus.Room(bus.RoomForConclusions); err != nil {
		return schemas.Ack{Error: err.Error(), Retry: true}
	}
	if decoded.Resource != nil && r.guest.locate(decoded.Resource) {
		r.Data, _ = json.Marshal(decoded) // it came from JSON
	}
	// In this order, whoever notes where the reports end, reads the latest, and goes on from there, misses no list.
	if kind != schemas.ReportUpdate {
		_, err = d.Bus.JS.Publish(ctx, r.node.LatestSubject(kind), r.Data)
	}
	if err == nil {
		_, err = d.Bus.JS.Publish(ctx, r.node.ReportSubject(kind), r.Data)
	}
	if err != nil {
		return schemas.Ack{Error: err.Error(), Retry: true}
	}
	d.accepted.WithLabelValues(r.rest).Inc()
	return schemas.Ack{}
}
