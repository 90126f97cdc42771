package agentcall

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	lookEvery = 200 * time.Millisecond
	// Work that fails begins again after firstRetry, and then ever later, up to lastRetry.
	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
)

// Agent is the one of a cluster's that is worked with.
type Agent struct {
	Cluster, UID string
	// Instance is empty if all of the cluster's agents only tunnel.
	Instance string
}

// Fit reports whether an agent of the same cluster could take its place.
func (a Agent) Fit(other schemas.ClusterAgent) bool {
	return other.UID == a.UID && other.Trouble == "" && !other.TunnelOnly
}

type shift struct {
	Agent
	stop context.CancelFunc
	done chan struct{}
}

// Each runs work for every cluster that has a healthy agent, until ctx ends. It keeps to one agent for as long as that is fit,
// as two may differ in what they have seen. A cluster's work ends before it begins with another.
func Each(ctx context.Context, view *eventlog.View, reach relay.Clusters, log *slog.Logger, work func(context.Context, Agent) error) {
	var running sync.WaitGroup
	defer running.Wait()
	shifts := map[string]*shift{}
	for more := true; more; more = wake.Sleep(ctx, lookEvery) {
		var clusters map[string]*state.Cluster
		view.Read(func(s *state.State) { clusters = maps.Clone(s.Clusters) })
		for name, s := range shifts {
			if next, found := choose(reach, clusters[name], s.Instance); !found || next != s.Agent {
				s.stop()
			}
			select {
			case <-s.done:
				delete(shifts, name)
			default:
			}
		}
		for name, cluster := range clusters {
			if shifts[name] != nil {
				continue
			}
			if agent, found := choose(reach, cluster, ""); found {
				ctx, stop := context.WithCancel(ctx)
				s := &shift{Agent: agent, stop: stop, done: make(chan struct{})}
				shifts[name] = s
				running.Go(func() { s.run(ctx, log, work) })
			}
		}
	}
}

func choose(reach relay.Clusters, cluster *state.Cluster, present string) (_ Agent, found bool) {
	if cluster == nil {
		return Agent{}, false
	}
	chosen, agents := Agent{Cluster: cluster.Name, UID: cluster.UID}, reach.Agents(cluster.Name)
	for _, agent := range agents {
		if chosen.Fit(agent) && (chosen.Instance == "" || agent.Instance == present) {
			chosen.Instance = agent.Instance
		}
	}
	return chosen, chosen.Instance != "" || len(agents) > 0 && !slices.ContainsFunc(agents, func(a schemas.ClusterAgent) bool { return !a.TunnelOnly })
}

func (s *shift) run(ctx context.Context, log *slog.Logger, work func(context.Context, Agent) error) {
	defer close(s.done)
	for retry := time.Duration(0); wake.Sleep(ctx, retry); {
		began := time.Now()
		err := work(ctx, s.Agent)
		if time.Since(began) > lastRetry {
			retry = 0
		}
		if err != nil && ctx.Err() == nil && retry < lastRetry && 2*retry >= lastRetry {
			log.Warn("a cluster's agent keeps failing", "cluster", s.Cluster, "cause", report.Text(err.Error(), report.MaxTextBytes))
		}
		retry = min(max(2*retry, firstRetry), lastRetry)
	}
}
