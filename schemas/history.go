package schemas

import "time"

// History is the stretch of time for which the centre can show the fleet.
type History struct {
	// From is when the log begins, and To is now.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// At is the moment that was asked about, if any.
	At *Moment `json:"at,omitempty"`
}

// Moment is a point in the past.
type Moment struct {
	Time time.Time `json:"time"`
	// Record is the last of the log's records by then, or 0 before the fleet was made.
	Record uint64 `json:"record"`
}

// ReplayRequest asks what another policy would have decided.
type ReplayRequest struct {
	Policy Policy `json:"policy"`
	// Since and Until are each a time in RFC 3339 or an event's ID. Without them, the whole log is replayed.
	Since string `json:"since,omitempty"`
	Until string `json:"until,omitempty"`
	// Tenant and App narrow the decisions to theirs.
	Tenant string `json:"tenant,omitempty"`
	App    string `json:"app,omitempty"`
}

// Replay is how past decisions would have gone under another policy.
type Replay struct {
	// Policy is the version of that.
	Policy string    `json:"policy"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	// Decisions counts the tasks that were placed, and the times that an app was left with fewer than it could have.
	Decisions int        `json:"decisions"`
	Load      ReplayLoad `json:"load"`
	// Unreproduced counts the tasks whose own policy, given the load of the replay, would have chosen another node.
	Unreproduced int          `json:"unreproduced"`
	Differences  []Difference `json:"differences"`
	// Next is set if the replay stopped at Until for its limits. It is the Since that goes on from there.
	Next string `json:"next,omitempty"`
}

// ReplayLoad counts the decisions for which all, some and none of the ready nodes had a usage sample. The load of one without is unknown.
type ReplayLoad struct {
	Sampled       int `json:"sampled"`
	PartlySampled int `json:"partlySampled"`
	Unsampled     int `json:"unsampled"`
}

// DifferenceKind is what would have become of a task or an app.
type DifferenceKind string

// The kinds of difference.
const (
	// DifferenceMoved is a task that would have gone to another node, and DifferenceRefused one that no node would have taken.
	DifferenceMoved   DifferenceKind = "moved"
	DifferenceRefused DifferenceKind = "refused"
	// DifferencePlaceable is a replica that had no node, and would have had one.
	DifferencePlaceable DifferenceKind = "placeable"
	// DifferenceUnadmitted is a revision whose apply would have been refused.
	DifferenceUnadmitted DifferenceKind = "unadmitted"
)

// Difference is one decision that would have gone otherwise.
type Difference struct {
	Kind DifferenceKind `json:"kind"`
	// Event is the ID of the event that recorded the decision.
	Event  string    `json:"event"`
	Time   time.Time `json:"time"`
	Tenant string    `json:"tenant"`
	App    string    `json:"app"`
	// Task was placed on Site and Node.
	Task string `json:"task,omitempty"`
	Site string `json:"site,omitempty"`
	Node string `json:"node,omitempty"`
	// ToSite and ToNode are one of the nodes that it could have gone to.
	ToSite string `json:"toSite,omitempty"`
	ToNode string `json:"toNode,omitempty"`
	// Rule is deny, overloaded, scores or admission, or error if the policy failed. Reason has its message, or the scores that differ.
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}
