package agent

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

// A change of health is told within statusEvery, and one of load within loadEvery.
const statusEvery, loadEvery = 100 * time.Millisecond, time.Second

// session is a link to one server. It is the listener of the streams that the server opens.
type session struct {
	server string
	mux    *relay.Link
}

func (s *session) Accept() (net.Conn, error) {
	stream, err := s.mux.AcceptStream()
	if err != nil {
		return nil, err
	}
	return &link.Corked{Conn: &link.Stream{Stream: stream}}, nil
}

func (s *session) Close() error   { return s.mux.Close() }
func (s *session) Addr() net.Addr { return s.mux.Addr() }

// serve uses a link until it fails.
func (a *Agent) serve(ctx context.Context, conn net.Conn, url string, welcome link.Welcome) {
	s := &session{server: welcome.Server, mux: link.Mux(conn, false)}
	linked, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(linked, func() { _ = s.Close() })
	control, err := s.mux.OpenStream()
	if err != nil {
		return
	}
	a.mu.Lock()
	if !a.welcomed {
		go a.awaitBindings(ctx)
	}
	// One that ends soon is dialled again soon, but not in a loop.
	a.links[s], a.welcomed, a.complaint, a.dials[url] = true, true, "", &dialling{next: time.Now().Add(stagger)}
	a.mu.Unlock()
	a.config.Log.Info("connected to the centre", "centre", url, "cluster", welcome.Cluster)
	go func() {
		defer cancel()
		a.tellStatus(linked, control)
	}()
	go func() {
		defer cancel()
		a.hearServers(control)
	}()
	web := &http.Server{
		Handler: a, BaseContext: func(net.Listener) context.Context { return linked }, ConnContext: link.WithCork,
		ErrorLog: slog.NewLogLogger(a.config.Log.Handler(), slog.LevelDebug),
	}
	err = web.Serve(s)

	a.mu.Lock()
	defer a.mu.Unlock()
	if delete(a.links, s); ctx.Err() == nil {
		a.config.Log.Info("a link to the centre has ended", "centre", url, "cause", err)
	}
	a.redial.Send()
}

func (a *Agent) tellStatus(ctx context.Context, control *yamux.Stream) {
	var told link.Status
	for toldAt := (time.Time{}); ctx.Err() == nil; wake.Sleep(ctx, statusEvery) {
		status := link.Status{ClusterHealth: *a.health.Load(), Streams: int(a.streams.Load())}
		if status.Trouble == told.Trouble && time.Since(toldAt) < loadEvery {
			continue
		}
		if toldAt = time.Now(); a.config.Load != nil {
			status.Load = a.config.Load()
		}
		if !reflect.DeepEqual(status, told) && relay.Send(control, status) != nil {
			return
		}
		told = status
	}
}

func (a *Agent) hearServers(control *yamux.Stream) {
	for {
		servers, err := relay.Receive[[]link.Server](control, link.MaxMessageBytes)
		if err != nil {
			return
		}
		a.mu.Lock()
		a.servers = servers
		a.mu.Unlock()
		a.redial.Send()
	}
}
