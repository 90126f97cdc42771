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
	// Transport sends each request to a healthy agent: the one with that Instance or, if that is empty, any.
	Transport(cluster, instance string) http.RoundTripper
	// Dial asks any healthy agent for a path, which must answer by Hijack, and returns the stream. That outlives ctx.
	Dial(ctx context.Context, cluster, path string) (net.Conn, error)
}

// Upgrade is the protocol of a request that turns into a plain stream of bytes.
const Upgrade = "skerry-stream"

// Hijack answers the request of a Dial, and returns its stream. Closing that ends both ways, so what needs a half close must frame its bytes.
func Hijack(w http.ResponseWriter) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	// The other end sends nothing until it has read this, so nothing is left in the buffer.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + Upgrade + "\r\n\r\n")
	if err := buffered.Flush(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
