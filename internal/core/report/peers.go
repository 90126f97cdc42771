package report

import (
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxPeers bounds the BGP sessions that a node reports.
const MaxPeers = 500

var peerStates = []schemas.PeerState{schemas.PeerEstablished, schemas.PeerConnecting, schemas.PeerUnreachable}

func checkPeers(list *schemas.Peers) error {
	var c checker
	c.count("peers", len(list.Peers), MaxPeers)
	for _, peer := range list.Peers {
		if peer.Kind == schemas.PeerNode {
			c.fail("host", schemas.CheckHost(peer.Host))
		} else {
			c.require(peer.Kind == schemas.PeerRouter, "kind", "is neither node nor router")
			c.require(peer.Host == "", "host", "is set on a router")
		}
		address, err := netip.ParseAddrPort(peer.Address)
		c.require(err == nil && address.Addr().Is4(), "address", "is not an IPv4 address with a port")
		c.require(slices.Contains(peerStates, peer.State), "state", "is not the state of a session")
		c.within("the year of since", int64(peer.Since.UTC().Year()), 1, 9998)
		c.within("accepted", int64(peer.Accepted), 0, maxInt32)
		c.within("refused", int64(peer.Refused), 0, maxInt32)
		c.text("trouble", peer.Trouble, MaxTextBytes)
	}
	return c.err
}
