package hub

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/link"
)

const (
	helloTimeout = 15 * time.Second
	// reportGap bounds how often one gateway's reports are taken.
	reportGap = 5 * time.Millisecond
)

// session is one gateway's link.
type session struct {
	*Hub
	hello link.Hello
	from  netip.Addr
	since time.Time
}

func (h *Hub) serveLink(w http.ResponseWriter, r *http.Request) {
	running := h.running.Load()
	if running == nil {
		http.Error(w, "the server is starting, and has not yet read its log", http.StatusServiceUnavailable)
		return
	}
	conn, err := relay.Accept(w, r)
	if err != nil {
		return // Accept has answered
	}
	ctx, cancel := context.WithCancel(*running)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	late := time.AfterFunc(helloTimeout, cancel)
	s := &session{Hub: h, since: time.Now().UTC()}
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		s.from = peer.Addr().Unmap()
	}
	if s.hello, err = relay.Receive[link.Hello](conn, link.MaxHelloBytes); err != nil {
		return
	}
	admitted, err := s.welcome(ctx)
	if err != nil {
		_ = relay.Send(conn, link.Welcome{Error: err.Error(), Retry: intent.MayPass(err)})
		return
	}
	if late.Stop() && relay.Send(conn, link.Welcome{}) == nil {
		err = s.serve(admitted, conn)
		h.Log.Debug("a gateway's link ended", "gateway", s.hello.Gateway.ID(), "error", err)
	}
}

func (s *session) welcome(ctx context.Context) (context.Context, error) {
	info := s.hello.Gateway
	if err := intent.CheckGateway(&info); err != nil {
		return nil, intent.Refuse(intent.Invalid, "%v", err)
	}
	ctx, err := s.admitSynced(ctx, s.hello.Secret, info.Site, &guest{id: info.ID(), instance: s.hello.Instance})
	if err != nil {
		return nil, err
	}
	if s.hello.Version < routing.Version {
		return nil, intent.Refuse(intent.Invalid, "the config has format %d, and this gateway reads %d; upgrade it", routing.Version, s.hello.Version)
	}
	_, err = s.centre.Intents().JoinGateway(ctx, s.hello.Secret, info, s.hello.Held)
	return ctx, err
}

func (s *session) vantage() routing.Vantage {
	v := routing.Vantage{Site: s.hello.Gateway.Site, Local: s.from.IsLoopback()}
	s.View.Read(func(st *state.State) {
		v.Inside = v.Local || slices.Contains(s.hello.Own, s.from) || routing.Vouched(st, v.Site)
	})
	return v
}

func (s *session) serve(ctx context.Context, conn net.Conn) error {
	mux := relay.Mux(conn, false, link.PingEvery)
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = mux.Close() })()
	control, err := mux.AcceptStream()
	if err != nil {
		return err
	}
	reports := make(chan routing.Report)
	group.Go(func() error { return s.push(ctx, control) })
	group.Go(func() error { return s.passReports(ctx, reports) })
	group.Go(func() error {
		for wake.Sleep(ctx, reportGap) {
			report, err := relay.Receive[routing.Report](control, routing.MaxReportBytes)
			if err != nil {
				return fmt.Errorf("read its report: %w", err)
			}
			select {
			case reports <- report:
			case <-ctx.Done():
			}
		}
		return context.Cause(ctx)
	})
	group.Go(func() error {
		for {
			stream, err := mux.AcceptStream()
			if err != nil {
				return err
			}
			go s.relay(ctx, stream)
		}
	})
	return group.Wait()
}

// push skips the editions that a slow link has no time for. A gateway that is held gets none, and may use the relay all the same.
func (s *session) push(ctx context.Context, control *yamux.Stream) error {
	err := s.View.Until(ctx, func(st *state.State) bool {
		known := st.Gateways[s.hello.Gateway.ID()]
		return !known.Held(st.Fleet)
	})
	if err == nil {
		_, err = s.Current(ctx)
	}
	if err != nil {
		return err
	}
	for sent := (*routing.Config)(nil); ; {
		latest := s.latest.Load()
		push := relay.Encode(link.Push{Vantage: s.vantage(), Centres: latest.centres})
		if _, err := control.Write(append(push, latest.since(sent)...)); err != nil {
			return err
		}
		sent = latest.config
		select {
		case <-latest.superseded:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// passReports tells every server what the gateway says, and in between that it is still there.
func (s *session) passReports(ctx context.Context, reports <-chan routing.Report) error {
	key := fmt.Sprintf("%s/%p", s.name, s)
	defer func() { s.announce(bulletin{Key: key, Gone: true}) }()
	ticker := time.NewTicker(announceEvery)
	defer ticker.Stop()
	for report := (routing.Report{Log: s.hello.Held.Log, Seq: s.hello.Held.Revision}); ; {
		report.Gateway = schemas.Gateway{GatewayInfo: s.hello.Gateway, Type: schemas.GatewayBuiltIn, Connected: true, Since: s.since, Troubles: report.Troubles}
		report.Vantage = s.vantage()
		s.announce(bulletin{Key: key, Report: &report})
		select {
		case report = <-reports:
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
