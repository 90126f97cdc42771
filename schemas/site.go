package schemas

import "time"

// Site is a site's nodes taken together, and what the operator has set for them.
type Site struct {
	Name   string            `json:"name"`
	Nodes  int               `json:"nodes"`
	Ready  int               `json:"ready"`
	Labels map[string]string `json:"labels"`
	// Flapping counts the nodes that have been lost more than once of late.
	Flapping  int       `json:"flapping"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// Timings are the fleet's, unless OwnTimings is set.
	Timings    Timings `json:"timings"`
	OwnTimings bool    `json:"ownTimings"`
	// RoundTripMillis is the median over the ready nodes, and Reconnects the sum over all.
	RoundTripMillis float64     `json:"roundTripMillis,omitempty"`
	Reconnects      int         `json:"reconnects"`
	LastDisconnect  *Disconnect `json:"lastDisconnect,omitempty"`
	SiteSettings
}

// Disconnect is the end of one node's connection.
type Disconnect struct {
	Node  string    `json:"node"`
	Time  time.Time `json:"time"`
	Cause string    `json:"cause"`
}

// Hold keeps a site's tasks where they are, for a time.
type Hold struct {
	Seconds int64 `json:"seconds"`
}
