package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// SnapshotVersion is the stored format of a Snapshot.
// Earlier ones are read too: 3 had no clusters or GitSources, 2 no gateways, and 1 had no addresses and did not say which tasks had started.
const SnapshotVersion = 4

// Snapshot is a state laid flat, without what can be worked out. It is stored as lines of JSON:
// the head, and then so many objects, revisions, nodes, apps and tasks. It never changes, and
// shares with the states that come of it only what they never change.
type Snapshot struct {
	head      storedHead
	objects   []Object
	revisions []storedRevision
	nodes     []storedNode
	apps      []storedApp
	tasks     []storedTask
}

type storedHead struct {
	Version int `json:"v"`
	// Lines counts those of each kind.
	Lines  [5]int            `json:"lines"`
	Seq    uint64            `json:"seq"`
	Heads  map[Writer]uint64 `json:"heads"`
	Epochs map[Writer]uint64 `json:"epochs"`

	Fleet       Fleet                        `json:"fleet"`
	Timings     schemas.Timings              `json:"timings"`
	PolicySeq   uint64                       `json:"policySeq"`
	Policies    []schemas.PolicyRevision     `json:"policies"`
	Tokens      map[string]Token             `json:"tokens"`
	Servers     []schemas.Server             `json:"servers"`
	Archived    uint64                       `json:"archived"`
	Held        time.Time                    `json:"held"`
	Pulls       []storedPull                 `json:"pulls"`
	Metrics     map[string]storedMetric      `json:"metrics"`
	SiteLabels  map[string]map[string]string `json:"siteLabels"`
	SiteTimings map[string]schemas.Timings   `json:"siteTimings"`
	SiteHolds   map[string]time.Time         `json:"siteHolds"`
	Revoked     map[string]string            `json:"revoked"`
	Void        []voided                     `json:"void"`
	// Changes has Members, Relabelled and NodesChanged.
	Changes [3]uint64 `json:"changes"`
	// Ended and Kept have indexes of tasks.
	Ended        []int                           `json:"ended"`
	Kept         []int                           `json:"kept"`
	Volumes      []Volume                        `json:"volumes"`
	SiteSettings map[string]schemas.SiteSettings `json:"siteSettings"`
	Secrets      map[string]secretVersion        `json:"secrets"`
	Retired      map[BlockID]Retired             `json:"retired"`
	Networks     map[string]uint64               `json:"networks"`
	Readdressed  uint64                          `json:"readdressed"`
	Gateways     map[string]Gateway              `json:"gateways"`
	Orders       map[string]Order                `json:"orders"`
	Clusters     map[string]*Cluster             `json:"clusters"`
	Deliveries   Deliveries                      `json:"deliveries"`
	Exports      Exports                         `json:"exports"`
	Git          Git                             `json:"git"`
	Webhooks     map[string]*Webhook             `json:"webhooks,omitempty"`
	Receipts     []*Receipt                      `json:"receipts,omitempty"`
}

type storedPull struct {
	schemas.ImageRequest
	Seq uint64 `json:"seq"`
}

type storedMetric struct {
	Generation uint64              `json:"generation"`
	State      schemas.MetricState `json:"state"`
	Since      time.Time           `json:"since"`
	Message    string              `json:"message"`
	Readings   map[string]Reading  `json:"readings"`
}

type storedRevision struct {
	Number   int              `json:"number"`
	Hash     string           `json:"hash"`
	Bytes    int              `json:"bytes"`
	Template schemas.Template `json:"template"`
	// SitesAt has indexes of earlier lines.
	SitesAt map[string]int `json:"sites,omitempty"`
}

type storedNode struct {
	Node
	// Gone is set if only tasks that have ended remember it.
	Gone bool `json:"gone,omitempty"`
}

type storedApp struct {
	App
	RevisionAt int                  `json:"revision"`
	VacatedAt  map[int]int          `json:"vacated,omitempty"`
	FailedOn   map[string]time.Time `json:"failed,omitempty"`
	// HistoryAt has the revision of each version. The last one's manifest is that of the app's object.
	HistoryAt []int `json:"historyAt,omitempty"`
}

type storedTask struct {
	Task
	NodeAt     int `json:"node"`
	RevisionAt int `json:"revision"`
	// Past is set if it has ended.
	Past bool `json:"past,omitempty"`
}

// Seq is the last record that the snapshot holds.
func (p *Snapshot) Seq() uint64 { return p.head.Seq }

// Unfinished names the writers that are between the parts of a change.
func (s *State) Unfinished() []Writer { return slices.Sorted(maps.Keys(s.parts)) }

// numbering gives each of some things its place in a list, as it is first met.
type numbering[T, Stored any] struct {
	at    map[*T]int
	list  *[]Stored
	store func(*T) Stored
}

func (n numbering[T, Stored]) of(thing *T) int {
	at, met := n.at[thing]
	if !met {
		stored := n.store(thing)
		at = len(*n.list)
		n.at[thing], *n.list = at, append(*n.list, stored)
	}
	return at
}

func byNodeName[V any](values map[schemas.NodeID]V) map[string]V {
	named := make(map[string]V, len(values))
	for id, value := range values {
		named[id.String()] = value
	}
	return named
}

func byNodeID[V any](named map[string]V) map[schemas.NodeID]V {
	values := make(map[schemas.NodeID]V, len(named))
	for name, value := range named {
		id, _ := schemas.ParseNodeID(name) // byNodeName wrote it
		values[id] = value
	}
	return values
}

// Snapshot copies the state. Parts are not kept, so nothing may be Unfinished.
func (s *State) Snapshot() *Snapshot {
	p := &Snapshot{tasks: make([]storedTask, 0, len(s.Tasks)+len(s.Ended)), head: storedHead{
		Version: SnapshotVersion, Seq: s.Seq, Heads: maps.Clone(s.Heads), Epochs: maps.Clone(s.Epochs), Fleet: s.Fleet, Timings: s.Timings,
		PolicySeq: s.PolicySeq, Policies: slices.Clone(s.Policies), Tokens: maps.Clone(s.Tokens), Servers: s.Servers, Archived: s.Archived, Held: s.Held,
		Metrics: map[string]storedMetric{}, SiteLabels: maps.Clone(s.SiteLabels), SiteTimings: maps.Clone(s.SiteTimings), SiteHolds: maps.Clone(s.SiteHolds),
		Revoked: byNodeName(s.Revoked), Void: slices.Clone(s.void), Changes: [3]uint64{s.Members, s.Relabelled, s.NodesChanged},
	}}
	p.head.SiteSettings, p.head.Secrets, p.head.Receipts = maps.Clone(s.SiteSettings), maps.Clone(s.secrets), s.receipts.list()
	p.head.Retired, p.head.Networks, p.head.Readdressed = maps.Clone(s.Retired), maps.Clone(s.Networks), s.Readdressed
	p.head.Gateways, p.head.Orders, p.head.Webhooks = maps.Clone(s.Gateways), maps.Clone(s.Orders), maps.Clone(s.Webhooks)
	p.head.Clusters, p.head.Deliveries, p.head.Exports, p.head.Git = maps.Clone(s.Clusters), s.Deliveries.clone(), s.Exports.clone(), s.Git.clone()
	for _, nodes := range s.Volumes {
		p.head.Volumes = slices.AppendSeq(p.head.Volumes, maps.Values(nodes))
	}
	for request, seq := range s.Pulls {
		p.head.Pulls = append(p.head.Pulls, storedPull{request, seq})
	}
	for name, m := range s.Metrics {
		p.head.Metrics[name] = storedMetric{m.Generation, m.State, m.Since, m.Message, byNodeName(m.Readings)}
	}
	for _, object := range s.Objects {
		p.objects = append(p.objects, *object)
	}

	var revisions numbering[Revision, storedRevision]
	revisions = numbering[Revision, storedRevision]{map[*Revision]int{}, &p.revisions, func(r *Revision) storedRevision {
		stored := storedRevision{Number: r.Number, Hash: r.Hash, Bytes: r.Bytes, Template: r.Template, SitesAt: map[string]int{}}
		for site, own := range r.Sites {
			stored.SitesAt[site] = revisions.of(own)
		}
		return stored
	}}
	nodes := numbering[Node, storedNode]{map[*Node]int{}, &p.nodes, func(n *Node) storedNode {
		stored := storedNode{Node: *n, Gone: s.Nodes[n.ID] != n}
		stored.Tasks, stored.Kept, stored.Usage, stored.Zombies = nil, nil, Usage{}, maps.Clone(n.Zombies)
		return stored
	}}
	tasks := numbering[Task, storedTask]{make(map[*Task]int, cap(p.tasks)), &p.tasks, func(t *Task) storedTask {
		return storedTask{Task: *t, NodeAt: nodes.of(t.Node), RevisionAt: revisions.of(t.Revision), Past: s.Tasks[t.ID] != t}
	}}
	for _, node := range s.Nodes {
		nodes.of(node)
		for _, task := range node.Kept {
			p.head.Kept = append(p.head.Kept, tasks.of(task))
		}
	}
	for _, app := range s.Apps {
		stored := storedApp{App: *app, RevisionAt: revisions.of(app.Revision), VacatedAt: map[int]int{}, FailedOn: byNodeName(app.Failed)}
		stored.History, stored.Run = slices.Clone(app.History), app.Run.clone()
		for _, version := range app.History {
			stored.HistoryAt = append(stored.HistoryAt, revisions.of(version.Revision))
		}
		if !app.Deleted {
			stored.Version().Manifest = nil
		}
		for _, task := range app.Tasks {
			tasks.of(task)
		}
		for slot, task := range app.Vacated {
			stored.VacatedAt[slot] = tasks.of(task)
		}
		p.apps = append(p.apps, stored)
	}
	for _, task := range s.Ended {
		p.head.Ended = append(p.head.Ended, tasks.of(task))
	}
	p.head.Lines = [...]int{len(p.objects), len(p.revisions), len(p.nodes), len(p.apps), len(p.tasks)}
	return p
}
