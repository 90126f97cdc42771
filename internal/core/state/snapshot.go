package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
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

func writeLines[T any](encoder *json.Encoder, lines []T) (err error) {
	for i := 0; i < len(lines) && err == nil; i++ {
		err = encoder.Encode(&lines[i])
	}
	return err
}

func (p *Snapshot) Write(w io.Writer) error {
	e := json.NewEncoder(w)
	return cmp.Or(e.Encode(p.head), writeLines(e, p.objects), writeLines(e, p.revisions), writeLines(e, p.nodes), writeLines(e, p.apps), writeLines(e, p.tasks))
}

// readLines decodes on every core, and returns the lines after those.
func readLines[T any](text [][]byte, lines *[]T, count int) (rest [][]byte, _ error) {
	if count < 0 || count > len(text) {
		return nil, errors.New("it lacks some of its lines")
	}
	*lines = make([]T, count)
	errs := make([]error, runtime.GOMAXPROCS(0))
	var decoding sync.WaitGroup
	for part := range errs {
		decoding.Go(func() {
			for i := part * count / len(errs); i < (part+1)*count/len(errs) && errs[part] == nil; i++ {
				errs[part] = json.Unmarshal(text[i], &(*lines)[i])
			}
		})
	}
	decoding.Wait()
	return text[count:], cmp.Or(errs...)
}

// ReadSnapshot reads what Write wrote, to its end.
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	p := &Snapshot{}
	head, data, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(head, &p.head); err != nil || p.head.Version < 1 || p.head.Version > SnapshotVersion {
		return nil, cmp.Or(err, fmt.Errorf("it has format %d, and this program reads %d", p.head.Version, SnapshotVersion))
	}
	var errs [5]error
	text, n := slices.Collect(bytes.Lines(data)), p.head.Lines
	text, errs[0] = readLines(text, &p.objects, n[0])
	text, errs[1] = readLines(text, &p.revisions, n[1])
	text, errs[2] = readLines(text, &p.nodes, n[2])
	text, errs[3] = readLines(text, &p.apps, n[3])
	if text, errs[4] = readLines(text, &p.tasks, n[4]); len(text) > 0 {
		return nil, errors.New("it goes on after its last task")
	}
	if err := cmp.Or(cmp.Or(errs[:]...), p.check()); err != nil {
		return nil, err
	}
	for i := 0; p.head.Version == 1 && i < len(p.tasks); i++ {
		task := &p.tasks[i]
		task.Started = len(task.Placement.HostPorts) > 0 && (task.Status.State == schemas.TaskRunning || !task.ReadySince.IsZero() || !task.Unready.IsZero())
	}
	p.head.Version = SnapshotVersion
	return p, nil
}

// check makes sure that State finds all that the lines refer to.
func (p *Snapshot) check() error {
	sound, apps := !slices.Contains(p.head.Receipts, nil), map[AppKey]bool{}
	within := func(at, count int) bool {
		sound = sound && at >= 0 && at < count
		return sound
	}
	for _, at := range slices.Concat(p.head.Ended, p.head.Kept) {
		within(at, len(p.tasks))
	}
	for i := range p.revisions {
		for _, at := range p.revisions[i].SitesAt {
			within(at, i)
		}
	}
	for i := range p.apps {
		app := &p.apps[i]
		apps[app.Key], sound = true, within(app.RevisionAt, len(p.revisions)) && app.Spec != nil && len(app.HistoryAt) == len(app.History)
		for _, at := range app.HistoryAt {
			within(at, len(p.revisions))
		}
		for _, at := range app.VacatedAt {
			within(at, len(p.tasks))
		}
	}
	for i := range p.tasks {
		t := &p.tasks[i]
		sound = within(t.NodeAt, len(p.nodes)) && within(t.RevisionAt, len(p.revisions)) && (t.Past || apps[t.App]) &&
			t.Placement != nil && len(t.Placement.HostPorts) == len(p.revisions[t.RevisionAt].Template.Ports) &&
			(t.Past || p.nodes[t.NodeAt].holds(t.Placement.Address))
	}
	if !sound {
		return errors.New("its lines do not fit together")
	}
	return nil
}

// State returns a new state, equal to that of which the snapshot was taken.
func (p *Snapshot) State() *State {
	s, h := New(), &p.head
	s.Seq, s.Fleet, s.Timings, s.PolicySeq, s.Servers, s.Archived, s.Held = h.Seq, h.Fleet, h.Timings, h.PolicySeq, h.Servers, h.Archived, h.Held
	s.Members, s.Relabelled, s.NodesChanged, s.Revoked, s.void = h.Changes[0], h.Changes[1], h.Changes[2], byNodeID(h.Revoked), slices.Clone(h.Void)
	if s.Policies = slices.Clone(h.Policies); len(s.Policies) > 0 {
		s.Policy = s.Policies[len(s.Policies)-1].Policy
	}
	maps.Copy(s.Heads, h.Heads)
	maps.Copy(s.Epochs, h.Epochs)
	maps.Copy(s.Tokens, h.Tokens)
	maps.Copy(s.SiteLabels, h.SiteLabels)
	maps.Copy(s.SiteTimings, h.SiteTimings)
	maps.Copy(s.SiteHolds, h.SiteHolds)
	maps.Copy(s.SiteSettings, h.SiteSettings)
	maps.Copy(s.secrets, h.Secrets)
	maps.Copy(s.Retired, h.Retired)
	maps.Copy(s.Networks, h.Networks)
	maps.Copy(s.Gateways, h.Gateways)
	maps.Copy(s.Orders, h.Orders)
	maps.Copy(s.Clusters, h.Clusters)
	maps.Copy(s.Webhooks, h.Webhooks)
	s.Readdressed, s.Deliveries, s.Exports, s.Git = h.Readdressed, h.Deliveries.clone(), h.Exports.clone(), h.Git.clone()
	for _, receipt := range h.Receipts {
		s.receipts.add(receipt)
	}
	for _, volume := range h.Volumes {
		s.setVolume(volume)
	}
	for _, pull := range h.Pulls {
		s.Pulls[pull.ImageRequest] = pull.Seq
	}
	for _, object := range p.objects {
		key := KeyOf(object.Manifest)
		s.Objects[key] = &object
		// Each was resolved when it was folded.
		switch m := h.Metrics[key.Name]; key.Kind {
		case schemas.KindTenant:
			s.Tenants[key.Name], _ = kinds.ResolveTenant(object.Manifest)
		case schemas.KindNetworkPolicy, schemas.KindService:
			s.setRule(key, &object.Manifest)
		case schemas.KindRoute:
			s.setRoute(key, &object.Manifest)
		case schemas.KindClusterGrant:
			s.setGrant(key.Name, &object.Manifest)
		case schemas.KindAddressPool:
			s.setPool(key.Name, &object.Manifest)
		case schemas.KindMetricLabel:
			label, _ := kinds.ResolveMetricLabel(object.Manifest)
			s.Metrics[key.Name] = &Metric{label, m.Generation, m.State, m.Since, m.Message, byNodeID(m.Readings)}
		}
	}
	p.restoreTasks(s)
	return s
}

func (p *Snapshot) restoreTasks(s *State) {
	revisions, nodes, tasks := make([]*Revision, len(p.revisions)), make([]*Node, len(p.nodes)), make([]*Task, len(p.tasks))
	for i, r := range p.revisions {
		revisions[i] = &Revision{Number: r.Number, Template: r.Template, Hash: r.Hash, Bytes: r.Bytes}
		for site, at := range r.SitesAt {
			if revisions[i].Sites == nil {
				revisions[i].Sites = map[string]*Revision{}
			}
			revisions[i].Sites[site] = revisions[at]
		}
	}
	for i := range p.nodes {
		node := new(p.nodes[i].Node)
		if nodes[i], node.Tasks, node.Zombies = node, map[string]*Task{}, maps.Clone(node.Zombies); !p.nodes[i].Gone {
			s.Nodes[node.ID] = node
			for _, block := range node.Blocks {
				s.Owned[block.ID] = true
			}
		}
		if !node.Removed {
			s.NodeKeys[node.Key] = node
		}
	}
	for i := range p.tasks {
		tasks[i] = new(p.tasks[i].Task)
		tasks[i].Node, tasks[i].Revision = nodes[p.tasks[i].NodeAt], revisions[p.tasks[i].RevisionAt]
	}
	for _, stored := range p.apps {
		app := new(stored.App)
		app.Revision, app.Tasks, app.Vacated, app.Failed = revisions[stored.RevisionAt], map[string]*Task{}, map[int]*Task{}, byNodeID(stored.FailedOn)
		for slot, at := range stored.VacatedAt {
			app.Vacated[slot] = tasks[at]
		}
		app.History, app.Run = slices.Clone(app.History), app.Run.clone()
		for i, at := range stored.HistoryAt {
			app.History[i].Revision = revisions[at]
		}
		if len(app.History) == 0 {
			app.History = []Version{{Revision: app.Revision}}
		}
		if object := s.Objects[app.Key.Object()]; object != nil {
			app.Version().Manifest = new(object.Manifest)
		}
		s.setRebalancing(app, app.Rebalancing)
		if s.Apps[app.Key] = app; app.Pending.Count > 0 {
			s.Pending[app.Key] = true
		}
	}
	s.Tasks = make(map[string]*Task, len(tasks))
	for i, task := range tasks {
		if !p.tasks[i].Past {
			s.addTask(s.Apps[task.App], task)
		}
	}
	for _, at := range p.head.Ended {
		s.Ended = append(s.Ended, tasks[at])
	}
	for _, at := range p.head.Kept {
		tasks[at].Node.keep(tasks[at])
	}
}
