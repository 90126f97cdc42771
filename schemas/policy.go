package schemas

import "time"

// PolicyFile is a Rego module or, if its name ends in .json, .yaml or .yml, data.
type PolicyFile struct {
	Name   string `json:"name"`
	Source string `json:"source"`
}

// Policy is the operator's files. The centre sets Version, which covers the built-in files too.
type Policy struct {
	Version string       `json:"version,omitempty"`
	Files   []PolicyFile `json:"files"`
}

// PolicyRevision is one entry in the history of the policy. Revision 0 is the built-in files alone.
type PolicyRevision struct {
	Revision int       `json:"revision"`
	Time     time.Time `json:"time,omitzero"`
	Actor    string    `json:"actor,omitempty"`
	Message  string    `json:"message,omitempty"`
	Policy
}

// Rollback names a revision or a version of the policy. With neither, it is the one before this.
type Rollback struct {
	To string `json:"to,omitempty"`
}

// PolicyDiff is what another policy would say of what already runs.
type PolicyDiff struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Of Checked tasks, Tasks are where To would not place them.
	Checked int         `json:"checked"`
	Tasks   []Objection `json:"tasks"`
	// Apps would be refused if they were applied again.
	Apps []Objection `json:"apps"`
}

// Objection is what a policy has against an app, or against one task on its node.
type Objection struct {
	Tenant string `json:"tenant"`
	App    string `json:"app"`
	Task   string `json:"task,omitempty"`
	Site   string `json:"site,omitempty"`
	Node   string `json:"node,omitempty"`
	Reason string `json:"reason"`
	// Already is set if the policy in force objects too.
	Already bool `json:"already"`
}
