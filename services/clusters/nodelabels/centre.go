package nodelabels

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/agentcall"
	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	callTimeout    = 3 * time.Minute
	standbyTimeout = 5 * time.Second
	// lookEvery is how soon an agent that has joined is told to stand by, and orderAgain how soon orders that failed are repeated.
	lookEvery, orderAgain = time.Second, 10 * time.Second
)

// Centre is the other end.
type Centre struct {
	View  *eventlog.View
	Reach relay.Clusters
	Log   *slog.Logger
}

// Lead runs for one term of the leader of package clusters.
func (c Centre) Lead(ctx context.Context, record func(context.Context, func(*state.State) []state.Event) error) error {
	answers := &answers{term: ctx, latest: map[string]*asking{}}
	agentcall.Each(ctx, c.View, c.Reach, c.Log, func(ctx context.Context, agent agentcall.Agent) error {
		return (&foreman{Centre: c, Agent: agent, record: record, answers: answers, standing: map[string]bool{}}).direct(ctx)
	})
	return ctx.Err()
}

// foreman directs one agent.
type foreman struct {
	Centre
	agentcall.Agent
	record  func(context.Context, func(*state.State) []state.Event) error
	answers *answers
	// standing has the other agents that have been told to stand by.
	standing map[string]bool
}

// direct gives orders whenever they change, and runs the rounds in between.
func (f *foreman) direct(ctx context.Context) error {
	changed := wake.New()
	defer f.View.Watch(func(_ *state.State, applied []state.Applied) {
		for _, a := range applied {
			if change := a.Event.Object; change != nil && (change.Key.Kind == schemas.KindMetricLabel || change.Key.Kind == schemas.KindCluster) {
				changed.Send()
			}
		}
	})()
	for ctx.Err() == nil {
		given, metrics := f.orders()
		f.standDown(ctx)
		failure := f.give(ctx, given)
		shift, end := context.WithCancel(ctx)
		group, shift := errgroup.WithContext(shift)
		for name, m := range metrics {
			group.Go(func() error { return f.keepLabelled(shift, name, m) })
		}
		// A Node that cannot be written to keeps no other from its labels.
		for began := time.Now(); changed.Wait(shift, lookEvery) && (failure == nil || time.Since(began) < orderAgain); f.standDown(shift) {
			if next, _ := f.orders(); !maps.EqualFunc(next.Metrics, given.Metrics, func(a, b order) bool { return a.Generation == b.Generation }) {
				break
			}
		}
		end()
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *foreman) orders() (orders, map[string]metric) {
	given, metrics := orders{Metrics: map[string]order{}}, map[string]metric{}
	f.View.Read(func(s *state.State) {
		for name, m := range s.Metrics {
			if cluster := s.Clusters[f.Cluster]; cluster != nil && cluster.Meets(m.Clusters) {
				spec := s.Objects[state.ObjectKey{Kind: schemas.KindMetricLabel, Name: name}].Manifest.Spec
				given.Metrics[name], metrics[name] = order{Generation: m.Generation, Manifest: schemas.Manifest{Spec: spec}}, metric{m.MetricLabel, m.Generation}
			}
		}
	})
	return given, metrics
}

func (f *foreman) give(ctx context.Context, given orders) error {
	if f.Instance == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := giveOrders.Ask(ctx, f.Reach.Transport(f.Cluster, f.Instance), given)
	return err
}

// standDown keeps the cluster's other agents from letting the labels expire. One that does not hear is told at the next look.
func (f *foreman) standDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	standing := map[string]bool{}
	for _, other := range f.Reach.Agents(f.Cluster) {
		if standing[other.Instance] = f.standing[other.Instance]; !standing[other.Instance] && other.Instance != f.Instance && f.Fit(other) {
			_, err := giveOrders.Ask(ctx, f.Reach.Transport(f.Cluster, other.Instance), orders{Standby: true})
			standing[other.Instance] = err == nil
		}
	}
	f.standing = standing
}

// keepLabelled returns nil when ctx ends.
func (f *foreman) keepLabelled(ctx context.Context, name string, m metric) error {
	ticks := time.NewTicker(m.Every)
	defer ticks.Stop()
	for {
		result, err := f.round(ctx, name, m)
		if err == nil {
			err = f.record(ctx, func(s *state.State) []state.Event {
				return result.Conclude(s, f.Cluster, f.UID, name, m.generation, time.Now())
			})
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *foreman) round(ctx context.Context, name string, m metric) (measure.Result, error) {
	if f.Instance == "" {
		return measure.Result{Outcome: measure.Failing("its agents only tunnel, and change nothing by themselves; run them without --tunnel-only, or leave it out of spec.clusters")}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r := round{Cluster: f.Cluster, Name: name, Generation: m.generation}
	if m.QueryFrom != schemas.QueryFromCluster {
		r.Answer = new(f.answers.of(ctx, name, m).For(f.Cluster, &m.MetricLabel))
	}
	return runRound.Ask(ctx, f.Reach.Transport(f.Cluster, f.Instance), r)
}
