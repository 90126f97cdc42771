package ingresses

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/agentcall"
	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A cluster may add to the log at logRate bytes a second, after a burst. Each record counts recordBytes more than it has.
	logRate, logBurst, recordBytes = 16 << 10, 16 << 20, 1 << 10
	// tellAgain is how long a status that did not reach its Ingress is left at that, and tellGap the least time between two lots.
	tellAgain, tellGap = time.Minute, 200 * time.Millisecond
)

// Centre is the other end.
type Centre struct {
	View    *eventlog.View
	Intents *intent.Writer
	Reach   relay.Clusters
	Log     *slog.Logger
}

type record = func(context.Context, func(*state.State) []state.Event) error

// Lead runs for one term of the leader of package clusters.
func (c Centre) Lead(ctx context.Context, record func(context.Context, func(*state.State) []state.Event) error) error {
	group, ctx := errgroup.WithContext(ctx)
	// The allowance of a cluster outlasts its agents, which could otherwise renew it by dialling again.
	var mu sync.Mutex
	allowances := map[string]*rate.Limiter{}
	group.Go(func() error { return c.keepRoutes(ctx, record) })
	group.Go(func() error {
		agentcall.Each(ctx, c.View, c.Reach, c.Log, func(ctx context.Context, agent agentcall.Agent) error {
			mu.Lock()
			if allowances[agent.Cluster] == nil {
				allowances[agent.Cluster] = rate.NewLimiter(logRate, logBurst)
			}
			f := &follower{Centre: c, Agent: agent, record: record, allowance: allowances[agent.Cluster], news: wake.New(), verdicts: wake.New()}
			mu.Unlock()
			return f.follow(ctx)
		})
		return ctx.Err()
	})
	return group.Wait()
}

// follower hears one agent.
type follower struct {
	Centre
	agentcall.Agent
	record    record
	allowance *rate.Limiter
	offer     atomic.Pointer[expose.Offer]
	// news wakes what logs the offer, and verdicts what has statuses written.
	news, verdicts wake.Signal
}

func (f *follower) follow(ctx context.Context) error {
	if f.Instance == "" {
		<-ctx.Done() // as one that is away, the cluster keeps its hosts
		return ctx.Err()
	}
	defer f.View.Watch(f.note)()
	agent := f.Reach.Transport(f.Cluster, f.Instance)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.poll(ctx, agent) })
	group.Go(func() error { return f.conclude(ctx) })
	group.Go(func() error { return f.tell(ctx, agent) })
	return group.Wait()
}

// note looks for what changes which of the offered Pods are needed.
func (f *follower) note(s *state.State, applied []state.Applied) {
	for _, a := range applied {
		switch e := a.Event; {
		case e.Type == schemas.EventIngressChecked && e.Cluster == f.Cluster:
			f.verdicts.Send()
		case e.Object != nil && e.Object.Key.Kind == schemas.KindRoute, (e.Divided != nil || e.Object != nil && e.App != "") && len(s.Routes[e.Tenant]) > 0:
			f.news.Send()
		}
	}
}

func (f *follower) poll(ctx context.Context, agent http.RoundTripper) error {
	for have := ""; ctx.Err() == nil; {
		timed, cancel := context.WithTimeout(ctx, longPoll+time.Minute)
		offer, err := awaitOffer.Ask(timed, agent, have)
		if cancel(); err != nil {
			return err
		}
		began := time.Now()
		if offer.Version != have {
			offer = offer.Bounded()
			have = offer.Version
			f.offer.Store(&offer)
			f.news.Send()
			f.verdicts.Send()
		}
		rest(ctx, time.Since(began))
	}
	return ctx.Err()
}

func (f *follower) conclude(ctx context.Context) error {
	for ; f.news.Wait(ctx, longPoll); wake.Sleep(ctx, gather) {
		if err := f.allowance.Wait(ctx); err != nil {
			return err
		}
		offer := f.offer.Load()
		if offer == nil {
			continue
		}
		var events []state.Event
		err := f.record(ctx, func(s *state.State) []state.Event {
			events = offer.Conclude(s, f.Cluster, f.UID)
			return events
		})
		if err != nil {
			return err
		}
		if len(events) > 0 {
			encoded, _ := json.Marshal(events) // the log has just done so
			f.allowance.ReserveN(time.Now(), min(len(encoded)+recordBytes, logBurst))
		}
	}
	return ctx.Err()
}

// tell has the verdicts written on the Ingresses that say otherwise. It does not fight whatever takes them off again.
func (f *follower) tell(ctx context.Context, agent http.RoundTripper) error {
	type telling struct {
		ingress *state.Ingress
		status  string
	}
	told, since := map[string]telling{}, time.Now()
	for ; f.verdicts.Wait(ctx, tellAgain); wake.Sleep(ctx, tellGap) {
		offer, statuses := f.offer.Load(), map[string]string{}
		if offer == nil {
			continue
		}
		if time.Since(since) >= tellAgain {
			told, since = map[string]telling{}, time.Now()
		}
		f.View.Read(func(s *state.State) {
			export := s.Exports.Clusters[f.Cluster]
			for name, verdict := range export.Verdicts {
				if next := (telling{export.Ingresses[name], expose.Status(verdict)}); offer.Statuses[name] != next.status && told[name] != next {
					statuses[name], told[name] = next.status, next
				}
			}
		})
		if len(statuses) > 0 {
			if _, err := setStatuses.Ask(ctx, agent, statuses); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
