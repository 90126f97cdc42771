package schemas

import "slices"

// Tier is the sites that it names, and those whose labels match. A site belongs to the first that has it,
// and all other sites are one more tier. An app fills its tiers in order, and empties them from the last.
type Tier struct {
	Sites        []string          `json:"sites,omitempty"`
	SiteSelector map[string]string `json:"siteSelector,omitempty"`
	// MaxReplicas does not count the successor of a task twice. Without it, a tier is full once no node of it fits.
	MaxReplicas *int `json:"maxReplicas,omitempty"`
}

// NoteDisplaced is among the Notes of a task that an update or a drain has pushed out of its tier.
// Placement reads it back from the log, so its words must not change.
const NoteDisplaced = "an update or a drain displaced it, so it moves to an earlier tier once one has room"

// Displaced reports whether the task has NoteDisplaced.
func (p *Placement) Displaced() bool { return slices.Contains(p.Why.Notes, NoteDisplaced) }
