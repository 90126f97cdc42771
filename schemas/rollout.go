package schemas

import "time"

// Strategy is how an app's tasks are replaced. Type and RollingUpdate are as in Kubernetes.
type Strategy struct {
	// Type is empty or RollingUpdate, or else StrategyRecreate.
	Type          string        `json:"type,omitempty"`
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// Waves are updated in order, and then all other sites.
	Waves []Wave `json:"waves,omitempty"`
	// MaxPulls bounds the nodes that pull for the app's update at one time.
	MaxPulls int `json:"maxPulls,omitempty"`
	// AutoRollback, if false, has a failing revision halt where it is.
	AutoRollback *bool `json:"autoRollback,omitempty"`
}

// StrategyRecreate stops all the old tasks before it starts a new one.
const StrategyRecreate = "Recreate"

// DefaultMaxPulls is a Strategy's MaxPulls, if that is 0.
const DefaultMaxPulls = 20

// RollingUpdate is an app's budget: each a number of tasks, or a percentage of those desired.
type RollingUpdate struct {
	MaxSurge       IntOrString `json:"maxSurge,omitempty"`
	MaxUnavailable IntOrString `json:"maxUnavailable,omitempty"`
}

// Wave is the sites that it names, and those whose labels match. A site belongs to the first that has it.
type Wave struct {
	Sites        []string          `json:"sites,omitempty"`
	SiteSelector map[string]string `json:"siteSelector,omitempty"`
	// SoakSeconds is how long its tasks must have been ready before the next wave begins.
	SoakSeconds int `json:"soakSeconds,omitempty"`
}

// Override changes an app in some sites. Where several name a site, they apply in order.
type Override struct {
	Sites []string `json:"sites"`
	Image string   `json:"image,omitempty"`
	// Replicas takes the place of perSite.
	Replicas *int `json:"replicas,omitempty"`
	// Env, EnvValueFrom, Resources and Volumes take the place of those with the same names. EnvFrom is added.
	Env          map[string]string    `json:"env,omitempty"`
	EnvValueFrom map[string]EnvSource `json:"envValueFrom,omitempty"`
	EnvFrom      []EnvFrom            `json:"envFrom,omitempty"`
	Resources    Requests             `json:"resources,omitzero"`
	Limits       *Limits              `json:"limits,omitempty"`
	Volumes      []VolumeSpec         `json:"volumes,omitempty"`
}

// Autoscale moves an app's replicas, or its perSite in each site, between two bounds. At least one target is set.
type Autoscale struct {
	MinReplicas int `json:"minReplicas,omitempty"`
	MaxReplicas int `json:"maxReplicas"`
	// TargetCPUPercent is the mean use of a task, as a share of the cpu that it reserves.
	TargetCPUPercent int `json:"targetCPUUtilizationPercentage,omitempty"`
	// TargetBandwidth is the mean traffic of a task in its busier direction, in bits a second.
	TargetBandwidth Quantity `json:"targetBandwidth,omitempty"`
	// ScaleDownAfterSeconds is how long fewer must have been enough.
	ScaleDownAfterSeconds *int `json:"scaleDownAfterSeconds,omitempty"`
}

// DefaultScaleDownAfterSeconds is an Autoscale's, if it has none.
const DefaultScaleDownAfterSeconds = 300

// RolloutState is how far an app is with its latest change.
type RolloutState string

// The states of a rollout.
const (
	RolloutProgressing RolloutState = "progressing"
	RolloutPaused      RolloutState = "paused"
	// RolloutDeferred is complete, but for sites that are away, outside their update window or unable to pull.
	RolloutDeferred    RolloutState = "deferred"
	RolloutComplete    RolloutState = "complete"
	RolloutRollingBack RolloutState = "rolling-back"
	RolloutRolledBack  RolloutState = "rolled-back"
	// RolloutHalted has failed, and was not to be rolled back.
	RolloutHalted RolloutState = "halted"
	// RolloutWaiting is a site whose turn has not come.
	RolloutWaiting RolloutState = "waiting"
)

// Rollout is an app's latest change, and how far it is.
type Rollout struct {
	Tenant string `json:"tenant"`
	App    string `json:"app"`
	// Revision is the one that is wanted. After a rollback, that is the last good one.
	Revision int           `json:"revision"`
	State    RolloutState  `json:"state"`
	Message  string        `json:"message,omitempty"`
	Desired  int           `json:"desired"`
	Ready    int           `json:"ready"`
	Updated  int           `json:"updated"`
	Sites    []SiteRollout `json:"sites"`
	// Failure is set while the latest change is one that failed.
	Failure *Failure `json:"failure,omitempty"`
}

// SiteRollout is how far one site is or, under the name cluster/NAME, one cluster. Waves count from 1.
type SiteRollout struct {
	Site    string       `json:"site"`
	Wave    int          `json:"wave"`
	State   RolloutState `json:"state"`
	Message string       `json:"message,omitempty"`
	// Of its tasks, Updated are ready on the revision and Outdated are of another. Pulling nodes are fetching its images.
	Updated  int `json:"updated"`
	Outdated int `json:"outdated"`
	Pulling  int `json:"pulling"`
}

// Failure is why a revision was given up.
type Failure struct {
	Revision int    `json:"revision"`
	Message  string `json:"message"`
	// Task is the one that failed, if one was started. Its node keeps its output.
	Task string `json:"task,omitempty"`
}

// AppRevision is one entry in an app's history.
type AppRevision struct {
	Revision int       `json:"revision"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor"`
	// Cause says what made it, such as a change to a Secret.
	Cause string `json:"cause"`
	Image string `json:"image"`
	// Digests has what each tag was resolved to.
	Digests map[string]string `json:"digests,omitempty"`
	Current bool              `json:"current"`
	// Failure is why it was given up, if it was.
	Failure string `json:"failure,omitempty"`
}

// Undo names a revision to go back to. With 0, it is the last before this one that did not fail.
type Undo struct {
	Revision int `json:"revision,omitempty"`
}

// Availability is whether a node takes tasks.
type Availability string

// The availabilities. The usual one is empty.
const (
	Cordoned Availability = "cordoned" // it gets no new tasks
	Draining Availability = "draining" // and those that can move do
	Emptying Availability = "emptying" // and the others stop
)

// Maintenance sets the availability of one node or, without Node, of all in a site.
type Maintenance struct {
	Site         string       `json:"site"`
	Node         string       `json:"node,omitempty"`
	Availability Availability `json:"availability,omitempty"`
	DryRun       bool         `json:"dryRun,omitempty"`
}

// Rebalance asks that tasks be spread evenly: those of one app, of one tenant, or of all.
type Rebalance struct {
	Tenant string `json:"tenant,omitempty"`
	App    string `json:"app,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Moves is what a Maintenance or Rebalance is expected to come to. The nodes that tasks go to may differ.
type Moves struct {
	// Nodes are those whose availability was set.
	Nodes []NodeID `json:"nodes"`
	// Plan's Stranded are the tasks that stay on nodes that are drained.
	Plan
}

// SiteSettings are what the operator has set for the rollouts and images of a site.
type SiteSettings struct {
	// Window, if set, is when updates may restart tasks.
	Window *Window `json:"window,omitempty"`
	// Mirrors has, by registry such as docker.io, the HOST[:PORT][/PATH] that is tried first.
	Mirrors map[string]string `json:"mirrors,omitempty"`
}

// Window is a time of day, as HH:MM, on some days. One that ends no later than it begins runs past midnight.
type Window struct {
	// Days has those on which it begins, from Mon to Sun; with none, all.
	Days     []string `json:"days,omitempty"`
	From     string   `json:"from"`
	To       string   `json:"to"`
	TimeZone string   `json:"timeZone,omitempty"`
}

// Mirror sets that of one registry or, with an empty Mirror, removes it.
type Mirror struct {
	Registry string `json:"registry"`
	Mirror   string `json:"mirror,omitempty"`
}
