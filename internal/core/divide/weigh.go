package divide

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"sort"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// podsPerNode is what a kubelet takes by default.
const podsPerNode = 110

// claim is what some Pods reserve, and what they are assumed to use.
type claim struct {
	pods           int
	reserved, used schemas.Resources
}

func (c claim) plus(t *schemas.Template, pods int) claim {
	times := func(r schemas.Resources) schemas.Resources {
		// No cluster is so large, and no sum of such amounts overflows.
		each := func(amount int64) int64 { return int64(min(float64(amount)*float64(pods), 1<<52)) }
		return schemas.Resources{CPUMillis: each(r.CPUMillis), MemoryBytes: each(r.MemoryBytes), DiskBytes: each(r.DiskBytes)}
	}
	used := t.Resources
	used.CPUMillis = place.Nominal(used).CPUMillis
	return claim{c.pods + pods, c.reserved.Plus(times(t.Resources)), c.used.Plus(times(used))}
}

func (p *pass) promise(cluster string, t *schemas.Template, pods int) {
	if pods > 0 {
		p.unseen[cluster] = p.unseen[cluster].plus(t, pods)
	}
}

// Node is a cluster as a policy sees it.
func Node(c *state.Cluster, load *schemas.ClusterLoad) *policy.Node { return asNode(c, load, claim{}) }

func asNode(c *state.Cluster, load *schemas.ClusterLoad, more claim) *policy.Node {
	labels := maps.Clone(c.Labels)
	labels[schemas.LabelSite] = c.Name
	node := &policy.Node{Site: c.Name, Name: c.Name, Runtime: schemas.RuntimeKubernetes, Labels: labels}
	if load == nil {
		return node
	}
	if !load.Measured {
		more.used = more.reserved
	}
	percent := func(before int, more, of int64) int {
		return int(min(max(float64(before)+100*float64(more)/float64(max(of, 1)), 0), 100))
	}
	cpu := percent(load.CPUPercent, more.used.CPUMillis, load.Capacity.CPUMillis)
	node.Capacity, node.Free, node.Tasks = load.Capacity, load.Capacity.Minus(load.Requested).Minus(more.reserved), load.Pods+more.pods
	node.Load = &policy.Load{CPUPercent: cpu, LoadPercent: cpu, MemoryPercent: percent(load.MemoryPercent, more.used.MemoryBytes, load.Capacity.MemoryBytes)}
	return node
}

// judge asks the policy about one more Pod in a cluster that has been given so many more.
func (v *division) judge(l *lot, app *policy.App, more int) *policy.Verdict {
	verdict := v.Policy.Evaluate(v.ctx, app, asNode(l.cluster, v.load(l.cluster), v.unseen[l.Cluster].plus(app.Template, more)))
	v.unfinished = v.unfinished || errors.Is(verdict.Err, policy.ErrBusy)
	return verdict
}

func (v *division) input(version *state.Version) *policy.App {
	return &policy.App{Template: &version.Revision.Template, Priority: v.app.Spec.Priority}
}

// examine finds whether a cluster with a share is overloaded, and whether it may have the revision whose turn it is.
// As a node does, one that the policy denies keeps what it has until that is replaced.
func (v *division) examine(l *lot) {
	if l.Replicas == 0 || v.load(l.cluster) == nil {
		l.overloaded = time.Time{}
		return
	}
	version := v.turn(l.had)
	verdict, same := v.judge(l, v.input(version), 0), version.Revision.Hash == v.app.Numbered(l.Revision).Revision.Hash
	v.clock(&l.overloaded, verdict.Overload != "" && v.rehearsal == nil)
	switch unmet := unmetBy(l.cluster, &version.Revision.Template); {
	case same:
		l.version = version
	case unmet != "":
		l.Replicas, l.Reason = 0, "for the new revision it "+unmet
	case verdict.Denial != "":
		l.Replicas, l.Reason = 0, "the new revision is denied by policy: "+verdict.Denial
	case verdict.Err == nil:
		l.version = version
	}
}

// weigh finds what each place could take.
func (v *division) weigh() {
	v.weighed, v.reviewed = true, v.Now
	for _, l := range v.lots {
		if l.cluster == nil {
			v.weighSites(l)
		} else {
			l.refusal.Cluster = l.Cluster
			l.refusal.Reason, l.refusal.Remedy = v.weighCluster(l)
		}
		if reason, remedy := v.doubt(l); reason != "" {
			if l.most = min(l.most, l.Replicas); l.refusal.Reason == "" {
				l.refusal.Reason, l.refusal.Remedy = reason, remedy
			}
		}
	}
}

// doubt says why a place has less room than it seems to, and the remedy, if that is so.
func (v *division) doubt(l *lot) (reason, remedy string) {
	switch {
	case l.pods.Unschedulable > 0:
		return "has no node that fits the app's further Pods", "add such a node, or change the app's resources or constraints"
	case v.ailing(l), !l.avoided.IsZero() && l.hash == v.app.Revision.Hash && !v.lasted(l.avoided, v.endurance()):
		return "has lately done badly by some of the app's replicas", "see skerry events; it is tried again after " + v.endurance().String()
	}
	return "", ""
}

// offer sets what a place could take, beside the replicas that it holds.
func (l *lot) offer(holds int, room place.Room) {
	l.most, l.calm = holds+room.Replicas, min(holds, l.Replicas)
	if room.Calm > 0 {
		l.calm = holds + room.Calm
	}
	l.weight = float64(holds+room.Size+1) * float64(room.Score+1)
	l.merit = fmt.Sprintf("it had room for %d more, and scored %d", room.Size, room.Score)
}

func (v *division) weighSites(l *lot) {
	if !v.app.OnSites() {
		return
	}
	if !v.offered {
		for id, offer := range v.Offers {
			v.placer.Hear(id, place.Heard{Offer: offer, At: v.Now})
		}
		v.offered = true
	}
	room := v.placer.Room(v.ctx, place.Input{State: v.State, Policy: v.Policy, Now: v.Now}, v.app)
	l.offer(l.pods.All-l.pods.Unschedulable, room)
}

// weighCluster returns why it takes no more than it has, and the remedy, if that is so.
func (v *division) weighCluster(l *lot) (reason, remedy string) {
	c, load := l.cluster, v.load(l.cluster)
	switch why := v.eviction(l); {
	case c.Spec.Unschedulable:
		return "is unschedulable", "apply its Cluster without spec.unschedulable"
	case c.State != schemas.ClusterReady:
		return "is " + string(c.State), "bring back its agent or its link; see skerry get clusters"
	case !hasNamespace(v.app.Key.Tenant):
		return "can have no namespace for a tenant of this name", "use a tenant whose name is not system, and has at most 56 characters"
	case v.State.ClusterHeld(c.Name):
		return "is left as it is since a restore", "run skerry restore --resume"
	case load == nil:
		v.unfinished = v.unfinished || why == "" && v.rehearsal == nil && !v.lasted(v.unheard[c.Name], firstReport)
		return "has not reported its room", "run its agent without --tunnel-only"
	case why != "":
		return why, ""
	}
	version := v.turn(l.had)
	if version.Revision != v.app.Revision && l.had.Runs() == 0 && (!portable(version) || v.State.Lacks(version) != "") {
		return fmt.Sprintf("cannot run revision %d, at which the app is held", version.Revision.Number), "run skerry rollout resume"
	}
	app := v.input(version)
	verdict := v.judge(l, app, 0)
	switch unmet := unmetBy(c, app.Template); {
	case unmet != "":
		return unmet, "change the labels of the Cluster, or the app"
	case verdict.Err != nil:
		return "the policy failed: " + verdict.Err.Error(), "mend the policy; see skerry policy show"
	case verdict.Denial != "":
		return "denied by policy: " + verdict.Denial, "change the app or the policy; see skerry policy show"
	}
	l.version = version

	need, node := app.Resources, asNode(c, load, v.unseen[c.Name])
	if load.Capacity.DiskBytes == 0 {
		need.DiskBytes = 0
	}
	fit := place.Fitting(need, node.Free, max(min(load.Nodes, math.MaxInt32/podsPerNode)*podsPerNode-node.Tasks, 0))
	room := place.Room{Size: place.Fitting(place.Nominal(need), node.Free, fit), Score: verdict.Total}
	// Replicas that are dealt again do not count against the cluster that has them, where their part in its load is known.
	if v.app.Division.Rebalance && !load.Measured {
		if without := v.judge(l, app, l.pods.Unschedulable-l.pods.All); without.Err == nil && without.Denial == "" {
			room.Score = without.Total
		}
	}
	// The policy is asked of each further Pod as of each further task. Once it objects, it is taken to go on doing so.
	until := func(most int, objects func(*policy.Verdict) bool) int {
		if most == 0 || !objects(v.judge(l, app, most-1)) {
			return most
		}
		return sort.Search(most, func(more int) bool { return objects(v.judge(l, app, more)) })
	}
	room.Replicas = until(min(fit, v.app.Whole()), func(v *policy.Verdict) bool { return v.Err != nil || v.Denial != "" })
	room.Calm = until(room.Replicas, func(v *policy.Verdict) bool { return v.Overload != "" })
	if l.offer(l.had.Runs(), room); fit == 0 {
		return "has no room for another replica", "add nodes to it, or ask for less"
	}
	return "", ""
}

// specOf is that of a version, which was admitted.
func specOf(version *state.Version) *schemas.AppSpec {
	var spec schemas.AppSpec
	_ = json.Unmarshal(version.Manifest.Spec, &spec)
	return &spec
}

// portable reports whether a version from before the app selected clusters could have done so.
func portable(version *state.Version) bool { return len(kinds.SitesOnly(specOf(version))) == 0 }
