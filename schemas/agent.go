package schemas

// The routes that agents dial, on the API's address.
const (
	PathJoin  = "/agent/v1/join"   // POST a JoinRequest
	PathNATS  = "/agent/v1/nats"   // NATS over WebSocket
	PathRelay = "/agent/v1/relay/" // then an OpenStream's ID; a WebSocket
)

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

// Ack answers a report. With Error set, the report was not stored; Retry says
// whether sending it again may help.
type Ack struct {
	Error string `json:"error,omitempty"`
	Retry bool   `json:"retry,omitempty"`
}

// OpenStream asks a node to dial the relay and serve one byte stream.
type OpenStream struct {
	ID   string       `json:"id"`
	Logs *LogsRequest `json:"logs,omitempty"`
}

// LogsRequest asks for a task's output. A negative Tail means all of it.
type LogsRequest struct {
	Task   string `json:"task"`
	Follow bool   `json:"follow,omitempty"`
	Tail   int    `json:"tail"`
}
