package routing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// maxListed bounds the sites, and the tasks of a backend, in an answer.
const maxListed = 20

// choose shares a rule's requests out among its backends' tasks.
func (e *explainer) choose(route *Route, rule *Rule) {
	var total, chosen int
	var sites []string
	for _, target := range rule.Targets {
		pool := e.config.Pools[target.Pool]
		backend := schemas.BackendChoice{Backend: pool.Backend, Tasks: e.tasksOf(route, pool)}
		for _, task := range backend.Tasks {
			if task.Chosen {
				backend.Percent, chosen, sites = float64(target.Weight), chosen+1, append(sites, task.Site)
			}
		}
		backend.More = max(0, len(backend.Tasks)-maxListed)
		backend.Tasks = backend.Tasks[:len(backend.Tasks)-backend.More]
		total, e.Backends = total+int(backend.Percent), append(e.Backends, backend)
	}
	for i := range e.Backends {
		e.Backends[i].Percent *= 100 / float64(max(total, 1))
	}
	switch why, fails := e.gateway.Failing[route.ID]; {
	case fails:
		e.Summary = fmt.Sprintf("The gateway %s cannot serve the route %s: %s.", e.Gateway, route.ID, why)
	case chosen == 0:
		e.Summary = "The route " + route.ID + " has it, but no task that can serve, so it is refused; see skerry get routes."
	default:
		where := slices.Compact(slices.Sorted(slices.Values(sites)))
		if len(where) > 3 {
			where = []string{units.Count(len(where), "site")}
		}
		whom := "a task"
		if chosen > 1 {
			whom = "one of " + units.Count(chosen, "task")
		}
		e.Served, e.Summary = true, fmt.Sprintf("The route %s sends it to %s in %s.", route.ID, whom, strings.Join(where, ", "))
	}
	if limit := route.Policy.RateLimit; limit.RequestsPerSecond > 0 {
		e.notef("Each gateway refuses what is beyond the rate limit of %d a second.", limit.RequestsPerSecond)
	}
}

// tasksOf has the chosen ones first.
func (e *explainer) tasksOf(route *Route, pool *Pool) []schemas.TaskChoice {
	from, onStandby := e.gateway.Vantage, slices.Contains(e.gateway.Standby, route.ID)
	tiers := e.config.TiersFrom(from.Site, pool)
	if first := slices.IndexFunc(tiers, func(t Tier) bool { return t.Standby }); onStandby && first > 0 {
		tiers = slices.Concat(tiers[first:], tiers[:first])
	}
	tierOf := map[string]int{}
	for i, tier := range tiers {
		for _, site := range tier.Sites {
			tierOf[site] = i + 1
		}
	}
	best := len(tiers) + 1
	for _, endpoint := range pool.Endpoints {
		if tier := tierOf[endpoint.Site]; tier > 0 && e.gateway.down(pool.ID, endpoint.Task) == "" {
			best = min(best, tier)
		}
	}
	tasks := []schemas.TaskChoice{}
	for _, endpoint := range pool.Endpoints {
		task := schemas.TaskChoice{Task: endpoint.Task, Site: endpoint.Site, Node: endpoint.Host, Via: "relay"}
		if address, direct := endpoint.Direct(from); direct {
			task.Via = address.String()
		}
		switch tier, down := tierOf[endpoint.Site], e.gateway.down(pool.ID, endpoint.Task); {
		case tier == 0:
			task.Why = "its site is neither primary nor standby"
		case down != "":
			task.Why = "out of traffic: " + down
		default:
			task.Chosen, task.Why = tier == best, e.standing(route, &endpoint, tiers[tier-1], tiers[best-1], tier == best)
		}
		tasks = append(tasks, task)
	}
	rank := func(t schemas.TaskChoice) int {
		if t.Chosen {
			return -1
		}
		return (tierOf[t.Site] + len(tiers)) % (len(tiers) + 1)
	}
	slices.SortStableFunc(tasks, func(a, b schemas.TaskChoice) int { return rank(a) - rank(b) })
	return tasks
}

// standing says why a healthy endpoint is chosen, or not.
func (e *explainer) standing(route *Route, endpoint *Endpoint, own, best Tier, chosen bool) string {
	trip, known := e.config.Latency.Between(e.gateway.Vantage.Site, endpoint.Site)
	var why string
	switch {
	case own.Standby && !best.Standby:
		why = "a standby, and a primary site serves"
	case !own.Standby && best.Standby:
		why = "a primary site, which gets the traffic back once it has been well for " + route.Policy.FailbackAfter.String()
	case endpoint.Site == e.gateway.Vantage.Site:
		why = "in the gateway's own site"
	case !chosen:
		why = "a nearer site serves"
	case known:
		why = "in a nearest site, at " + trip.Round(100*time.Microsecond).String()
	default:
		why = "no site is known to be nearer"
	}
	if chosen && own.Standby {
		why += ", as a standby"
	}
	if endpoint.Doubtful && endpoint.Pod != (Pod{}) {
		why += "; the centre does not hear its cluster, and it stays in only while probes reach it"
	} else if endpoint.Doubtful {
		why += "; the centre does not hear its node, and probes keep it in"
	}
	return why
}
