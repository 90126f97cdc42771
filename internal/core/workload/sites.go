package workload

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// site is how far an update is in one site.
type site struct {
	name string
	wave int
	// Of its outdated tasks, reachable are on ready nodes that have not failed to pull.
	outdated, reachable int
	// Of its current ones, updated are available. Fresh ones differ from the last good revision's.
	updated, fresh int
	// busy counts the fresh tasks that are not available, and the slots that are empty for the update.
	busy    int
	pulling int
	// soaked is when its fresh tasks will have been ready for as long as its wave asks.
	soaked    time.Time
	pullError string
	// trouble is that of a cluster.
	trouble string
	// closed is set outside its update window, until opens. It is waiting until its turn has come.
	closed, waiting bool
	opens           time.Time
}

// sites is an update by site. It is nil for an app that has none under way.
type sites map[string]*site

func (all sites) ordered() []*site {
	return slices.SortedFunc(maps.Values(all), func(a, b *site) int { return cmp.Or(a.wave-b.wave, cmp.Compare(a.name, b.name)) })
}

// fresh reports whether a task runs something that the app's latest change brought.
func (p *planner) fresh(task *state.Task) bool {
	stable := p.app.Numbered(p.app.Rollout.Stable)
	return p.app.Current(task) && (stable == nil || stable.Revision == p.app.Revision || stable.Revision.At(task.Node.ID.Site).Hash != task.Revision.Hash)
}

// available reports whether a task has been ready for as long as its app asks.
func (p *planner) available(task *state.Task) bool {
	wait := time.Duration(p.app.Spec.MinReadySeconds) * time.Second
	return task.Serving() && (wait == 0 || p.due(task.ReadySince.Add(wait)))
}

func (p *planner) siteOf(all sites, node *state.Node) *site {
	name := node.ID.Site
	if all[name] == nil {
		waves := p.app.Spec.Strategy.Waves
		s := &site{name: name, wave: slices.IndexFunc(waves, func(w schemas.Wave) bool { return among(p.State, name, w.Sites, w.SiteSelector) })}
		if s.wave < 0 {
			s.wave = len(waves)
		}
		if window := p.State.SiteSettings[name].Window; window != nil {
			open, changes := kinds.Open(window, p.Now)
			s.closed, s.opens = !open, changes
		}
		all[name] = s
	}
	return all[name]
}

// among reports whether a wave or a tier has a site, by its name or its labels.
func among(s *state.State, site string, named []string, selector map[string]string) bool {
	if listed := slices.Contains(named, site); listed || len(selector) == 0 {
		return listed
	}
	labels := map[string]string{schemas.LabelSite: site}
	maps.Copy(labels, s.SiteLabels[site])
	return match.Equal(selector).Unmet(labels) == nil
}

func (p *planner) survey(tasks []*state.Task) sites {
	all := sites{}
	for _, task := range tasks {
		if task.Orphan || task.Stopping() && task.StopCause != schemas.CauseMakeRoom {
			continue
		}
		s, ready := p.siteOf(all, task.Node), task.Node.State == schemas.NodeReady
		switch {
		case task.Stopping():
			s.busy += count(ready)
		case !p.app.Current(task):
			failed := task.Ahead != nil && task.Ahead.Error != ""
			s.outdated, s.reachable = s.outdated+1, s.reachable+count(ready && !failed)
			if s.pulling += count(ready && pulling(task)); failed {
				s.pullError = task.Node.ID.Host + " cannot pull: " + task.Ahead.Error
			}
		case p.available(task):
			if s.updated++; p.fresh(task) {
				s.fresh++
				p.soak(s, task)
			}
		default:
			s.busy += count(ready && p.fresh(task))
		}
	}
	for _, task := range p.app.Vacated {
		p.siteOf(all, task.Node)
	}
	for _, task := range p.emptied(tasks) {
		all[task.Node.ID.Site].busy++
	}
	p.surveyClusters(all)
	p.takeTurns(all)
	return all
}

// emptied has the tasks that ended to make room, on nodes that are in touch, and whose slots still wait to be filled.
func (p *planner) emptied(tasks []*state.Task) (ended []*state.Task) {
	if len(p.app.Vacated) == 0 {
		return nil
	}
	used, filled := map[int]bool{}, map[Group]int{}
	for _, task := range tasks {
		if slot := task.Placement.Slot; !used[slot] && !task.Orphan && (!task.Stopping() || task.StopCause == schemas.CauseMakeRoom) {
			used[slot] = true
			filled[GroupOf(p.app, task.Node.ID)]++
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(p.app.Vacated)) {
		task := p.app.Vacated[slot]
		group, node := GroupOf(p.app, task.Node.ID), p.State.Nodes[task.Node.ID]
		// Only placement knows which groups are wanted.
		wanted := p.reach[group] == Included || p.reach == nil && p.app.Pending.Count > 0
		if task.StopCause == schemas.CauseMakeRoom && node != nil && node.State == schemas.NodeReady && !used[slot] && wanted && filled[group] < p.wants(group) {
			ended = append(ended, task)
			filled[group]++
		}
	}
	return ended
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (p *planner) soak(s *site, task *state.Task) {
	if waves := p.app.Spec.Strategy.Waves; s.wave < len(waves) && waves[s.wave].SoakSeconds > 0 {
		s.soaked = latest(s.soaked, task.ReadySince.Add(time.Duration(waves[s.wave].SoakSeconds)*time.Second))
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// takeTurns has sites wait for the waves before theirs. Until one site is done, those in no wave also wait for the first of them.
// A site that is away holds up none, and neither does a closed one, unless a wave names it.
func (p *planner) takeTurns(all sites) {
	if !p.proving() || p.recreates() && p.app.Spec.Replicas != nil {
		return
	}
	ordered, last := all.ordered(), len(p.app.Spec.Strategy.Waves)
	first := slices.IndexFunc(ordered, func(s *site) bool {
		return s.busy > 0 || s.reachable > 0 && (!s.closed || s.wave < last) || !s.soaked.IsZero() && !p.due(s.soaked)
	})
	if first < 0 {
		return
	}
	var canary *site
	if ordered[first].wave == last && !slices.ContainsFunc(ordered, func(s *site) bool { return s.fresh > 0 && s.reachable+s.busy == 0 }) {
		begun := slices.IndexFunc(ordered[first:], func(s *site) bool { return s.busy > 0 || s.fresh > 0 && !s.closed })
		canary = ordered[first+max(begun, 0)]
	}
	for _, s := range ordered {
		s.waiting = s.wave > ordered[first].wave || canary != nil && s != canary
	}
}

// proving reports whether an update is under way to a revision that has yet to show that it works.
func (p *planner) proving() bool {
	r := &p.app.Rollout
	return r.Active() && r.Stable != p.app.Revision.Number
}

func (p *planner) recreates() bool { return p.app.Spec.Strategy.Type == schemas.StrategyRecreate }

func (p *planner) frozen() bool { return p.app.Rollout.Paused || p.app.Halted() }

// held reports whether an outdated task is to stay as it is, for now.
func (p *planner) held(task *state.Task) bool {
	if p.app.Run != nil || p.frozen() {
		return true
	}
	s := p.sites[task.Node.ID.Site]
	if s == nil || !s.closed && !s.waiting || !task.Troubled.IsZero() {
		return false
	}
	version := p.app.Numbered(task.Revision.Number)
	return version == nil || version.Failure == "" && !version.Undone
}

// revisionFor is the one that a new task should have. Where an update may not go yet, that is the one before.
func (p *planner) revisionFor(start *Start) *state.Revision {
	revision, name, old := p.app.Revision, start.Group.Site, start.Replaces
	if old != nil {
		name = old.Node.ID.Site
	}
	s := p.sites[name]
	if p.app.Run == nil && start.Cause != schemas.CauseUpdate && (p.frozen() || s != nil && (s.waiting || s.closed && (s.outdated > 0 || old != nil))) {
		number := revision.Number
		if p.app.Rollout.Active() || p.app.Halted() {
			number = p.app.Rollout.Stable
		}
		if old != nil && p.app.Numbered(old.Revision.Number) != nil {
			number = old.Revision.Number
		}
		// One with other volumes could not tell which data is its own.
		if v := p.app.Numbered(number); v != nil && v.Failure == "" && !v.Undone && v.Revision.Template.Pinned() == revision.Template.Pinned() {
			revision = v.Revision
		}
	}
	return revision.At(start.Group.Site)
}
