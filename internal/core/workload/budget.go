package workload

import (
	"cmp"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const usualShare schemas.IntOrString = "25%"

// Budget is how many more of an app's working tasks may be replaced at this moment, for whatever reason.
// An app that runs in each site or on each node keeps to it in each site too.
type Budget struct {
	// Beside is set if a successor may run beside the task that it replaces.
	Beside bool
	// Willing is set if the app has said that tasks may be unavailable, and Never if it has said that none may.
	Willing, Never bool
	// Pulls is how many more nodes may fetch images.
	Pulls int

	all   allowance
	sites map[string]*allowance
	// surging has the groups in which a successor is starting, or a task is stopping.
	surging map[Group]bool
}

type allowance struct{ surge, down int }

// tally is what a plan finds of the tasks that a budget counts.
type tally struct {
	group       Group
	surge, down int
}

func (p *planner) allowanceOf(desired int) allowance {
	given := p.app.Spec.Strategy.RollingUpdate
	a := allowance{kinds.Amount(cmp.Or(given.MaxSurge, usualShare), desired, true), kinds.Amount(cmp.Or(given.MaxUnavailable, usualShare), desired, false)}
	if p.exclusive {
		a.surge = 0
	}
	// As in Kubernetes, a share that comes to nothing does not hold up an update that has no other way.
	if given.MaxUnavailable == "" || a.surge == 0 && kinds.Amount(given.MaxUnavailable, 100, false) > 0 {
		a.down = max(a.down, 1)
	}
	return a
}

func (p *planner) budget(desired map[string]int) *Budget {
	if p.recreates() && slices.ContainsFunc(p.Moves, func(s Start) bool { return s.Cause == schemas.CauseUpdate }) {
		return &Budget{Willing: true, all: allowance{down: math.MaxInt32}}
	}
	b := &Budget{all: p.allowanceOf(p.Desired), sites: map[string]*allowance{}, surging: map[Group]bool{}}
	b.Beside, b.Never = b.all.surge > 0, b.all.down == 0
	b.Willing = !b.Never && (p.app.Spec.Strategy.RollingUpdate.MaxUnavailable != "" || !b.Beside)
	for site, n := range desired {
		if site != "" {
			// The share of one site may come to nothing, where that of all does not.
			own := p.allowanceOf(n)
			b.sites[site] = &allowance{own.surge, max(own.down, 1)}
		}
	}
	for _, t := range p.tallies {
		b.spend(t.group, t.surge, t.down)
	}
	// Unless the app has set a number, a site that has never had room for its replicas holds up no other.
	for _, start := range p.Starts {
		b.spend(start.Group, 0, count(start.Cause != schemas.CauseScale || start.Group.Site == "" || p.app.Spec.Strategy.RollingUpdate.MaxUnavailable != ""))
	}
	return b
}

// note counts a task of which there is one too many, or a slot that does not serve. A site that is out of touch holds up no other.
func (p *planner) note(task *state.Task, surge, down int) {
	if task.Node.State == schemas.NodeReady || p.app.Spec.Replicas != nil && down > 0 {
		p.tallies = append(p.tallies, tally{GroupOf(p.app, task.Node.ID), surge, down})
	}
}

func (b *Budget) spend(group Group, surge, down int) {
	b.all.surge, b.all.down = b.all.surge-surge, b.all.down-down
	if own := b.sites[group.Site]; own != nil {
		own.surge, own.down = own.surge-surge, own.down-down
	}
	if surge > 0 {
		b.surging[group] = true
	}
}

// MaySurge reports whether a successor may start in a group, beside the task that it replaces.
func (b *Budget) MaySurge(group Group) bool {
	own := b.sites[group.Site]
	return b.all.surge > 0 && (own == nil || own.surge > 0)
}

// MayStop reports whether a working task may stop before its successor starts.
func (b *Budget) MayStop(group Group) bool {
	own := b.sites[group.Site]
	return b.all.down > 0 && (own == nil || own.down > 0)
}

// Surging reports whether room may come free in a group without anything further being stopped.
func (b *Budget) Surging(group Group) bool { return b.surging[group] }

// Surge spends what MaySurge allows.
func (b *Budget) Surge(group Group) { b.spend(group, 1, 0) }

// Stop spends what MayStop allows.
func (b *Budget) Stop(group Group) { b.spend(group, 0, 1) }
