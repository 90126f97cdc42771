package place

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// tolerance is how far above its target an app's use may be before it grows.
const tolerance = 1.1

// lull is a time during which fewer replicas would have done, and the most that it took.
type lull struct {
	since time.Time
	most  int
}

// autoscale sets an app's replicas, in each of its groups, from what its tasks use. It reports whether it has.
func (p *pass) autoscale(app *state.App) bool {
	serving := map[*state.Node]int{}
	for _, task := range app.Tasks {
		if task.Serving() && !task.Orphan {
			serving[task.Node]++
		}
	}
	uses := map[string]schemas.Use{}
	for node, tasks := range serving {
		heard := p.offers[node.ID]
		if use := heard.Offer.Apps[app.Key.String()]; use.Tasks > 0 && p.Now.Before(heard.At.Add(missedOffers*p.State.TimingsOf(node.ID.Site).OfferEvery())) {
			site := workload.GroupOf(app, node.ID).Site
			sum := uses[site]
			uses[site] = schemas.Use{Tasks: sum.Tasks + min(use.Tasks, tasks), CPUMillis: sum.CPUMillis + use.CPUMillis, Bits: sum.Bits + use.Bits}
		}
	}
	before, lulls := len(p.events), map[string]lull{}
	for _, site := range slices.Sorted(maps.Keys(uses)) {
		has, auto := app.Wants(site), app.Spec.Autoscale
		wants, why := needed(app, site, uses[site])
		if wants < has {
			low, known := p.lulls[app.Key][site]
			if !known {
				low.since = p.Now
			}
			wait := schemas.DefaultScaleDownAfterSeconds
			if auto.ScaleDownAfterSeconds != nil {
				wait = *auto.ScaleDownAfterSeconds
			}
			if wants = min(max(wants, low.most), has); p.Now.Sub(low.since) < time.Duration(wait)*time.Second {
				lulls[site], wants = lull{low.since, wants}, has
			}
		}
		if wants != has {
			p.emit(app, schemas.EventAppScaled, schemas.EventData{Site: site, Desired: new(wants), Message: fmt.Sprintf("from %d to %d, as %s", has, wants, why)})
		}
	}
	if p.lulls[app.Key] = lulls; len(lulls) == 0 {
		delete(p.lulls, app.Key)
	}
	return len(p.events) > before
}

// needed is how many replicas would bring their use to its target. A task that has not been
// measured counts as idle when growing and as fully used when shrinking, so that it moves nothing.
func needed(app *state.App, site string, use schemas.Use) (int, string) {
	auto, has := app.Spec.Autoscale, app.Wants(site)
	var load float64
	var why string
	weigh := func(what string, used int64, target float64) {
		if target > 0 && float64(used)/target >= load {
			load = float64(used) / target
			why = fmt.Sprintf("its tasks use %.0f%% of their target of %s", 100*load/float64(use.Tasks), what)
		}
	}
	weigh("cpu", use.CPUMillis, float64(app.Revision.At(site).Template.Resources.CPUMillis)*float64(auto.TargetCPUPercent)/100)
	weigh("bandwidth", use.Bits, float64(app.Scale.TargetBits))
	wants := min(has, int(math.Ceil(min(load, float64(has))))+max(has-use.Tasks, 0))
	if load > tolerance*float64(has) {
		wants = int(math.Ceil(min(load, float64(max(2*has, has+4)))))
	}
	return min(max(wants, auto.MinReplicas, 1), auto.MaxReplicas), why
}
