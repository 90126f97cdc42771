package mesh

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// announcements has a peer's prefixes, each with whether its next hop is the peer itself.
type announcements map[netip.Prefix]bool

// peer is another node, or a router.
type peer struct {
	host    string
	router  *Router
	address netip.AddrPort
	blocks  []netip.Prefix
	// local is set if it is on this machine, and assumed if its blocks are routed without its word.
	local, assumed bool
	// obstacle says why no session is wanted, and failure why the last attempt at one failed.
	obstacle, failure string

	wanted, started     session
	notBefore, deadline time.Time
	// insists has the node dial though it is the peer's turn.
	insists bool
	// opened is set once a connection has been made, and established when the peer has also said all that it has.
	opened, established bool
	// said is from the last session that got so far, and saying from the present one. They are then the same map.
	said, saying announcements
	sifted       *sifted

	answer      answer
	cancelProbe context.CancelFunc
	state       schemas.PeerState
	since       time.Time
}

// sifted is what a peer said, held against the view. That may come later, so nothing is thrown away on arrival.
type sifted struct {
	blocks, refused []netip.Prefix
	ready           []netip.Addr
}

func (p *peer) name() string { return cmp.Or(p.host, p.address.String()) }

func (p *peer) sift() *sifted {
	if p.sifted != nil {
		return p.sifted
	}
	s := &sifted{}
	if p.sifted = s; p.assumed {
		s.blocks = p.blocks
		return s
	}
	for prefix, direct := range p.said {
		switch {
		case direct && slices.Contains(p.blocks, prefix):
			s.blocks = append(s.blocks, prefix)
		case direct && prefix.IsSingleIP() && within(p.blocks, prefix.Addr()):
			s.ready = append(s.ready, prefix.Addr())
		default:
			s.refused = append(s.refused, prefix)
		}
	}
	slices.SortFunc(s.blocks, netip.Prefix.Compare)
	slices.SortFunc(s.refused, netip.Prefix.Compare)
	slices.SortFunc(s.ready, netip.Addr.Compare)
	return s
}

// publish lets others see which tasks are ready, and how the sessions stand.
func (m *Mesh) publish(routeTroubles map[netip.Addr]string) {
	ready := addressSet{}
	statuses := []schemas.Peer{}
	for _, p := range m.peers {
		said, state := p.sift(), schemas.PeerConnecting
		if p.established {
			state = schemas.PeerEstablished
		} else if p.answer == answerNone {
			state = schemas.PeerUnreachable
		}
		if state != schemas.PeerUnreachable {
			for _, address := range said.ready {
				ready[address] = true
			}
		}
		trouble := cmp.Or(p.trouble(m.config.Address), routeTroubles[p.address.Addr()])
		if state != p.state {
			m.logChange(p, state, trouble)
			p.state, p.since = state, time.Now().UTC().Truncate(time.Second)
		}
		status := schemas.Peer{
			Kind: schemas.PeerNode, Host: p.host, Address: p.address.String(), State: state, Since: p.since,
			Accepted: len(said.blocks), Refused: len(said.refused), Trouble: report.Text(trouble, report.MaxTextBytes),
		}
		if p.router != nil {
			status.Kind = schemas.PeerRouter
		}
		statuses = append(statuses, status)
	}
	m.farReady.Store(&ready)
	statuses = statuses[:min(len(statuses), report.MaxPeers)]
	if before := m.statuses.Swap(&statuses); !slices.Equal(*before, statuses) && m.config.Changed != nil {
		m.config.Changed()
	}
}

func (m *Mesh) logChange(p *peer, state schemas.PeerState, trouble string) {
	switch {
	case state == schemas.PeerUnreachable:
		m.config.Log.Warn("a node of the site does not answer", "peer", p.name(), "address", p.address)
	case p.state == schemas.PeerUnreachable:
		m.config.Log.Info("a node of the site answers again", "peer", p.name())
	case p.router != nil && p.state != "":
		m.config.Log.Info("the session with a router has changed", "router", p.name(), "state", state, "trouble", trouble)
	}
}

func (p *peer) trouble(own netip.Addr) string {
	switch said := p.sift(); {
	case p.obstacle != "":
		return p.obstacle
	case p.established && p.router == nil && len(said.refused) > 0:
		return fmt.Sprintf("it announces what is not its own, such as %s", said.refused[0])
	case p.established:
		return ""
	case p.router != nil && p.failure == timedOut:
		return "no answer: it is out of reach, or has another password"
	case p.router != nil || time.Until(p.notBefore) > restartAfter:
		return p.failure
	case p.local && p.address.Addr() != own && p.failure != "":
		return "one of the two has only a loopback address, so they must be on one machine"
	case p.answer == answerNone:
		return "its machine does not answer"
	case p.answer == answerRefusal:
		return "its agent is not running; its routes and ready tasks are kept"
	case p.answer == answerPing:
		return fmt.Sprintf("its machine answers, but port %d does not: a firewall drops it, or the two differ on their keys", p.address.Port())
	case p.failure == timedOut || p.failure == refused || p.failure == hungUp:
		return "" // the probe is more recent
	}
	return p.failure
}
