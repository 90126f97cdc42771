package schemas

// Tier is the sites that it names, and those whose labels match. A site belongs to the first that has it,
// and all other sites are one more tier. An app fills its tiers in order, and empties them from the last.
type Tier struct {
	Sites        []string          `json:"sites,omitempty"`
	SiteSelector map[string]string `json:"siteSelector,omitempty"`
	// MaxReplicas does not count the successor of a task twice. Without it, a tier is full once no node of it fits.
	MaxReplicas *int `json:"maxReplicas,omitempty"`
}
