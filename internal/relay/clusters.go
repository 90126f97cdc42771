package relay

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// AgentURL stands before the path of a request to a cluster's agent.
const AgentURL = "http://agent"

// ErrNoAgent says that a request was not sent, as its cluster has no agent that can serve.
var ErrNoAgent = errors.New("no agent of the cluster is connected and healthy")

// Clusters is the centre's way to the agents of attached clusters, whichever server they are connected to.
// An agent is an HTTP/1.1 server, and each request has a stream to itself for as long as it lasts.
type Clusters interface {
	// Agents has a cluster's, the one that has been connected longest first.
	Agents(cluster string) []schemas.ClusterAgent
	// Transport sends each request to a healthy agent: the one with that Instance or, if that is empty, any that does more than tunnel.
	Transport(cluster, instance string) http.RoundTripper
	// Dial asks any such agent for a path, which must answer by Hijack, and returns the stream. That outlives ctx.
	Dial(ctx context.Context, cluster, path string) (net.Conn, error)
}
