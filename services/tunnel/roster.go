package tunnel

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	// A server says every announceEvery that it is there, and so does each link. Either is forgotten after forgetAfter.
	announceEvery, forgetAfter = time.Second, 3 * time.Second
	// keepRefused is how long the agent of another cluster is shown, and maxRefused how many for each name.
	keepRefused, maxRefused = time.Hour, 8
)

// bulletin is what a server tells the others: that it is there, or how one of its links is doing.
type bulletin struct {
	Server  link.Server `json:"server"`
	Link    string      `json:"link,omitempty"`
	Cluster string      `json:"cluster,omitempty"`
	// Agent is nil for a link that has ended.
	Agent   *schemas.ClusterAgent `json:"agent,omitempty"`
	Refused bool                  `json:"refused,omitempty"`

	heard time.Time
}

// peer is another server. Its context ends when it is forgotten.
type peer struct {
	link.Server
	heard time.Time
	there context.Context
	gone  context.CancelFunc
}

// roster has the links of all servers.
type roster struct {
	self link.Server
	bus  *bus.Bus
	// informed is closed once every other server has had time to speak.
	informed chan struct{}

	mu sync.Mutex
	// own, others and refused are by cluster; others then by link, and refused by UID.
	own     map[string][]*session
	others  map[string]map[string]bulletin
	refused map[string]map[string]schemas.ClusterAgent
	peers   map[string]*peer
	turns   map[string]int
}

func newRoster(self link.Server, b *bus.Bus) *roster {
	return &roster{
		self: self, bus: b, informed: make(chan struct{}), own: map[string][]*session{}, others: map[string]map[string]bulletin{},
		refused: map[string]map[string]schemas.ClusterAgent{}, peers: map[string]*peer{}, turns: map[string]int{},
	}
}

func (r *roster) run(ctx context.Context) error {
	defer time.AfterFunc(2*announceEvery, func() { close(r.informed) }).Stop()
	for ; ctx.Err() == nil; wake.Sleep(ctx, announceEvery) {
		r.announce(bulletin{})
		r.forget()
	}
	return ctx.Err()
}

func (r *roster) announce(b bulletin) {
	b.Server = r.self
	data, _ := json.Marshal(b)                       // it is made of text and numbers
	_ = r.bus.Conn.Publish(bus.SubjectTunnels, data) // it is said again
}

func (r *roster) hear(m *nats.Msg) {
	b := bulletin{heard: time.Now()}
	if json.Unmarshal(m.Data, &b) != nil || b.Server.ID == r.self.ID {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[b.Server.ID]
	if p == nil {
		p = &peer{Server: b.Server}
		p.there, p.gone = context.WithCancel(context.Background())
		r.peers[p.ID] = p
		defer r.announce(bulletin{})
	}
	switch p.heard = b.heard; {
	case b.Agent == nil:
		delete(r.others[b.Cluster], b.Link)
	case b.Refused:
		r.noteRefused(b.Cluster, *b.Agent)
	case r.others[b.Cluster] == nil:
		r.others[b.Cluster] = map[string]bulletin{b.Link: b}
	default:
		r.others[b.Cluster][b.Link] = b
	}
}

func (r *roster) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	stale := func(_ string, b bulletin) bool { return time.Since(b.heard) > forgetAfter }
	for id, p := range r.peers {
		if time.Since(p.heard) > forgetAfter {
			p.gone()
			delete(r.peers, id)
		}
	}
	maps.DeleteFunc(r.others, func(_ string, links map[string]bulletin) bool {
		maps.DeleteFunc(links, stale)
		return len(links) == 0
	})
	maps.DeleteFunc(r.refused, func(_ string, agents map[string]schemas.ClusterAgent) bool {
		maps.DeleteFunc(agents, func(_ string, a schemas.ClusterAgent) bool { return time.Since(a.Since) > keepRefused })
		return len(agents) == 0
	})
	maps.DeleteFunc(r.turns, func(cluster string, _ int) bool { return len(r.own[cluster])+len(r.others[cluster]) == 0 })
}

func (r *roster) add(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, older := range r.own[s.cluster] {
		if older.agent.Load().Instance == s.agent.Load().Instance {
			older.superseded.Store(true)
		}
	}
	r.own[s.cluster] = append(r.own[s.cluster], s)
}

func (r *roster) remove(s *session) {
	r.announce(bulletin{Link: s.id, Cluster: s.cluster})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own[s.cluster] = slices.DeleteFunc(r.own[s.cluster], func(other *session) bool { return other == s }); len(r.own[s.cluster]) == 0 {
		delete(r.own, s.cluster)
	}
}

func (r *roster) count(cluster string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.own[cluster])
}

// refuse notes the agent of another cluster, and reports whether that is news.
func (r *roster) refuse(cluster string, agent schemas.ClusterAgent) bool {
	r.announce(bulletin{Cluster: cluster, Agent: &agent, Refused: true})
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.noteRefused(cluster, agent)
}

func (r *roster) noteRefused(cluster string, agent schemas.ClusterAgent) bool {
	if r.refused[cluster] == nil {
		r.refused[cluster] = map[string]schemas.ClusterAgent{}
	}
	_, known := r.refused[cluster][agent.UID]
	if !known && len(r.refused[cluster]) >= maxRefused {
		return false
	}
	r.refused[cluster][agent.UID] = agent
	return !known
}

func (r *roster) servers() []link.Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	servers := []link.Server{r.self}
	for _, p := range r.peers {
		servers = append(servers, p.Server)
	}
	slices.SortFunc(servers, func(a, b link.Server) int { return cmp.Compare(a.ID, b.ID) })
	return servers
}
