package schemas

// Slice is some of a long list: Total match the filter, and Items begin at Offset.
type Slice[T any] struct {
	Total  int `json:"total"`
	Offset int `json:"offset"`
	Items  []T `json:"items"`
}

// FleetOverview is the fleet in brief. Its size does not grow with the fleet's.
type FleetOverview struct {
	Tally    Tally               `json:"tally"`
	AllSites int                 `json:"allSites"`
	Sites    Slice[SiteOverview] `json:"sites"`
	// Troubled are the nodes that are out of touch, or cannot start tasks.
	Troubled Slice[Node] `json:"troubled"`
}

// Tally is the sum over some nodes. All but the counts are of the ready ones.
type Tally struct {
	Ready    int       `json:"ready"`
	Silent   int       `json:"silent"`
	Lost     int       `json:"lost"`
	Tasks    int       `json:"tasks"`
	Capacity Resources `json:"capacity"`
	Reserved Resources `json:"reserved"`
	// Used is absent if no node's load is known, as in the past.
	Used    *Resources `json:"used,omitempty"`
	InBits  int64      `json:"inBits"`
	OutBits int64      `json:"outBits"`
}

// SiteOverview is a site with its load.
type SiteOverview struct {
	Site
	Tally Tally `json:"tally"`
	// Marks has its nodes or, of a large site, some: first those that take no tasks.
	Marks []NodeMark `json:"marks"`
}

// NodeMark is enough of a node to draw it as one square. CPUPercent is what it uses or, if that is unknown, reserves.
type NodeMark struct {
	Name         string       `json:"name"`
	State        NodeState    `json:"state"`
	Availability Availability `json:"availability,omitempty"`
	CPUPercent   int          `json:"cpuPercent"`
}

// AppsOverview is the sum over All the apps that the caller may see, and some of them, whose manifests lack their specs.
type AppsOverview struct {
	All int `json:"all"`
	// Unsettled have not converged, or their latest change has failed. They come first.
	Unsettled int        `json:"unsettled"`
	Desired   int        `json:"desired"`
	Ready     int        `json:"ready"`
	Pending   int        `json:"pending"`
	Apps      Slice[App] `json:"apps"`
}

// Timeline is the latest events, newest first.
type Timeline struct {
	Events []CloudEvent `json:"events"`
	// Newest, as after, asks for what has happened since. Older, as before, asks for earlier ones, and is 0 if there is none.
	Newest uint64 `json:"newest"`
	Older  uint64 `json:"older,omitempty"`
}
