package schemas

// The routes that agents dial, on the API's address.
const (
	PathJoin  = "/agent/v1/join"   // POST a JoinRequest
	PathRenew = "/agent/v1/renew"  // POST a Renewal
	PathNATS  = "/agent/v1/nats"   // NATS over WebSocket
	PathRelay = "/agent/v1/relay/" // then an OpenStream's ID; a WebSocket
)

// ProtocolWait goes on with a number of milliseconds, and is among the protocols in an agent's TLS hello (ALPN)
// when it dials PathNATS. A busy centre may have it wait for so long.
const ProtocolWait = "skerry-wait-"

// MaxNodesPerLink may share one connection. They sign in with their keys joined by commas, and their signatures end to end.
const MaxNodesPerLink = 100

// JoinRequest registers a node's key. It is safe to repeat.
type JoinRequest struct {
	Secret string `json:"secret"`
	Node   NodeID `json:"node"`
	// Key is the public half of the NATS user nkey with which the node signs in.
	Key string `json:"key"`
}

// JoinResponse tells a node which fleet it is now part of.
type JoinResponse struct {
	Fleet string `json:"fleet"`
	// Join is the record that registered the key. It goes in the Stamp of every report.
	Join uint64 `json:"join"`
}

// Renewal replaces a node's key, and is answered like a JoinRequest. It is safe to repeat.
// With NextKey the same as Key, it only asks why that does not sign in.
type Renewal struct {
	Key     string `json:"key"`
	NextKey string `json:"nextKey"`
	// Signature is Key's, of Signed.
	Signature []byte `json:"signature"`
}

// Signed is the text that a Renewal's signature covers. No nonce has that form.
func (r Renewal) Signed() []byte { return []byte("skerry renewal: " + r.NextKey) }

// Ack answers a report. With Error set, the report was not stored; Retry says
// whether sending it again may help.
type Ack struct {
	Error string `json:"error,omitempty"`
	Retry bool   `json:"retry,omitempty"`
}

// OpenStream asks a node to dial the relay and serve one byte stream. Just one request is set.
type OpenStream struct {
	ID string `json:"id"`
	// Logs is answered with the output itself, Usage with a NodeUsage in JSON, and the others in frames.
	// A signal is small, so Exec lacks its Command, which comes as a FrameCommand.
	Logs    *LogsRequest    `json:"logs,omitempty"`
	Usage   *UsageRequest   `json:"usage,omitempty"`
	Follow  *FollowRequest  `json:"follow,omitempty"`
	Exec    *ExecRequest    `json:"exec,omitempty"`
	Forward *ForwardRequest `json:"forward,omitempty"`
	// Tunnel asks for a stream that carries gateways' connections to the node's tasks.
	Tunnel bool `json:"tunnel,omitempty"`
	// Centre is the URL of the server that waits, if the centre has several.
	Centre string `json:"centre,omitempty"`
}

// LogsRequest asks for a task's output. A negative Tail means all of it.
type LogsRequest struct {
	Task   string `json:"task"`
	Follow bool   `json:"follow,omitempty"`
	Tail   int    `json:"tail"`
	// Container names a sidecar or an init container.
	Container string `json:"container,omitempty"`
}
