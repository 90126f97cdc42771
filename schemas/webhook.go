package schemas

import "time"

// KindWebhook is the kind whose spec is a WebhookSpec.
const KindWebhook = "Webhook"

// WebhookSpec has the centre post events to a URL, signed, in order and at least once.
type WebhookSpec struct {
	URL string `json:"url"`
	// SecretRef names a Secret of the same tenant, with a WebhookKey and perhaps a WebhookKeyCA.
	SecretRef NameRef `json:"secretRef"`
	// Types has types such as task.placed, and subjects such as task. Without any, all are sent.
	Types []string `json:"types,omitempty"`
	// Apps leaves only the events of apps with these names.
	Apps []string `json:"apps,omitempty"`
	// Scope is ScopeFleet for the events of every tenant and of none, and else empty.
	Scope string `json:"scope,omitempty"`
	// Suspend holds events back until it is unset.
	Suspend bool `json:"suspend,omitempty"`
}

// The keys of a Webhook's Secret.
const (
	WebhookKey   = "key" // whsec_ and base64; several, with white space between, each sign
	WebhookKeyCA = "ca.crt"
)

// WebhookState is how a Webhook stands.
type WebhookState string

// The states.
const (
	WebhookPending   WebhookState = "pending" // nothing has been tried under its present spec
	WebhookActive    WebhookState = "active"
	WebhookFailing   WebhookState = "failing"
	WebhookStopped   WebhookState = "stopped" // its endpoint answered 410
	WebhookSuspended WebhookState = "suspended"
)

// Webhook is one as users see it.
type Webhook struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	WebhookStatus
	// LagSeconds is how long the oldest event that it has yet to deliver has waited.
	LagSeconds int64 `json:"lagSeconds"`
	// ByAdmin is set if an admin applied its spec, so that it may reach the centre's own network.
	ByAdmin  bool      `json:"byAdmin"`
	Created  time.Time `json:"created"`
	Manifest Manifest  `json:"manifest"`
}

// WebhookStatus is what has come of a Webhook's deliveries, as of about a second ago.
type WebhookStatus struct {
	State WebhookState `json:"state"`
	// Delivered counts the events that its endpoint accepted, of which LastEvent is the ID of the last.
	Delivered uint64 `json:"delivered"`
	LastEvent string `json:"lastEvent,omitempty"`
	// Waiting is the time of the oldest event that it has yet to deliver.
	Waiting time.Time `json:"waiting,omitzero"`
	// Failures counts those since the last success, and NextTry is when it is tried again.
	Failures int       `json:"failures,omitempty"`
	NextTry  time.Time `json:"nextTry,omitzero"`
	// LastError, of the time LastErrorTime, stays after it has been got over.
	LastError     string    `json:"lastError,omitempty"`
	LastErrorTime time.Time `json:"lastErrorTime,omitzero"`
	// Skipped says when it last had to pass over events that the centre no longer had.
	Skipped string `json:"skipped,omitempty"`
}
