package mesh

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"
)

const (
	// restartAfter is the least time between two starts of a session, and banishFor the time after too many prefixes.
	restartAfter = time.Second
	banishFor    = 30 * time.Second
	// A session that is not established after so long, or up to half as long again, starts afresh.
	nodePatience, routerPatience = 5 * time.Second, 30 * time.Second

	timedOut  = "cannot connect: i/o timeout"
	refused   = "cannot connect: connection refused"
	hungUp    = "it closes each connection: it does not have this node as a neighbour, or waits after an error"
	disagreed = "the two disagree on the session's terms, such as their AS numbers"
)

// connect starts a peer's session if it has none, and has a node probed for as long as that is not established.
func (m *Mesh) connect(ctx context.Context, p *peer) {
	if p.started.speaker != nil && !p.established && time.Now().After(p.deadline) {
		p.disconnect()
		p.insists = !p.insists
	}
	if p.wanted.speaker != nil && p.started.speaker == nil && !time.Now().Before(p.notBefore) {
		m.start(p)
	}
	if p.established || p.wanted.speaker == nil {
		p.stopProbing()
		p.answer = answerUnknown
	} else if p.router == nil && p.cancelProbe == nil {
		probing, cancel := context.WithCancel(ctx)
		p.cancelProbe = cancel
		target, local := p.wanted, p.local
		m.workers.Go(func() {
			probe(probing, target, local, func(a answer) {
				m.tell(probing, func() {
					if probing.Err() == nil {
						p.answer = a
					}
				})
			})
		})
	}
}

// start has one end of a pair dial, as GoBGP can hang for good when both do at the same moment.
// In case that one cannot get through, the other dials too in every second attempt.
func (m *Mesh) start(p *peer) {
	s, patience := p.wanted, nodePatience
	if p.router != nil {
		patience = routerPatience
	}
	waits := p.router == nil && s.speaker == m.speakers[0] && s.to.Addr().Less(s.from) && !p.insists
	if err := s.start(p.router != nil, waits); err != nil {
		p.failure = err.Error()
	} else {
		p.started = s
	}
	patience += rand.N(patience / 2)
	p.notBefore, p.deadline = time.Now().Add(restartAfter), time.Now().Add(patience)
	time.AfterFunc(patience, m.wake.Send)
}

func (p *peer) stopProbing() {
	if p.cancelProbe != nil {
		p.cancelProbe()
		p.cancelProbe = nil
	}
}

func (p *peer) disconnect() {
	if p.started.speaker != nil {
		p.started.end()
	}
	p.started, p.opened, p.established, p.saying = session{}, false, false, nil
}

// about has Run do something to the peer that a speaker has at an address, if it still has one.
func (m *Mesh) about(s *speaker, address netip.Addr, apply func(*peer)) func() {
	return func() {
		for _, p := range m.peers {
			if p.started.speaker == s && p.started.to.Addr() == address {
				apply(p)
			}
		}
	}
}

// failedBy never blocks, as GoBGP may log while Run waits for it.
func (m *Mesh) failedBy(s *speaker) func(netip.Addr, string) {
	return func(address netip.Addr, why string) {
		select {
		case m.news <- m.about(s, address, func(p *peer) { p.fail(why) }):
		default:
		}
	}
}

// hear has Run told, in order, what happens in a speaker's sessions.
func (m *Mesh) hear(ctx context.Context, s *speaker) {
	err := s.bgp.WatchEvent(ctx, server.WatchEventMessageCallbacks{
		OnPeerUpdate: func(event *apiutil.WatchEventMessage_PeerEvent, _ time.Time) {
			m.tell(ctx, m.about(s, event.Peer.State.NeighborAddress, func(p *peer) { m.changeState(p, event.Peer.State) }))
		},
		OnPathUpdate: func(paths []*apiutil.Path, _ time.Time) {
			if len(paths) > 0 {
				m.tell(ctx, m.about(s, paths[0].PeerAddress, func(p *peer) { p.update(paths) }))
			}
		},
		OnPathEor: func(end *apiutil.Path, _ time.Time) {
			m.tell(ctx, m.about(s, end.PeerAddress, (*peer).believe))
		},
	}, server.WatchPeer(), server.WatchUpdate(false, "", ""), server.WatchEor(false))
	if err != nil {
		m.config.Log.Error("cannot follow the BGP sessions", "error", err)
	}
}

func (m *Mesh) changeState(p *peer, state apiutil.PeerState) {
	switch state.SessionState {
	case bgp.BGP_FSM_OPENSENT, bgp.BGP_FSM_OPENCONFIRM:
		p.opened = true
	case bgp.BGP_FSM_ESTABLISHED:
		p.opened, p.saying, p.failure = true, announcements{}, ""
		if p.router != nil { // it need not mark the end of its routes
			p.believe()
		}
	case bgp.BGP_FSM_IDLE:
		if !p.opened {
			return
		}
		// GoBGP would turn the peer away for five seconds. One that is added anew has no such wait.
		switch {
		case state.AdminState == api.PeerState_ADMIN_STATE_PFX_CT:
			p.failure, p.notBefore = fmt.Sprintf("it announced more than %d prefixes", maxPrefixes), time.Now().Add(banishFor)
		case state.DisconnectReason == api.PeerState_DISCONNECT_REASON_GRACEFUL_RESTART:
			p.fail("the last session broke off")
		case p.saying != nil:
			p.fail("the last session ended: " + state.DisconnectMessage)
		case state.DisconnectReason == api.PeerState_DISCONNECT_REASON_INVALID_MSG:
			p.fail(disagreed)
		case state.DisconnectReason == api.PeerState_DISCONNECT_REASON_READ_FAILED:
			p.fail(hungUp)
		}
		p.disconnect()
		time.AfterFunc(time.Until(p.notBefore), m.wake.Send)
	}
}

// fail keeps a disagreement over what follows from it, as a router then turns the node away for a while.
func (p *peer) fail(why string) {
	if why != hungUp || !strings.HasPrefix(p.failure, disagreed) {
		p.failure = why
	}
}

func (p *peer) update(paths []*apiutil.Path) {
	if p.saying == nil {
		return
	}
	p.sifted = nil
	for _, path := range paths {
		nlri, ok := path.Nlri.(*bgp.IPAddrPrefix)
		if ok && path.Withdrawal {
			delete(p.saying, nlri.Prefix)
		} else if ok {
			p.saying[nlri.Prefix] = nextHop(path) == p.started.to.Addr()
		}
	}
}

// believe puts what the present session has said in the place of what the last one did.
func (p *peer) believe() {
	if p.saying != nil {
		p.said, p.sifted, p.established = p.saying, nil, true
	}
}

func nextHop(path *apiutil.Path) netip.Addr {
	for _, attribute := range path.Attrs {
		if hop, ok := attribute.(*bgp.PathAttributeNextHop); ok {
			return hop.Value
		}
	}
	return netip.Addr{}
}
