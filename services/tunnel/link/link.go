// Package link is what a cluster's agent and the centre say to each other.
//
// The agent dials Path on each server by relay.Switch, and sends a Hello as a relay message. After the Welcome, the connection is
// a Mux. The agent opens one stream, on which it sends a Status and the centre its Servers, each at every change.
// The centre opens all others, and speaks HTTP/1.1 on them.
package link

import (
	"net"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// Version is that of this protocol.
const Version = 1

// Path is on the API's address.
const Path = "/cluster/v1/link"

// MaxMessageBytes bounds each message.
const MaxMessageBytes = 32 << 10

// KubePath stands before a path of the Kubernetes API in a request to an agent, which acts as HeaderUser in each HeaderGroup.
const (
	KubePath    = "/kube"
	HeaderUser  = "Skerry-User"
	HeaderGroup = "Skerry-Group"
	// HeaderUnserved marks the answer to a request that did not reach the cluster, and may go better elsewhere.
	HeaderUnserved = "Skerry-Unserved"
)

// A link that is silent for DoubtAfter gets no new requests while there is another, and the agent dials afresh.
// Its streams last until it has been silent for giveUpAfter, so that they outlive a short cut.
const (
	pingEvery   = time.Second
	DoubtAfter  = 2 * time.Second
	giveUpAfter = 30 * time.Second
	// window is what a stream whose reader stalls holds of a process's memory, and what one can have on its way.
	window = 1 << 20
)

// Mux starts one end.
func Mux(conn net.Conn, centre bool) *relay.Link {
	return relay.NewLink(&framed{Conn: conn}, centre, relay.Tuning{PingEvery: pingEvery, Patience: int32(giveUpAfter / pingEvery), Window: window})
}

// Hello says who an agent is.
type Hello struct {
	Version int                  `json:"v"`
	Secret  string               `json:"secret"`
	Agent   schemas.ClusterAgent `json:"agent"`
	// Linked has the servers that it needs no further link to.
	Linked []string `json:"linked,omitempty"`
}

// Welcome answers that. With Error set the link ends, and Retry says whether it may go better by itself.
type Welcome struct {
	Server  string `json:"server,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Error   string `json:"error,omitempty"`
	Retry   bool   `json:"retry,omitempty"`
}

// Status is how an agent is doing.
type Status struct {
	schemas.ClusterHealth
	Streams int `json:"streams"`
}

// Server is one process of the centre, from one start to the next.
type Server struct {
	ID   string   `json:"id"`
	URLs []string `json:"urls"`
}
