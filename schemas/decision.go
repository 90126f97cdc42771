package schemas

import "fmt"

// Placement is the decision to start a task.
type Placement struct {
	// Slot numbers the app's replicas. A task that replaces another takes its slot.
	Slot      int    `json:"slot"`
	Replaces  string `json:"replaces,omitempty"`
	HostPorts []int  `json:"hostPorts,omitempty"`
	// Address is the task's own, if it has one. Its block is the node's from then on.
	Address string `json:"address,omitempty"`
	// Displaced is set if an update or a drain has pushed it out of its tier, to which it returns by itself.
	Displaced bool `json:"displaced,omitempty"`
	Why       Why  `json:"why"`
}

// The scores that come from an app's preferences and not from the policy.
const (
	ScoreNodeAffinity = "nodeAffinity"
	ScorePodAffinity  = "podAffinity" // anti-affinity too
	ScoreSpread       = "topologySpread"
	ScoreTaints       = "taintToleration"
)

// Why is the reasons for a placement, as they were at the time.
type Why struct {
	// Of Nodes considered, Feasible passed every filter. Avoided of those were kept
	// as a last resort, and the draw was among Finalists. With none, Notes says why no node was drawn.
	Nodes     int `json:"nodes"`
	Feasible  int `json:"feasible"`
	Avoided   int `json:"avoided,omitempty"`
	Finalists int `json:"finalists"`
	// Score is the weighted sum of Scores, which are each from 0 to 100.
	Score     int            `json:"score"`
	BestScore int            `json:"bestScore"`
	Scores    map[string]int `json:"scores,omitempty"`
	Refusals  []Refusal      `json:"refusals,omitempty"`
	// Notes say what was unknown, or why the node was a last resort.
	Notes  []string `json:"notes,omitempty"`
	Policy string   `json:"policy"`
	Seed   uint32   `json:"seed"`
}

// Pending is the replicas of an app that fit nowhere.
type Pending struct {
	Count int `json:"count"`
	// Waiting of them have room set aside, which tasks that are stopping still hold.
	Waiting  int       `json:"waiting,omitempty"`
	Refusals []Refusal `json:"refusals,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Policy   string    `json:"policy,omitempty"`
}

// Refusal is a number of nodes that were refused for one reason.
type Refusal struct {
	Reason string `json:"reason"`
	Nodes  int    `json:"nodes"`
	// Example is one of them, as SITE/HOST.
	Example string `json:"example,omitempty"`
}

func (r Refusal) String() string {
	switch r.Nodes {
	case 0:
		return r.Reason
	case 1:
		return fmt.Sprintf("1 node (%s): %s", r.Example, r.Reason)
	}
	return fmt.Sprintf("%d nodes (such as %s): %s", r.Nodes, r.Example, r.Reason)
}

// Explanation says why an app's tasks are where they are, and why others are nowhere.
type Explanation struct {
	Tenant  string       `json:"tenant"`
	App     string       `json:"app"`
	Placed  []PlacedTask `json:"placed"`
	Pending Pending      `json:"pending"`
	// Nearest is the node that comes closest to taking a pending replica, as things are now.
	Nearest *Candidate `json:"nearest,omitempty"`
	// Node is the verdict on the node that was asked about, for one more replica.
	Node *Candidate `json:"node,omitempty"`
	// LoadUnknown is set if that verdict is of the past, and so takes no account of the node's load.
	LoadUnknown bool `json:"loadUnknown,omitempty"`
	// Division is set for an app on clusters. The rest is then about the share of the sites.
	Division *Division `json:"division,omitempty"`
}

// PlacedTask is the decision that started one task.
type PlacedTask struct {
	Task  string `json:"task"`
	Site  string `json:"site"`
	Node  string `json:"node"`
	Cause string `json:"cause"`
	Placement
}

// Candidate is the verdict on one node for one replica.
type Candidate struct {
	Site     string `json:"site"`
	Node     string `json:"node"`
	Feasible bool   `json:"feasible"`
	// Reasons has all that refuses the node, and Remedies what would undo each.
	Reasons  []string `json:"reasons"`
	Remedies []string `json:"remedies,omitempty"`
	// Score is the weighted sum of Scores. A node that is refused has none.
	Score  int            `json:"score"`
	Scores map[string]int `json:"scores"`
	// LastResort says why the node is taken only if no other fits.
	LastResort string `json:"lastResort,omitempty"`
}

// PlanRequest asks what would happen. Nothing is changed.
type PlanRequest struct {
	// Manifests are taken as applied.
	Manifests []Manifest `json:"manifests,omitempty"`
	// Policy takes the place of the one in force.
	Policy *Policy `json:"policy,omitempty"`
	// Without has what is taken as lost: site/SITE, node/SITE/HOST or cluster/NAME.
	Without []string `json:"without,omitempty"`
	// Explain asks for the Candidates of the apps in Manifests.
	Explain bool `json:"explain,omitempty"`
}

// Plan is where the fleet would come to rest, if every task that is placed became ready.
type Plan struct {
	// Apps has those of the request in its order, and then any others that are affected.
	Apps   []PlannedApp `json:"apps"`
	Policy string       `json:"policy"`
	// Unfinished is set if an update has more steps than a plan follows.
	Unfinished bool `json:"unfinished,omitempty"`
}

// PlannedApp is what a plan does to one app.
type PlannedApp struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	// Outcome is empty for an app that is not in the request.
	Outcome Outcome       `json:"outcome,omitempty"`
	Desired int           `json:"desired"`
	Pending int           `json:"pending"`
	Placed  []PlannedTask `json:"placed"`
	Stopped []PlannedTask `json:"stopped"`
	// Stranded are on the nodes that the plan does without, and are not replaced.
	Stranded []PlannedTask `json:"stranded"`
	Refusals []Refusal     `json:"refusals,omitempty"`
	Nearest  *Candidate    `json:"nearest,omitempty"`
	// Note says why an update would not finish, or what it would wait for.
	Note string `json:"note,omitempty"`
	// Candidates has every node's verdict for the app's first replica.
	Candidates []Candidate `json:"candidates,omitzero"`
	// Division is what an app on clusters would come to, and SharesBefore what it has now.
	Division     *Division `json:"division,omitempty"`
	SharesBefore []Share   `json:"sharesBefore,omitempty"`
}

// PlannedTask is a task that would start, stop or be stranded. One that would start has no ID yet.
type PlannedTask struct {
	Site  string `json:"site"`
	Node  string `json:"node"`
	Task  string `json:"task,omitempty"`
	Cause string `json:"cause"`
}
