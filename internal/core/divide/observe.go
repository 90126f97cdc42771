package divide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxTroubleBytes = 300
	maxPods         = 10_000_000
	// burst is how many milestones of one app in one cluster may be recorded without regard to the pace.
	burst = 5
)

// watch is what is remembered of an app in one place.
type watch struct {
	// seen is the cluster as it last was.
	seen *state.Cluster
	// stuck is since when replicas have fitted no node, and failing since when some have had other trouble.
	// Both begin afresh whenever more are ready than before.
	stuck, failing time.Time
	ready, updated int
	// overloaded is since when the policy has said so, and unwelcome since when the tenant has not been hosted.
	overloaded, unwelcome time.Time
	// avoided is when replicas of the revision with this hash were last taken from it for one of those reasons.
	avoided time.Time
	hash    string
	// recorded is when its Pods last were, and owed until when those events are paid for.
	recorded, owed time.Time
}

// observe reads an app's Pods from a cluster's report. Without a word of them there, they are as last recorded, and not known.
func (p *pass) observe(app *state.App, c *state.Cluster) (pods state.Pods, known bool) {
	before, share := app.Division.Found[c.Name].Pods, app.Division.Share(c.Name)
	switch {
	case c.State == schemas.ClusterLost, p.lasted(p.unheard[c.Name], p.endurance()):
		return state.Pods{}, false
	case p.load(c) == nil || share.Runs() == 0:
		return before, false
	case p.rehearsal != nil:
		return state.Pods{Hash: app.Numbered(share.Revision).Revision.Hash, All: share.Runs(), Ready: share.Runs(), Updated: share.Runs()}, true
	}
	status := p.Reports[c.Name].Bundles[owner(app.Key)]
	at := slices.IndexFunc(status.Deployments, func(d bundle.Deployment) bool {
		return d.Namespace == bundle.Namespace(app.Key.Tenant) && d.Name == app.Key.Name
	})
	if at < 0 {
		before.Trouble = cmp.Or(report.Text(status.Error, maxTroubleBytes), before.Trouble)
		return before, status.Error != ""
	}
	d := status.Deployments[at]
	// An agent is not trusted to add up.
	within := func(n, most int) int { return min(max(n, 0), most) }
	pods.All, pods.Trouble = min(max(d.Replicas, 0), maxPods), report.Text(cmp.Or(status.Error, d.Trouble), maxTroubleBytes)
	pods.Ready = within(d.Ready, pods.All)
	pods.Unschedulable = within(d.Unschedulable, pods.All-pods.Ready)
	if hash := app.Numbered(share.Revision).Revision.Hash; d.Observed && status.Error == "" && strings.HasPrefix(status.Version, hash) {
		// A Deployment does not say which of its Pods are ready, so the outdated ones are taken to be.
		pods.Hash, pods.Outdated = hash, pods.All-within(d.Updated, pods.All)
		pods.Updated = max(pods.Ready-pods.Outdated, 0)
	} else {
		pods.Hash, pods.Outdated, pods.Updated = before.Hash, min(before.Outdated, pods.All), min(before.Updated, pods.Ready)
	}
	return pods, true
}

// milestone reports whether a change is one that gateways, or those who wait for the app, should hear of at once.
func milestone(before, now state.Pods, share schemas.Share) bool {
	done := func(p state.Pods) bool { return p.Updated == share.Runs() && p.All == share.Runs() }
	return done(now) || done(before) || (before.Ready == 0) != (now.Ready == 0) || (before.Trouble == "") != (now.Trouble == "")
}

// record emits a change to a cluster's Pods, if it is urgent or its time has come.
func (v *division) record(l *lot, urgent bool) {
	before, w := v.app.Division.Found[l.Cluster].Pods, l.watch
	if l.cluster == nil || l.had.Runs() == 0 || l.pods == before {
		return
	}
	urgent = urgent || v.rehearsal != nil || milestone(before, l.pods, l.had) && w.owed.Sub(v.Now) < burst*v.pace()
	if !urgent && v.Now.Sub(w.recorded).Abs() < v.pace() {
		return
	}
	if w.recorded = v.Now; w.owed.Before(v.Now) {
		w.owed = v.Now
	}
	w.owed = w.owed.Add(v.pace())
	message := fmt.Sprintf("%d of %d ready on %s", l.pods.Ready, l.had.Runs(), l.Cluster)
	if l.pods.Outdated > 0 {
		message += fmt.Sprintf(", %d outdated", l.pods.Outdated)
	}
	if l.pods.Trouble != "" {
		message += ": " + l.pods.Trouble
	}
	v.emit(v.app, schemas.EventAppObserved, schemas.EventData{Cluster: l.Cluster, Message: message}, state.Divided{Found: new(l.pods)})
}

// onNodes counts the sites' replicas as if they were Pods: those that have a task, and those of which one is ready.
func onNodes(app *state.App) state.Pods {
	placed, ready := map[int]bool{}, map[int]bool{}
	var pods state.Pods
	for _, task := range app.Tasks {
		if task.Orphan || task.Stopping() || task.Node.State == schemas.NodeLost && task.KeptBecause() == "" {
			continue
		}
		if placed[task.Placement.Slot] = true; task.Serving() {
			if ready[task.Placement.Slot] = true; app.Current(task) {
				pods.Updated++
			}
		}
	}
	pods.All, pods.Ready = len(placed), len(ready)
	pods.Unschedulable = max(min(app.Pending.Count-app.Pending.Waiting, app.Desired-pods.All), 0)
	pods.All += pods.Unschedulable
	return pods
}
