package schemas

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// PathPrograms is NATS over WebSocket, on the API's address, for programs that hold a token with a role.
// They read StreamFeed there, and send each Intent.
const PathPrograms = "/nats"

// SubjectIntent goes on with the ID of an operation of the HTTP API that takes an idempotency key, such as apply
// or scale-app. It takes an Intent as a request, and answers with an IntentReply.
const SubjectIntent = "skerry.intent"

// The headers of a change that is made once, however often it is asked for.
const (
	HeaderIdempotencyKey = "Idempotency-Key"
	// HeaderReplayed is "true" on an answer that was first given to an earlier request.
	HeaderReplayed = "Idempotent-Replayed"
)

// An idempotency key is up to MaxKeyBytes of printable ASCII, and is remembered for KeyAge.
const (
	MaxKeyBytes = 255
	KeyAge      = 24 * time.Hour
)

// CheckKey says why an idempotency key cannot be used.
func CheckKey(key string) error {
	if key == "" || len(key) > MaxKeyBytes || strings.TrimSpace(key) != key || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fmt.Errorf("%.40q is not an idempotency key; use 1 to %d characters of printable ASCII, such as a UUID", key, MaxKeyBytes)
	}
	return nil
}

// Intent is a request of the HTTP API, as it is sent over NATS. It is read strictly.
type Intent struct {
	// Key is the idempotency key. The message's header Idempotency-Key or Nats-Msg-Id may carry it instead.
	Key string `json:"key,omitempty"`
	// Params has the parameters of the operation's path and query. A tenant's token may leave out tenant.
	Params map[string]string `json:"params,omitempty"`
	// Body is the request's. A string stands for its text, such as manifests in YAML.
	Body json.RawMessage `json:"body,omitempty"`
}

// IntentReply is the HTTP API's answer to an Intent. It has a Body if Status is 200, and otherwise a Problem.
type IntentReply struct {
	Status  int             `json:"status"`
	Body    json.RawMessage `json:"body,omitempty"`
	Problem *Problem        `json:"problem,omitempty"`
	// Replayed is set if this is the answer to an earlier request with the same key.
	Replayed bool `json:"replayed,omitempty"`
	// Warnings tell what a conversion of Kubernetes objects left out.
	Warnings []string `json:"warnings,omitempty"`
}
