package tunnel

import (
	"cmp"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// way is one to an agent: a link of this server's, or else one of another's.
type way struct {
	id    string
	agent schemas.ClusterAgent
	own   *session
	peer  *peer
}

// rank is lower for a better way.
func (w way) rank() (rank int) {
	if w.agent.Trouble != "" {
		rank += 4
	}
	if w.own == nil {
		rank += 2
	} else if w.own.superseded.Load() {
		rank++
	}
	return rank
}

// ways has a cluster's, the best first.
func (r *roster) ways(cluster string) (ways []way) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.own[cluster] {
		if !s.mux.IsClosed() {
			ways = append(ways, way{id: s.id, agent: s.describe(), own: s})
		}
	}
	for _, b := range r.others[cluster] {
		if p := r.peers[b.Server.ID]; p != nil {
			ways = append(ways, way{id: b.Link, agent: *b.Agent, peer: p})
		}
	}
	slices.SortFunc(ways, func(a, b way) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.id, b.id)) })
	return ways
}

func (r *roster) healthy(cluster string) bool {
	ways := r.ways(cluster)
	return len(ways) > 0 && ways[0].agent.Trouble == ""
}

// pick takes turns among the best of the ways that fit.
func (r *roster) pick(cluster string, fits func(way) bool) (way, bool) {
	ways := slices.DeleteFunc(r.ways(cluster), func(w way) bool { return !fits(w) })
	if len(ways) == 0 {
		return way{}, false
	}
	best := 1
	for best < len(ways) && ways[best].rank() == ways[0].rank() {
		best++
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turns[cluster]++
	return ways[r.turns[cluster]%best], true
}

// Agents has a cluster's, the one that has been connected longest first. Each is as its best link finds it.
func (h *Hub) Agents(cluster string) []schemas.ClusterAgent {
	type pair struct {
		instance string
		peer     *peer
	}
	agents, counted := []schemas.ClusterAgent{}, map[pair]bool{}
	for _, w := range h.roster.ways(cluster) {
		at := slices.IndexFunc(agents, func(a schemas.ClusterAgent) bool { return a.Instance == w.agent.Instance })
		if at < 0 {
			at, agents = len(agents), append(agents, w.agent)
		}
		if w.agent.Since.Before(agents[at].Since) {
			agents[at].Since = w.agent.Since
		}
		if key := (pair{w.agent.Instance, w.peer}); !counted[key] {
			counted[key] = true
			agents[at].Servers++
		}
	}
	slices.SortFunc(agents, bySince)
	return agents
}

func bySince(a, b schemas.ClusterAgent) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Instance, b.Instance))
}

// Refused has the agents that lately asked for a cluster's name, and were of another.
func (h *Hub) Refused(cluster string) []schemas.ClusterAgent {
	h.roster.mu.Lock()
	defer h.roster.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.roster.refused[cluster]), bySince)
}

// Informed is closed once Agents can be relied on to have those of the other servers.
func (h *Hub) Informed() <-chan struct{} { return h.roster.informed }
