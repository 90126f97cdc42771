package schemas

// TrafficQuestion asks where a request would go.
type TrafficQuestion struct {
	// URL has the scheme http, https, tcp or udp. Without one, it is http.
	URL string `json:"url"`
	// From is the client's address, by which DNS chooses a site. Site, if set, takes the place of that choice.
	From   string `json:"from,omitempty"`
	Site   string `json:"site,omitempty"`
	Method string `json:"method,omitempty"`
	// Headers are each NAME: VALUE.
	Headers []string `json:"headers,omitempty"`
}

// TrafficAnswer follows a request from DNS to the tasks, as far as it gets.
type TrafficAnswer struct {
	// Served is set if a task would get it. Summary says in one sentence which, or what happens instead.
	Served  bool   `json:"served"`
	Summary string `json:"summary"`
	// Route is TENANT/NAME, and Host the one of its hosts that matches.
	Route string     `json:"route,omitempty"`
	Host  string     `json:"host,omitempty"`
	DNS   *DNSChoice `json:"dns,omitempty"`
	// Gateway is the one from which the rest is seen, as SITE/NAME.
	Gateway string `json:"gateway,omitempty"`
	// Rules has those that are tried, in order, up to the one that matches.
	Rules    []RuleTried     `json:"rules,omitempty"`
	Backends []BackendChoice `json:"backends,omitempty"`
	Notes    []string        `json:"notes,omitempty"`
}

// DNSChoice is how the gateways' DNS would answer a client.
type DNSChoice struct {
	// Range is the TrafficMap's that has the client, if any.
	Range string       `json:"range,omitempty"`
	ISP   string       `json:"isp,omitempty"`
	Sites []SiteChoice `json:"sites"`
}

// SiteChoice is one site's part in that. Percent is its share of the answers.
type SiteChoice struct {
	Site      string   `json:"site"`
	Percent   float64  `json:"percent"`
	Addresses []string `json:"addresses,omitempty"`
	Why       string   `json:"why"`
}

// RuleTried is one rule of a Route, by its field. Unmet is what of the request it does not match, or is empty.
type RuleTried struct {
	Route string `json:"route"`
	Field string `json:"field"`
	Match string `json:"match"`
	Unmet string `json:"unmet,omitempty"`
}

// BackendChoice is one of the rule's backends, and its share of the requests.
type BackendChoice struct {
	Backend string       `json:"backend"`
	Percent float64      `json:"percent"`
	Tasks   []TaskChoice `json:"tasks"`
	// More counts the tasks that are left out of a long list.
	More int `json:"more,omitempty"`
}

// TaskChoice is one task, as the gateway sees it.
type TaskChoice struct {
	Task   string `json:"task"`
	Site   string `json:"site"`
	Node   string `json:"node"`
	Chosen bool   `json:"chosen"`
	// Via is the address that is dialled, or "relay".
	Via string `json:"via"`
	Why string `json:"why"`
}
