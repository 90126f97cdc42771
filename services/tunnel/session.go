package tunnel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	helloTimeout = 15 * time.Second
	// maxLinks bounds those of one cluster to one server.
	maxLinks = 32
	// tendEvery is how often a link is looked at, and statusGap how often its agent is listened to.
	tendEvery, statusGap = 200 * time.Millisecond, 50 * time.Millisecond
	maxIdleStreams       = 64
	maxHeaderBytes       = 256 << 10
)

// session is one agent's link to this server.
type session struct {
	id, cluster string
	mux         *relay.Link
	transport   *http.Transport
	agent       atomic.Pointer[schemas.ClusterAgent]
	// superseded is set once its agent has dialled afresh.
	superseded atomic.Bool
	// waiting has a *context.CancelFunc for each request that has no answer yet, and could be made again elsewhere.
	waiting sync.Map
}

func (h *Hub) serveLink(w http.ResponseWriter, r *http.Request) {
	running := h.running.Load()
	if running == nil {
		http.Error(w, starting, http.StatusServiceUnavailable)
		return
	}
	if r.Header.Get("Upgrade") != relay.Upgrade {
		http.Error(w, "this is where skerry cluster-agent connects", http.StatusUpgradeRequired)
		return
	}
	conn, err := relay.Hijack(w)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(*running)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	late := time.AfterFunc(helloTimeout, cancel)
	hello, err := relay.Receive[link.Hello](conn, link.MaxMessageBytes)
	if err != nil {
		return
	}
	agent := checked(hello.Agent)
	admitted, cluster, leave, err := h.welcome(ctx, hello, agent)
	if err != nil {
		_ = relay.Send(conn, link.Welcome{Error: err.Error(), Retry: intent.MayPass(err)})
		return
	}
	defer leave()
	if late.Stop() && relay.Send(conn, link.Welcome{Server: h.self.ID, Cluster: cluster}) == nil && !slices.Contains(hello.Linked, h.self.ID) {
		err := h.keep(admitted, conn, cluster, agent)
		h.Log.Debug("the link of a cluster's agent ended", "cluster", cluster, "agent", agent.Name, "error", err)
	}
}

// checked bounds what an agent says of itself.
func checked(said schemas.ClusterAgent) schemas.ClusterAgent {
	id := func(text string) string { return report.Text(text, report.MaxIDBytes) }
	return schemas.ClusterAgent{
		Name: id(said.Name), Instance: id(said.Instance), UID: id(said.UID), Version: id(said.Version), Since: time.Now().UTC(),
		Streams: said.Streams, TunnelOnly: said.TunnelOnly,
		ClusterHealth: schemas.ClusterHealth{Trouble: report.Text(said.Trouble, report.MaxTextBytes), Kubernetes: id(said.Kubernetes), Load: said.Load},
	}
}

func (h *Hub) welcome(ctx context.Context, hello link.Hello, agent schemas.ClusterAgent) (admitted context.Context, cluster string, leave func(), err error) {
	var token state.Token
	err = h.look(ctx, func(s *state.State) (err error) {
		token, err = intent.ClusterToken(s, hello.Secret)
		return err
	})
	switch cluster = token.Cluster; {
	case err != nil:
		return nil, "", nil, err
	case hello.Version != link.Version || agent.Instance == "":
		return nil, "", nil, intent.Refuse(intent.Invalid, "the agent speaks version %d of the tunnel, and the centre %d; run the centre's release", hello.Version, link.Version)
	}
	if err := h.centre.Intents().BindCluster(ctx, token, agent.UID); err != nil {
		if refusal, refused := errors.AsType[*intent.Refusal](err); refused && refusal.Fault == intent.Conflict && h.roster.refuse(cluster, agent) {
			h.Log.Warn("refused the agent of another cluster", "cluster", cluster, "agent", agent.Name, "id", agent.UID)
		}
		return nil, "", nil, err
	}
	if h.roster.count(cluster) >= maxLinks {
		return nil, "", nil, intent.Refuse(intent.Later, "a cluster may have %d agents; run fewer", maxLinks)
	}
	still := func(s *state.State) error {
		if bound := s.Clusters[cluster]; bound == nil || bound.UID != agent.UID {
			return errors.New("the name has gone to another cluster")
		}
		return nil
	}
	h.View.Read(func(s *state.State) {
		if _, err = intent.ClusterToken(s, hello.Secret); err == nil {
			if err = still(s); err == nil {
				admitted, leave, err = h.guests.enter(ctx, token, still)
			}
		}
	})
	return admitted, cluster, leave, err
}

// keep offers a link for requests, until it fails.
func (h *Hub) keep(ctx context.Context, conn net.Conn, cluster string, agent schemas.ClusterAgent) error {
	s := &session{id: intent.NewID(), cluster: cluster, mux: link.Mux(conn, true)}
	s.agent.Store(&agent)
	s.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: maxIdleStreams, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			stream, err := s.mux.OpenStream()
			if err != nil {
				return nil, err
			}
			return &link.Stream{Stream: stream}, nil
		},
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = s.mux.Close() })
	h.links.Inc()
	defer h.links.Dec()
	h.roster.add(s)
	defer h.roster.remove(s)
	group.Go(func() error {
		control, err := s.mux.AcceptStream()
		if err != nil {
			return err
		}
		group.Go(func() error { return s.hearStatus(ctx, control) })
		group.Go(func() error { return h.tellServers(ctx, control) })
		// Nothing reads a further one, and each could hold a window of this process's memory.
		if _, err := s.mux.AcceptStream(); err != nil {
			return err
		}
		return errors.New("it opened a second stream")
	})
	group.Go(func() error { return h.tend(ctx, s) })
	return group.Wait()
}

func (s *session) hearStatus(ctx context.Context, control *yamux.Stream) error {
	for ctx.Err() == nil {
		status, err := relay.Receive[link.Status](control, link.MaxMessageBytes)
		if err != nil {
			return fmt.Errorf("read its status: %w", err)
		}
		last := *s.agent.Load()
		last.ClusterHealth, last.Streams = status.ClusterHealth, status.Streams
		next := checked(last)
		next.Since = last.Since
		s.agent.Store(&next)
		wake.Sleep(ctx, statusGap)
	}
	return context.Cause(ctx)
}

func (h *Hub) tellServers(ctx context.Context, control *yamux.Stream) error {
	for told := []link.Server(nil); ctx.Err() == nil; wake.Sleep(ctx, tendEvery) {
		if servers := h.roster.servers(); !reflect.DeepEqual(servers, told) {
			if err := relay.Send(control, servers); err != nil {
				return err
			}
			told = servers
		}
	}
	return context.Cause(ctx)
}

// describe is the agent as this link finds it.
func (s *session) describe() schemas.ClusterAgent {
	agent := *s.agent.Load()
	if s.mux.Silent() >= link.DoubtAfter || s.mux.IsClosed() {
		agent.Trouble = "its link is silent"
	}
	return agent
}

// tend tells the other servers how a link is doing, sends what waits on one in trouble elsewhere, and ends one that is no longer needed.
func (h *Hub) tend(ctx context.Context, s *session) error {
	var told schemas.ClusterAgent
	for toldAt := (time.Time{}); ctx.Err() == nil; wake.Sleep(ctx, tendEvery) {
		agent := s.describe()
		if agent != told || time.Since(toldAt) >= announceEvery {
			told, toldAt = agent, time.Now()
			h.roster.announce(bulletin{Link: s.id, Cluster: s.cluster, Agent: &agent})
		}
		if agent.Trouble != "" && h.roster.healthy(s.cluster) {
			for waiter := range s.waiting.Range {
				if cancel, ok := waiter.(*context.CancelFunc); ok {
					(*cancel)()
				}
			}
		}
		if s.superseded.Load() {
			if s.transport.CloseIdleConnections(); s.mux.NumStreams() <= 1 {
				return errors.New("its agent has another link")
			}
		}
	}
	return context.Cause(ctx)
}
