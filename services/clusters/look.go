package clusters

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// look follows which agents are connected, and keeps a link for each cluster. It never waits for the
// log, so that only a true pause of this process stops the clock by which clusters fall silent.
func (l *leader) look(ctx context.Context, _ Record) error {
	var running sync.WaitGroup
	defer running.Wait()
	for looked := time.Now(); ctx.Err() == nil; wake.Sleep(ctx, observe.ProbeEvery) {
		var clusters map[string]*state.Cluster
		var timings schemas.Timings
		var news bool
		l.View.Read(func(s *state.State) { clusters, timings = maps.Clone(s.Clusters), s.Timings })
		links, sightings := map[string]*link{}, map[string]observe.Sighting{}
		for name, cluster := range clusters {
			k := l.links[name] // only this loop changes them
			if k == nil || k.uid != cluster.UID {
				k, news = newLink(ctx, l, cluster, &running), true
			}
			sighting, keeper := sight(cluster.UID, l.Reach.Agents(name))
			k.aim(keeper, sighting.Healthy && keeper == "")
			links[name], sightings[name] = k, sighting
			news = news || sighting.Healthy && cluster.State != schemas.ClusterReady
		}
		l.mu.Lock()
		for name, k := range l.links {
			if links[name] != k {
				k.stop()
			}
		}
		// A server that is cut off from the others does not know of their agents.
		if l.links = links; l.Bus.Conn.IsConnected() {
			l.liveness.Look(time.Since(looked), timings, sightings)
			looked = time.Now()
		}
		l.mu.Unlock()
		if news {
			l.work.Send()
		}
	}
	return ctx.Err()
}

// sight also finds the agent to call on: the healthy one that has been connected longest, and does more than tunnel.
func sight(uid string, agents []schemas.ClusterAgent) (sighting observe.Sighting, keeper string) {
	sighting.UID = uid
	for _, agent := range agents {
		switch {
		case uid == "" || agent.UID != uid:
		case agent.Trouble != "":
			sighting.Trouble = report.Text(agent.Trouble, report.MaxTextBytes)
		default:
			if sighting.Healthy = true; keeper == "" && !agent.TunnelOnly {
				keeper = agent.Instance
			}
		}
	}
	return sighting, keeper
}
