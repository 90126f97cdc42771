// Package link is what a gateway and the centre say to each other.
//
// The gateway dials Path by WebSocket, and sends a Hello as a relay message. After the Welcome, the connection is a relay.Mux
// on which the gateway opens the streams. On the first, the centre sends a Push and a routing.Update at each change,
// and the gateway a routing.Report.
// Each further one begins with a Dial and a Verdict, and is then a relay.Conn to a task.
package link

import (
	"errors"
	"net/netip"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// Path is on the API's address.
const Path = "/gateway/v1/link"

// PingEvery is that of the Mux.
const PingEvery = 2 * time.Second

// The bounds of the messages.
const (
	MaxHelloBytes = 32 << 10
	MaxPushBytes  = 1 << 30
)

// Hello says who a gateway is.
type Hello struct {
	// Version is the routing.Version that it reads.
	Version int                 `json:"v"`
	Secret  string              `json:"secret"`
	Gateway schemas.GatewayInfo `json:"gateway"`
	// Instance tells a gateway that dials again from another of the same name.
	Instance string `json:"instance"`
	// Held names the config that it serves.
	Held schemas.Held `json:"held"`
	// Own has its machine's addresses, by which the centre tells whether it is behind NAT.
	Own []netip.Addr `json:"own"`
}

// Welcome answers that. With Error set the link ends, and Retry says whether it may go better by itself.
type Welcome struct {
	Error string `json:"error,omitempty"`
	Retry bool   `json:"retry,omitempty"`
}

// Push is what goes before each update, which is the same for all gateways. The first on a link is a whole config.
type Push struct {
	Vantage routing.Vantage `json:"vantage"`
	// Centres has the URLs of a centre of several servers.
	Centres []string `json:"centres,omitempty"`
}

// Dial asks for a connection to an endpoint.
type Dial struct {
	Pool string `json:"pool"`
	Task string `json:"task"`
}

// Verdict answers that.
type Verdict struct {
	relay.Verdict
	// Away is set with an Error that holds for every endpoint in the same attached cluster.
	Away bool `json:"away,omitempty"`
}

// ErrAway is that of a Verdict with Away set.
var ErrAway = errors.New("its cluster is out of reach")
