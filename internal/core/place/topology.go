package place

import (
	"cmp"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// topology is where the tasks are that bear on one app: those that its terms and
// spread constraints choose, and those whose own terms choose it.
type topology struct {
	// near has the app's required affinity, which counts the tasks that all of those terms choose.
	near []*tally
	// nearItself lets the first task of an app that must be near its own kind go anywhere.
	nearItself bool
	// apart has required anti-affinity, the app's own and that of others against it.
	apart []*tally
	// liked has the weights of every preference, the app's own and those of others for it.
	liked      []*tally
	hard, soft []*spread

	// fine has the tallies whose domains are single nodes, and keys every label that any goes by.
	fine    []*tally
	keys    []*domains
	effects map[*cohort][]effect
}

// tally is a number for each value of one label.
type tally struct {
	*domains
	counts []int32
	total  int32
	// refusal is that of a node that the tally keeps the app off.
	refusal refusal
	spread  *spread
	// mirror is set if it counts the anti-affinity of others. blockers names, once asked, an app in each domain.
	mirror   bool
	blockers map[int32]string
}

func (t *tally) at(node int) (count int32, labelled bool) {
	if domain := t.of[node]; domain >= 0 {
		return t.counts[domain], true
	}
	return 0, false
}

// effect is what each task of a cohort adds to a tally.
type effect struct {
	*tally
	amount int32
}

// count adds a resident to the tallies that it belongs in or, with a sign of -1, takes it out.
func (t *topology) count(r *resident, sign int32) {
	if t == nil || r.absent {
		return
	}
	for _, e := range t.effects[r.cohort] {
		domain := e.of[r.node.index]
		if domain < 0 || e.spread != nil && (r.leaving || !e.spread.counted[r.node.index]) {
			continue
		}
		e.counts[domain] += sign * e.amount
		e.total += sign * e.amount
		if e.spread != nil {
			e.spread.changed(domain, sign)
		}
	}
}

// newTopology builds the app's topology, or returns nil if no task bears on it.
func (j *job) newTopology() *topology {
	own, s := j.cohort, j.State
	if len(own.terms)+len(j.template.Spread)+len(j.cohorts.seeking) == 0 {
		return nil
	}
	t := &topology{effects: map[*cohort][]effect{}, nearItself: true}
	liked := map[string]*tally{}
	like := func(key string) *tally {
		if liked[key] == nil {
			liked[key] = j.newTally(t, key, refusal{})
		}
		return liked[key]
	}

	var required []*term
	for i := range own.terms {
		switch term := &own.terms[i]; {
		case !term.required:
			j.affect(t, &term.choice, effect{like(term.key), term.weight})
		case term.weight < 0:
			t.apart = append(t.apart, j.newTally(t, term.key, refusal{tooNear, "anti-affinity: " + where(term.key) + " has a task with " + term.String()}))
			j.affect(t, &term.choice, effect{t.apart[len(t.apart)-1], 1})
		default:
			t.near = append(t.near, j.newTally(t, term.key, refusal{notNear, "affinity: " + where(term.key) + " has no task with " + term.String()}))
			required, t.nearItself = append(required, term), t.nearItself && term.includes(own, s)
		}
	}
	if len(required) > 0 {
		j.among(j.cohorts.bearing, required[0].marks(), func(c *cohort) {
			if !slices.ContainsFunc(required, func(term *term) bool { return !term.includes(c, s) }) {
				for _, near := range t.near {
					t.effects[c] = append(t.effects[c], effect{near, 1})
				}
			}
		})
	}

	shunned := map[string]*tally{}
	j.among(j.cohorts.seeking, own.marks(), func(c *cohort) {
		for i := range c.terms {
			switch term := &c.terms[i]; {
			case !term.includes(own, s):
			case term.required && term.weight < 0:
				if shunned[term.key] == nil {
					shunned[term.key] = j.newTally(t, term.key, refusal{tooNear, "anti-affinity: " + where(term.key) + " has a task that keeps this app away"})
					shunned[term.key].mirror = true
				}
				t.effects[c] = append(t.effects[c], effect{shunned[term.key], 1})
			default:
				t.effects[c] = append(t.effects[c], effect{like(term.key), term.weight})
			}
		}
	})
	for _, key := range slices.Sorted(maps.Keys(shunned)) {
		t.apart = append(t.apart, shunned[key])
	}
	t.liked = slices.Collect(maps.Values(liked))
	j.addSpreads(t)

	if len(t.keys) == 0 {
		return nil
	}
	slices.SortFunc(t.keys, func(a, b *domains) int { return cmp.Compare(a.key, b.key) })
	for c := range t.effects {
		for _, r := range c.residents {
			t.count(r, 1)
		}
	}
	return t
}

func where(key string) string {
	switch key {
	case schemas.LabelHostname:
		return "it"
	case schemas.LabelSite:
		return "its site"
	}
	return "its " + key
}

func (j *job) newTally(t *topology, key string, r refusal) *tally {
	d := j.domainsOf(key)
	made := &tally{domains: d, counts: make([]int32, d.count), refusal: r}
	if !slices.Contains(t.keys, d) {
		t.keys = append(t.keys, d)
	}
	if d.fine {
		t.fine = append(t.fine, made)
	}
	return made
}

// among visits the cohorts under some marks, and the app's own, whose tasks may be yet to come.
func (j *job) among(s shelf, marks []label, visit func(*cohort)) {
	visit(j.cohort)
	s.find(marks, func(c *cohort) {
		if c != j.cohort {
			visit(c)
		}
	})
}

// affect gives an effect to the tasks of a choice.
func (j *job) affect(t *topology, chosen *choice, e effect) {
	j.among(j.cohorts.bearing, chosen.marks(), func(c *cohort) {
		if chosen.includes(c, j.State) {
			t.effects[c] = append(t.effects[c], e)
		}
	})
}

// obstacles yields each tally that refuses a node, and whether it is for lack of the label.
func (t *topology) obstacles(node int, yield func(against *tally, unlabelled bool) bool) {
	if t == nil {
		return
	}
	for _, near := range t.near {
		if count, labelled := near.at(node); (!labelled || count == 0 && !t.first()) && !yield(near, !labelled) {
			return
		}
	}
	for _, apart := range t.apart {
		if count, _ := apart.at(node); count > 0 && !yield(apart, false) {
			return
		}
	}
	for _, s := range t.hard {
		if count, labelled := s.at(node); (!labelled || s.skew(count) > s.maxSkew) && !yield(s.tally, !labelled) {
			return
		}
	}
}

// first reports whether there is as yet no task to be near, and the app's would be one.
func (t *topology) first() bool {
	return t.nearItself && !slices.ContainsFunc(t.near, func(near *tally) bool { return near.total > 0 })
}

func (t *tally) refuses(unlabelled bool) refusal {
	if unlabelled {
		return refusal{noTopology, "has no label " + t.key}
	}
	return t.refusal
}

func (t *topology) refusal(node int) (r refusal) {
	t.obstacles(node, func(against *tally, unlabelled bool) bool {
		r = against.refuses(unlabelled)
		return false
	})
	return r
}

// liking is a node's score for pod affinity, before it is set against those of the others.
func (t *topology) liking(node int) int {
	sum := 0
	for _, liked := range t.liked {
		count, _ := liked.at(node)
		sum += int(count)
	}
	return sum
}
