// Package probe has gateways try each other, and the operator's probe targets, over the paths that traffic takes.
//
// Every gateway measures round trips, slowly. One that serves DNS also watches all the others: it asks each
// of their addresses once a second which Routes they can serve. The centre has no part in any verdict.
package probe

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Host is that of the requests which a proxy passes to ServeHTTP.
const Host = "skerry.invalid"

// Config is what a Prober needs.
type Config struct {
	Self schemas.GatewayInfo
	// Local lists the IDs of the Routes that this gateway can serve in its own site. Only Run calls it, and holds no lock then.
	Local func() []string
	// Watch is set if the gateway serves DNS, and so follows the health of every other.
	Watch bool
	// Changed, which may be nil, is called by Run when Report has something new.
	Changed func()
	Log     *slog.Logger
}

// Prober probes for one gateway, and answers the others. It is a routing.LineHealth.
type Prober struct {
	config    Config
	self      string
	transport *http.Transport
	// interval is between two probes of a watched address, and timeout is for one.
	interval, timeout time.Duration
	// wake has Run work out what follows from a change, and stale has it call Local first.
	wake, stale wake.Signal
	inFlight    chan struct{}
	// version is raised, under the lock, with each change of health.
	version atomic.Uint64

	mu     sync.RWMutex
	routes *routing.Config
	// tags is by Route. local is nil until Local has been called.
	tags  map[string]tag
	local *served
	// peers has the other gateways by ID, and sites the IDs of all, this one's too.
	peers     map[string]*peer
	sites     map[string][]string
	targets   map[string]*path
	failovers map[string]*failover
	findings  findings
}

// New returns one that takes every gateway to be up.
func New(config Config) *Prober {
	config.Log = cmp.Or(config.Log, slog.Default())
	return &Prober{
		config: config, self: config.Self.ID(), transport: newTransport(config.Watch), interval: time.Second, timeout: time.Second,
		wake: wake.New(), stale: wake.New(), inFlight: make(chan struct{}, maxInFlight),
		routes: routing.Empty(), failovers: map[string]*failover{},
	}
}

// LocalChanged says that Config.Local may have another answer. It does not block.
func (p *Prober) LocalChanged() { p.stale.Send() }

// Update takes the next config. What is known of a gateway is kept, unless it has changed.
func (p *Prober) Update(c *routing.Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !bytes.Equal(c.Fleet.ProbeKey, p.routes.Fleet.ProbeKey) {
		p.tags, p.local, p.peers = nil, nil, nil
	}
	tags := make(map[string]tag, len(c.Routes))
	for id := range c.Routes {
		known, has := p.tags[id]
		if tags[id] = known; !has {
			tags[id] = tagOf(c.Fleet.ProbeKey, id)
		}
	}
	if c.Fleet != p.routes.Fleet {
		p.setFleet(c.Fleet)
	}
	p.routes, p.tags = c, tags
	p.version.Add(1)
	p.stale.Send()
}

func (p *Prober) setFleet(fleet *routing.Fleet) {
	peers, sites, targets := map[string]*peer{}, map[string][]string{}, map[string]*path{}
	for _, info := range fleet.Gateways {
		id := info.ID()
		if sites[info.Site] = append(sites[info.Site], id); id == p.self {
			continue
		}
		if peers[id] = p.peers[id]; peers[id] == nil || !reflect.DeepEqual(peers[id].info, info) {
			peers[id] = newPeer(info, fleet.ProbeKey)
		}
	}
	for _, clients := range fleet.Clients {
		if to, err := netip.ParseAddrPort(clients.Probe); err == nil && dialable(to.Addr()) {
			targets[clients.Probe] = cmp.Or(p.targets[clients.Probe], &path{to: to})
		}
	}
	p.peers, p.sites, p.targets = peers, sites, targets
}

// Run probes until the context ends.
func (p *Prober) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer p.transport.CloseIdleConnections()
	defer workers.Wait()
	workers.Go(func() { p.sample(ctx, targetsAtOnce, p.targetPaths) })
	if !p.config.Watch {
		workers.Go(func() { p.sample(ctx, peersAtOnce, p.distantPaths) })
	}
	watched := map[*peer]context.CancelFunc{}
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.stale:
			p.readLocal()
			if p.config.Watch {
				p.follow(ctx, watched, &workers)
			}
		case <-p.wake:
		case <-due:
		}
		p.mu.Lock()
		again, before := p.judgeFailovers(time.Now()), p.findings
		p.findings = p.find()
		changed := !p.findings.equal(before)
		p.mu.Unlock()
		if due = nil; !again.IsZero() {
			due = time.After(time.Until(again))
		}
		if changed && p.config.Changed != nil {
			p.config.Changed()
		}
	}
}

func (p *Prober) readLocal() {
	var ids []string
	if p.config.Local != nil {
		ids = p.config.Local()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	tags := make([]tag, 0, len(ids))
	for _, id := range ids {
		if known, has := p.tags[id]; has {
			tags = append(tags, known)
		}
	}
	if local := newServed(tags); p.local == nil || p.local.digest != local.digest {
		p.local = local
		p.version.Add(1)
	}
}
