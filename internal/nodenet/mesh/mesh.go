// Package mesh routes between the nodes of a site. Each tells every other, by BGP, its blocks and,
// as /32 prefixes that are never installed, which of its tasks are ready.
//
// A session is only how news travels. What a peer last said holds for as long as its machine answers,
// whatever becomes of either agent, and the kernel's routes outlast the process.
package mesh

import (
	"context"
	"crypto/ecdh"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// gather is how long news may wait for more, so that a burst costs one pass.
	gather = 20 * time.Millisecond
	// checkEvery is how often the kernel's routes are looked over when nothing has happened.
	checkEvery = 30 * time.Second
)

// Config describes a node's part in the mesh. Several nodes may share a machine.
type Config struct {
	// Owner is eight hexadecimal digits that no other node of the machine has.
	Owner, DataDir string
	Node           schemas.NodeID
	// Address is the node's on the site's LAN.
	Address netip.Addr
	Routers []Router
	Log     *slog.Logger
	// Changed, if set, is called by Run when Peers has changed. It must not block.
	Changed func()
}

type addressSet map[netip.Addr]bool

// Mesh is safe for concurrent use.
type Mesh struct {
	config Config
	key    *ecdh.PrivateKey
	port   int

	site               atomic.Pointer[schemas.SiteNetwork]
	ownReady, farReady atomic.Pointer[addressSet]
	statuses           atomic.Pointer[[]schemas.Peer]
	wake               wake.Signal
	// news is what other goroutines have Run do.
	news chan func()

	// The rest is Run's alone.
	// The first of the speakers listens. As one has at most one session with an address, the others dial further agents there.
	speakers []*speaker
	followed *schemas.SiteNetwork
	blocks   []netip.Prefix
	peers    []*peer
	kernel   *kernel
	recalled memory
	workers  sync.WaitGroup
}

// Open makes or loads the node's key, and takes its port, which Run gives up when it ends.
func Open(config Config) (*Mesh, error) {
	if !config.Address.Is4() || config.Address.IsUnspecified() {
		return nil, fmt.Errorf("BGP needs the node's IPv4 address on the site's LAN, and has %q", config.Address)
	}
	if err := CheckRouters(config.Routers); err != nil {
		return nil, err
	}
	m := &Mesh{config: config, wake: wake.New(), news: make(chan func(), 256)}
	var err error
	if m.kernel, err = openKernel(config.Owner, len(config.Routers) > 0); err != nil {
		return nil, err
	}
	if err := m.recall(); err != nil {
		return nil, err
	}
	if err := m.identify(); err != nil {
		return nil, err
	}
	m.statuses.Store(&[]schemas.Peer{})
	return m, nil
}

// Identity is what the other nodes must know of this one: its port and its public key.
func (m *Mesh) Identity() (port int, key []byte) { return m.port, m.key.PublicKey().Bytes() }

// SetSite says who the peers are and which blocks are whose. Until it is first called, no session starts and no route changes.
func (m *Mesh) SetSite(site *schemas.SiteNetwork) {
	if site != nil {
		m.site.Store(site)
		m.wake.Send()
	}
}

// SetReady names the node's ready tasks. Until it is first called, they are those that the last process named.
func (m *Mesh) SetReady(addresses []netip.Addr) {
	ready := addressSet{}
	for _, address := range addresses {
		ready[address] = true
	}
	m.ownReady.Store(&ready)
	m.wake.Send()
}

// Ready reports whether the task at an address, on any node of the site, is ready.
func (m *Mesh) Ready(address netip.Addr) bool {
	return (*m.ownReady.Load())[address] || (*m.farReady.Load())[address]
}

// Peers lists the sessions, routers first. It is never more than a report may hold.
func (m *Mesh) Peers() []schemas.Peer { return slices.Clone(*m.statuses.Load()) }

// Run keeps sessions and routes until ctx ends, and leaves the routes in place.
func (m *Mesh) Run(ctx context.Context) {
	memories := make(chan memory, 1)
	defer func() {
		for _, s := range m.speakers {
			s.stop()
		}
		close(memories)
		m.workers.Wait()
	}()
	disturbed := wake.New()
	m.workers.Go(func() { watchRoutes(ctx, disturbed.Send, m.config.Log) })
	m.workers.Go(func() { m.remember(ctx, memories) })
	m.hear(ctx, m.speakers[0])

	check := time.NewTicker(checkEvery)
	defer check.Stop()
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			m.pass(ctx, memories)
			return
		case <-due:
			due = nil
			m.pass(ctx, memories)
			continue
		case apply := <-m.news:
			apply()
		case <-m.wake:
		case <-disturbed:
			m.kernel.doubt()
		case <-check.C:
			m.kernel.doubt()
		}
		if due == nil {
			due = time.After(gather)
		}
	}
}

// pass brings sessions, announcements and routes into line with what is known.
func (m *Mesh) pass(ctx context.Context, memories chan memory) {
	site := m.site.Load()
	if site == nil {
		return
	}
	if ctx.Err() == nil {
		if site != m.followed {
			m.follow(ctx, site)
		}
		// A session that began before this would tell its peer that the node has nothing.
		m.announce()
		for _, p := range m.peers {
			m.connect(ctx, p)
		}
		m.publish(m.install())
	}
	if m.followed != nil {
		select {
		case <-memories:
		default:
		}
		memories <- m.memory()
	}
}

func (m *Mesh) announce() {
	prefixes := map[netip.Prefix]bool{}
	for _, block := range m.blocks {
		prefixes[block] = true
	}
	for address := range *m.ownReady.Load() {
		if within(m.blocks, address) {
			prefixes[netip.PrefixFrom(address, 32)] = true
		}
	}
	for _, s := range m.speakers {
		if err := s.announce(prefixes); err != nil {
			m.config.Log.Warn("cannot announce the node's blocks and tasks", "error", err)
		}
	}
}

// install returns what is wrong with the routes by each peer's address.
func (m *Mesh) install() map[netip.Addr]string {
	wanted := map[netip.Prefix]netip.Addr{}
	for _, node := range m.followed.Nodes {
		for _, block := range node.Blocks {
			wanted[block] = netip.Addr{}
		}
	}
	for _, p := range m.peers {
		if !p.local && p.answer != answerNone {
			for _, block := range p.sift().blocks {
				wanted[block] = p.address.Addr()
			}
		}
	}
	troubles, err := m.kernel.install(wanted)
	if err != nil {
		m.config.Log.Warn("cannot change the routes to other nodes", "error", err)
	}
	return troubles
}

// tell has Run do something, unless ctx ends first.
func (m *Mesh) tell(ctx context.Context, apply func()) {
	select {
	case m.news <- apply:
	case <-ctx.Done():
	}
}

func within(blocks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(blocks, func(block netip.Prefix) bool { return block.Contains(address) })
}
