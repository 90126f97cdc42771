package schemas

import "time"

// PeerKind says what is at the other end of a BGP session.
type PeerKind string

// The kinds of peer.
const (
	PeerNode   PeerKind = "node"
	PeerRouter PeerKind = "router"
)

// PeerState is how a BGP session stands.
type PeerState string

// The states of a session.
const (
	PeerEstablished PeerState = "established"
	// PeerConnecting has no session. What a node last announced still holds.
	PeerConnecting PeerState = "connecting"
	// PeerUnreachable is a node whose machine does not answer. It has no routes and no ready tasks.
	PeerUnreachable PeerState = "unreachable"
)

// Peers is a routed node's BGP sessions. It is sent on change.
type Peers struct {
	Peers []Peer `json:"peers"`
}

// Peer is one BGP session, as one of its ends sees it.
type Peer struct {
	Kind PeerKind `json:"kind"`
	// Host names a node of the same site.
	Host string `json:"host,omitempty"`
	// Address, as ADDRESS:PORT, is where the peer listens.
	Address string    `json:"address"`
	State   PeerState `json:"state"`
	// Since is by the reporting node's clock.
	Since time.Time `json:"since"`
	// Accepted counts the peer's blocks, and Refused the prefixes that are not its to announce.
	// Ready tasks are not counted, or each would have every node of its site send a report.
	Accepted int    `json:"accepted"`
	Refused  int    `json:"refused"`
	Trouble  string `json:"trouble,omitempty"`
}

// NodePeer is a Peer, with the node that reported it.
type NodePeer struct {
	Site string `json:"site"`
	Node string `json:"node"`
	Peer
	// Stale is set if that node is out of touch, so that this is only the last that it said.
	Stale bool `json:"stale,omitempty"`
}
