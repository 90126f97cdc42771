package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"golang.org/x/time/rate"
)

// minPingTimeout keeps a busy machine from dropping a sound link when the fleet's timeouts are short.
const minPingTimeout = 2 * time.Second

const aheadTrouble = "it holds a command that the centre's log does not have, as after a restore; to have it follow this log, run skerry restore --resume"

var errNewerCommand = errors.New("the centre's commands have a later format than this agent reads; it keeps its tasks as they are until it is upgraded")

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

// fetchCommands fetches at once and at each nudge. If there is no command to be
// had, the node's offers show what it holds, and the centre nudges it again.
func (s *session) fetchCommands(ctx context.Context) error {
	for {
		held := s.held()
		request, _ := json.Marshal(held.Held()) // a string and a number always encode
		data, err := s.request(ctx, s.node.Subject(schemas.SubjectFetch), request)
		if err != nil {
			return fmt.Errorf("fetch the command: %w", err)
		}
		if len(data) > 0 {
			if err := s.accept(data, held, true); err != nil {
				s.complaint.Do(func() { s.log.Error("ignoring a command", "error", err) })
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.fetch:
		}
	}
}

func (a *Agent) held() (command *schemas.Command) {
	a.locked(func() { command = a.machine.Command() })
	return command
}

// accept puts a command in force, if it is new. A nudge and a fetch can overtake each other, so only a
// fetched one is taken for the centre's latest, and only against the one in force before it was asked for.
func (s *session) accept(data []byte, before *schemas.Command, fetched bool) error {
	var command schemas.Command
	err := json.Unmarshal(data, &command)
	if command.Version > schemas.CommandVersion {
		s.change(func() { s.unreadable = errNewerCommand })
		return errNewerCommand
	}
	if err == nil {
		err = checkCommand(command, s.node)
	}
	if err != nil {
		return err
	}
	s.change(func() {
		held := s.machine.Command()
		// A centre never lowers a revision, unless its log was put back or replaced.
		ahead := before.Held().AheadOf(&command)
		// Nor does one that has been found to lose records make up for them by growing.
		if ahead = ahead || s.ahead && held.Log == command.Log && held.Revision != command.Revision; ahead {
			err = errors.New(aheadTrouble)
		}
		if fetched || !ahead {
			s.ahead, s.unreadable = ahead, nil
		}
		if ahead || !s.machine.SetCommand(command) {
			return
		}
		if s.commanded.Send(); held == nil || held.Timings != command.Timings {
			s.retime.Send()
			s.reping.Send()
			s.look.Send()
		}
	})
	return err
}

func checkCommand(command schemas.Command, node schemas.NodeID) error {
	if command.Version != schemas.CommandVersion {
		return fmt.Errorf("it has format %d, and this agent reads %d; upgrade the agent", command.Version, schemas.CommandVersion)
	}
	if command.Node != node {
		return fmt.Errorf("it is for the node %s", command.Node)
	}
	if t := command.Timings; min(t.OfferEvery(), t.ListEvery(), t.SilentAfter(), t.LostAfter()) <= 0 {
		return errors.New("it has no timings")
	}
	for _, task := range command.Tasks {
		if template, ok := command.Templates[task.Template]; !ok || len(template.Ports) != len(task.HostPorts) {
			return fmt.Errorf("it does not fully describe the task %s", task.Task)
		}
	}
	return nil
}

func (s *session) sendOffers(ctx context.Context) error {
	var host meter
	for {
		var command *schemas.Command
		var site surveyed
		var listHash string
		var roundTrip time.Duration
		s.locked(func() {
			command, site, listHash, roundTrip = s.machine.Command(), s.site, s.outbox.listHash, s.roundTrip
		})

		var offer schemas.Offer
		switch info := cmp.Or(site.info, &runtimes.Info{DataPath: s.config.DataDir}); s.config.Runtime {
		case sim.Name:
			offer = simulate(command, info.Capacity, site.lines)
		default:
			offer = host.measure(ctx, info.DataPath, site.lines)
		}
		offer.Version, offer.ListHash, offer.RoundTripMicros = schemas.ReportVersion, listHash, min(roundTrip, time.Minute).Microseconds()
		if offer.Apps = s.appUse(); command != nil {
			offer.Revision, offer.Network = command.Revision, s.network.revision()
		}
		data, _ := json.Marshal(offer) // numbers always encode
		if err := s.conn.Publish(s.node.Subject(schemas.SubjectOffer), data); err != nil {
			return fmt.Errorf("send an offer: %w", err)
		}
		if !s.retime.Wait(ctx, s.timings().OfferEvery()) {
			return ctx.Err()
		}
	}
}
