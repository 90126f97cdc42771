// Package place decides which tasks start and stop, and on which nodes.
//
// Nodes are filtered as Kubernetes does and then by the policy's deny, and
// scored by the app's preferences and the policy. Nodes that are overloaded or
// keep failing count only if no other fits. Of those within Band of the best
// score, the finalists best meet the preferences and have the fewest replicas of
// the app, and one of them is drawn with its score as its weight.
//
// No step looks at every node. A pool sorts the nodes once for all apps that ask
// the same of them, into cells of nodes that a draw need not tell apart, and a
// placement moves only the node that it chose.
package place

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Heard is a node's latest offer, and when it came.
type Heard struct {
	Offer schemas.Offer
	At    time.Time
}

// Input is, with the offers heard, all that a decision depends on.
type Input struct {
	State  *state.State
	Policy *policy.Policy
	Now    time.Time
	Seed   uint32
	// Discreet keeps the names of other tenants' apps out of remedies.
	Discreet bool
	// Witness, if set, is told the verdict on every node before an app's first replica is placed.
	Witness map[state.AppKey]func([]schemas.Candidate)
}

// Placer is an index of one state as it advances. It only saves work: a new one
// that has heard the same offers decides the same, if sometimes later. It is not safe for concurrent use.
type Placer struct {
	offers map[schemas.NodeID]Heard
	// nodes is in the order of their IDs, so that those of a site are adjacent.
	nodes  []*node
	byID   map[schemas.NodeID]*node
	bySite map[string][]*node
	// members, relabelled and read are the state's Members, Relabelled and NodesChanged, as last seen.
	members, relabelled, read uint64
	// stale has the nodes that were heard, or assumed something of, since. No node's load expires before validUntil.
	stale      []*node
	validUntil time.Time
	// tightest is no more than the room of any node.
	tightest room
	domains  map[string]*domains
	cohorts  cohorts
	// supplies is as of the state's Readdressed.
	supplies    []*supply
	readdressed uint64

	// shared has pools of the whole fleet under one policy, by shape. changed has a node for each change that one may not have seen.
	shared      map[string]*pool
	pooledUnder *policy.Policy
	changed     []*node
	// recent is like the last app that was placed, as the next may well be.
	recent *state.App
	// inSite counts, by site, the replicas of the app that is being decided.
	inSite []int
	// due has the apps that need a decision at a time, whatever happens.
	due map[state.AppKey]time.Time
	// decided is when Decide was last called, and awake since when it has been without a long break.
	decided, awake time.Time
	// lulls is by app and site.
	lulls map[state.AppKey]map[string]lull
}

// New returns a Placer that has heard nothing.
func New() *Placer {
	plain := &state.App{Spec: &schemas.AppSpec{}, Revision: state.NewRevision(0, schemas.Template{Tenant: schemas.DefaultTenant})}
	return &Placer{
		offers: map[schemas.NodeID]Heard{}, cohorts: newCohorts(), shared: map[string]*pool{}, recent: plain,
		due: map[state.AppKey]time.Time{}, lulls: map[state.AppKey]map[string]lull{},
	}
}

// Hear takes a node's offer.
func (p *Placer) Hear(id schemas.NodeID, heard Heard) {
	p.offers[id] = heard
	if n := p.byID[id]; n != nil {
		p.doubt(n)
	}
}

// doubt has the next refresh read a node again.
func (p *Placer) doubt(n *node) {
	if !n.doubted {
		n.doubted, p.stale = true, append(p.stale, n)
	}
}

// Due is when Decide next has work without being given any, if ever.
func (p *Placer) Due() (time.Time, bool) {
	if len(p.due) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(slices.Collect(maps.Values(p.due)), time.Time.Compare), true
}

// Prepare does ahead of time what the next Decide is likely to: it reads the nodes that have changed, and judges them.
func (p *Placer) Prepare(ctx context.Context, in Input) {
	j := p.newPass(ctx, in).newJob(p.recent, p.recent.Revision)
	defer j.end()
	j.pool(workload.Group{})
}

// refresh brings the index level with the state, and forgets what earlier passes assumed.
func (p *Placer) refresh(in Input) {
	s, nodes := in.State, p.stale
	joined := p.byID == nil || p.members != s.Members
	if joined {
		p.enrol(s)
	}
	if joined || p.readdressed != s.Readdressed {
		p.findSupplies(s)
	}
	if joined || p.relabelled != s.Relabelled || p.pooledUnder != in.Policy {
		p.domains, p.relabelled, p.pooledUnder = map[string]*domains{}, s.Relabelled, in.Policy
		clear(p.shared)
	}
	if joined || p.read != s.NodesChanged || !in.Now.Before(p.validUntil) {
		nodes, p.read, p.validUntil = p.nodes, s.NodesChanged, in.Now.Add(avoidFor)
		p.tightest = room{schemas.Resources{CPUMillis: math.MaxInt64, MemoryBytes: math.MaxInt64, DiskBytes: math.MaxInt64}, math.MaxInt}
	}
	for _, n := range nodes {
		changed := n.read != n.Changed
		if changed {
			p.readTasks(n)
		}
		if changed || n.doubted || !n.validUntil.IsZero() && !in.Now.Before(n.validUntil) {
			heard, ok := p.offers[n.ID]
			if n.doubted = false; n.readLoad(heard, ok, s, in.Now) || changed {
				p.changed = append(p.changed, n)
			}
		}
		if p.tightest = p.tightest.least(n.free); !n.validUntil.IsZero() && n.validUntil.Before(p.validUntil) {
			p.validUntil = n.validUntil
		}
	}
	p.stale = p.stale[:0]
	p.forgetChanges()
}

// forgetChanges drops those that every pool has seen, and the pools that it would be no dearer to make afresh.
func (p *Placer) forgetChanges() {
	seen := len(p.changed)
	for shape, pool := range p.shared {
		if len(p.changed)-pool.synced > len(p.nodes) {
			delete(p.shared, shape)
		} else {
			seen = min(seen, pool.synced)
		}
	}
	p.changed = slices.Delete(p.changed, 0, seen)
	for _, pool := range p.shared {
		pool.synced -= seen
	}
}

func (p *Placer) enrol(s *state.State) {
	old := p.byID
	p.nodes, p.byID, p.bySite = make([]*node, 0, len(s.Nodes)), make(map[schemas.NodeID]*node, len(s.Nodes)), map[string][]*node{}
	for id, known := range s.Nodes {
		if known.Removed || known.Resource == nil {
			continue
		}
		n := old[id]
		if n == nil || n.Node != known {
			n = &node{Node: known}
		}
		p.nodes, p.byID[id] = append(p.nodes, n), n
	}
	for id, n := range old {
		if p.byID[id] != n {
			p.evacuate(n)
		}
		if s.LiveNode(id) == nil {
			delete(p.offers, id)
		}
	}
	slices.SortFunc(p.nodes, func(a, b *node) int { return a.ID.Compare(b.ID) })
	for i, n := range p.nodes {
		before := len(p.bySite[n.ID.Site])
		p.bySite[n.ID.Site] = p.nodes[i-before : i+1]
		n.index, n.site = i, len(p.bySite)-1
	}
	p.members, p.inSite = s.Members, make([]int, len(p.bySite))
}

func (p *Placer) evacuate(n *node) {
	for _, r := range n.residents {
		p.cohorts.remove(r)
	}
	n.residents = nil
}

func (p *Placer) readTasks(n *node) {
	old := n.residents
	n.residents, n.emptying = make([]*resident, 0, len(n.Tasks)), false
	for _, task := range n.Tasks {
		r := &resident{node: n, task: task, hostPorts: task.Placement.HostPorts, leaving: task.Stopping(), absent: workload.Replaceable(task)}
		n.residents, n.emptying = append(n.residents, r), n.emptying || r.leaving
		p.cohorts.add(r, p.cohorts.of(task.Revision))
	}
	for _, r := range old {
		p.cohorts.remove(r)
	}
	n.read, n.usage, n.blocks = n.Changed, &n.Usage, n.Blocks
	n.measure()
}

// in returns the nodes of a group, which are adjacent in p.nodes.
func (p *Placer) in(group workload.Group) []*node {
	switch {
	case group.Site == "":
		return p.nodes
	case group.Host == "":
		return p.bySite[group.Site]
	case p.byID[group] == nil:
		return nil
	}
	i := p.byID[group].index
	return p.nodes[i : i+1]
}

// domains numbers the values of one label.
type domains struct {
	key string
	// of has each node's domain, or -1 if it lacks the label.
	of    []int32
	count int
	// fine is set if no two nodes share a domain.
	fine bool
}

func (p *Placer) domainsOf(key string) *domains {
	if d := p.domains[key]; d != nil {
		return d
	}
	d := &domains{key: key, of: make([]int32, len(p.nodes)), fine: true}
	numbers := map[[2]string]int32{}
	for i, n := range p.nodes {
		value, labelled := n.Labels[key]
		name := [2]string{value}
		if key == schemas.LabelHostname {
			name[1] = n.ID.Site // two sites may each have a host of one name
		}
		number, known := numbers[name]
		switch {
		case !labelled:
			number = -1
		case known:
			d.fine = false
		default:
			number = int32(len(numbers))
			numbers[name] = number
		}
		d.of[i] = number
	}
	d.count, p.domains[key] = len(numbers), d
	return d
}
