package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// minPingTimeout keeps a busy machine from dropping a sound link when the fleet's timeouts are short.
const minPingTimeout = 2 * time.Second

// session is one connection to the centre.
type session struct {
	*Agent
	conn *nats.Conn
	node schemas.NodeID
	url  string
	// fetch asks for the command to be fetched; retime and reping for an offer and a ping, now and at new intervals.
	fetch, retime, reping wake.Signal
	// rekey asks for the node's key to be renewed.
	rekey wake.Signal
	// commanded tells keepSecrets of a new command.
	commanded wake.Signal
	complaint rate.Sometimes
}

// serveLink uses a connection until it fails, and says why it did.
func (a *Agent) serveLink(ctx context.Context, conn *nats.Conn, url string) error {
	defer conn.Close()
	group, ctx := errgroup.WithContext(ctx)
	s := &session{Agent: a, conn: conn, node: a.self.Node, url: url, fetch: wake.New(), retime: wake.New(), reping: wake.New(), rekey: wake.New(), commanded: wake.New()}
	s.complaint.Interval = time.Minute
	closed := conn.StatusChanged(nats.CLOSED)
	if _, err := conn.Subscribe(s.node.Subject(schemas.SubjectNode)+".*", func(m *nats.Msg) { s.signal(ctx, m) }); err != nil {
		return err
	}
	a.locked(a.outbox.forget)
	group.Go(func() error { return s.fetchCommands(ctx) })
	group.Go(func() error { return s.fetchViews(ctx) })
	group.Go(func() error { return s.sendReports(ctx) })
	group.Go(func() error { return s.sendOffers(ctx) })
	group.Go(func() error { return s.sendUsage(ctx) })
	group.Go(func() error { return s.ping(ctx) })
	group.Go(func() error { return s.renewLeases(ctx) })
	group.Go(func() error { return s.keepSecrets(ctx) })
	group.Go(func() error {
		for renewed := (time.Time{}); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-closed:
				return errors.New("the connection was closed")
			case <-s.rekey:
				// Signals that were sent before the last renewal may still be on their way.
				if time.Since(renewed) < s.timings().OfferEvery()+time.Second {
					continue
				}
				if err := s.renewKey(ctx, url); err != nil {
					s.complaint.Do(func() { s.log.Warn("cannot renew the node's key yet", "error", err) })
				}
				renewed = time.Now()
			}
		}
	})
	return group.Wait()
}

func (s *session) signal(ctx context.Context, m *nats.Msg) {
	_, signal, _ := schemas.ParseSubject(m.Subject)
	switch schemas.Signal(signal) {
	case schemas.SignalNudge:
		// A fetch says what is amiss with one that is not put in force.
		if len(m.Data) == 0 || s.accept(m.Data, s.held(), false) != nil {
			s.fetch.Send()
		}
	case schemas.SignalRelist:
		s.locked(s.outbox.forget)
		s.tell.Send()
	case schemas.SignalRenew:
		s.rekey.Send()
	case schemas.SignalNetwork:
		s.network.fetch.Send()
	case schemas.SignalOpen:
		go s.serveStream(ctx, m.Data)
	case schemas.SignalInbox:
	}
}

// ping notices a link that drops bytes without closing, in time to dial again before the node is lost.
func (s *session) ping(ctx context.Context) error {
	for wait := s.timings().OfferEvery() / 2; s.reping.Wait(ctx, wait); wait = s.timings().LostAfter() / 3 {
		sent := time.Now()
		limited, cancel := context.WithTimeout(ctx, max(s.timings().LostAfter()/4, minPingTimeout))
		err := s.conn.FlushWithContext(limited)
		cancel()
		if err != nil {
			return fmt.Errorf("the centre did not answer a ping: %w", err)
		}
		s.locked(func() { s.roundTrip = time.Since(sent) })
	}
	return ctx.Err()
}

func (s *session) request(ctx context.Context, subject string, data []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, subject, data)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
