package mesh

import (
	"context"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// maxSpeakers bounds the agents of one other machine with which a node has sessions.
const maxSpeakers = 8

// follow makes the peers those of a view.
func (m *Mesh) follow(ctx context.Context, site *schemas.SiteNetwork) {
	known := map[string]*peer{}
	for _, p := range m.peers {
		known[p.name()] = p
	}
	m.followed, m.blocks, m.peers = site, nil, nil
	taken := map[netip.Addr]int{}
	for i, r := range m.config.Routers {
		p := known[r.Address.String()]
		if p == nil {
			p = &peer{router: &m.config.Routers[i], address: r.Address}
			p.wanted = session{speaker: m.speakers[0], to: r.Address, as: r.AS, localAS: r.LocalAS, password: r.Password}
		}
		taken[r.Address.Addr()]++
		m.peers = append(m.peers, p)
	}
	routed := slices.DeleteFunc(slices.Clone(site.Nodes), func(n schemas.SiteNode) bool {
		return n.Mode != schemas.NetworkRouted || !n.Speaker.Addr().Is4()
	})
	second := false // whether another agent at this node's address comes before it
	if i := slices.IndexFunc(routed, func(n schemas.SiteNode) bool { return n.Host == m.config.Node.Host }); i >= 0 {
		m.blocks = routed[i].Blocks
		second = slices.ContainsFunc(routed[:i], func(n schemas.SiteNode) bool { return n.Speaker.Addr() == m.config.Address })
		routed = slices.Delete(routed, i, i+1)
	}
	for _, node := range routed {
		p := known[node.Host]
		if p == nil {
			p = m.newPeer(node)
		}
		m.aim(ctx, p, node, taken, second)
		m.peers = append(m.peers, p)
	}
	m.recalled = memory{}

	// Every session that goes must be gone before another takes its address.
	for _, p := range known {
		if !slices.Contains(m.peers, p) || p.wanted != p.started {
			p.disconnect()
			p.stopProbing()
			p.notBefore = time.Time{}
		}
	}
}

// newPeer starts from what the last process stored, and from the routes that it left, which may be later.
func (m *Mesh) newPeer(node schemas.SiteNode) *peer {
	recalled := m.recalled.Peers[node.Host]
	p := &peer{host: node.Host, said: announcements{}}
	if recalled.Unreachable {
		p.answer = answerNone
	}
	for _, block := range node.Blocks {
		if slices.Contains(recalled.Blocks, block) || m.kernel.adopt(block) {
			p.said[block] = true
		}
	}
	for _, address := range recalled.Ready {
		if within(node.Blocks, address) {
			p.said[netip.PrefixFrom(address, 32)] = true
		}
	}
	return p
}

// aim works out the session with a node, or why there can be none. taken counts the sessions with each address.
//
// A listener holds one password for each address, which is that of the first agent there. So the first
// agent of a machine can reach every agent of another, and two agents that are not first cannot meet.
func (m *Mesh) aim(ctx context.Context, p *peer, node schemas.SiteNode, taken map[netip.Addr]int, second bool) {
	own := m.config.Address
	p.address, p.blocks, p.sifted, p.wanted, p.obstacle, p.assumed = node.Speaker, node.Blocks, nil, session{}, "", false
	p.local = node.Speaker.Addr() == own || node.Speaker.Addr().IsLoopback() || own.IsLoopback()
	s := session{from: own, to: node.Speaker, as: meshAS, localAS: meshAS}
	if p.local {
		s.from, s.to = aliasOf(m.config.Node), netip.AddrPortFrom(aliasOf(schemas.NodeID{Site: m.config.Node.Site, Host: node.Host}), node.Speaker.Port())
	}
	rank := taken[s.to.Addr()]
	taken[s.to.Addr()]++
	if rank > 0 && second || rank >= maxSpeakers {
		p.assumed = true
		p.obstacle = "too many agents share its address and this node's for a session: its blocks are routed, but its tasks are not known to be ready; run one agent on each machine"
		return
	}
	var err error
	if s.password, err = password(m.key, node.Key); err != nil {
		p.obstacle = fmt.Sprintf("its key is unusable: %v", err)
		return
	}
	for len(m.speakers) <= rank {
		further, err := m.newSpeaker(false)
		if err != nil {
			p.obstacle = fmt.Sprintf("start a speaker: %v", err)
			return
		}
		m.speakers = append(m.speakers, further)
		m.hear(ctx, further)
	}
	s.speaker = m.speakers[rank]
	p.wanted = s
}

// password is the same at both ends of a session, and nobody else can work it out.
func password(own *ecdh.PrivateKey, key []byte) (string, error) {
	public, err := ecdh.X25519().NewPublicKey(key)
	if err != nil {
		return "", err
	}
	shared, err := own.ECDH(public)
	if err != nil {
		return "", err
	}
	derived, err := hkdf.Key(sha256.New, shared, nil, "skerry bgp session 1", 32)
	return hex.EncodeToString(derived), err
}

// aliasOf is the loopback address by which a node talks to others of its machine, as BGP tells peers apart by address.
func aliasOf(node schemas.NodeID) netip.Addr {
	sum := sha256.Sum256([]byte(node.Site + "/" + node.Host))
	return netip.AddrFrom4([4]byte{127, 1 + sum[0]%254, sum[1], sum[2]})
}
