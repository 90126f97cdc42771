package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	seeds    = flag.Uint64("seeds", 300, "how many storms to run")
	onlySeed = flag.Uint64("seed", 0, "the one storm to run, with its events")
)

// solo is the app that must never have two copies, and steady one of which at most one replica may be taken down.
const (
	solo           = "solo"
	steady         = "steady"
	steadyReplicas = 4
)

// failure is what a storm panics with.
type failure string

type panicky struct{}

func (panicky) Helper() {}

func (panicky) Fatalf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

// blow runs one storm, and returns its log and what went wrong, if anything.
func blow(seed uint64, f flaw, under *policy.Policy) (log []state.Entry, failed failure) {
	s := &storm{world: newWorldUnder(panicky{}, under, "a/1", "a/2", "b/1", "b/2", "c/1"), random: rand.New(rand.NewPCG(seed, 0)), flaw: f, links: map[*node]*link{}}
	defer func() {
		if log = s.log; failed == "" {
			switch cause := recover().(type) {
			case nil:
			case failure:
				failed = cause
			default:
				panic(fmt.Sprintf("seed %d: %v", seed, cause))
			}
		}
	}()
	for _, n := range s.nodes {
		n.slow, n.unwatched = s.random.IntN(2) == 0, f == noWatchdog
	}
	// Where tasks have addresses the fold voids a rival's decision, which would hide a want of fencing.
	s.nodes[3].resource.Network, s.nodes[4].resource.Network = nil, nil
	s.nodes[3].network, s.nodes[4].network = enforced{}, enforced{}
	s.run(1)
	s.snapshot = thawed(s.t, s.state)
	s.electPlacer()
	s.electReconciler()
	s.applySolo()
	s.applySteady()
	for range 40 {
		s.disturb()
		for range pick(s, 0, 1, 2, 5, 12, 25, 70) {
			s.tick()
		}
	}
	s.heal()
	return s.log, ""
}

func pick[T any](s *storm, among ...T) T { return among[s.random.IntN(len(among))] }

func (s *storm) applySolo() {
	s.apply(solo, fmt.Sprintf("whenDisconnected: stop, terminationGracePeriodSeconds: %d, disconnectedGracePeriodSeconds: %d, %s", pick(s, 1, 1, 8), pick(s, 0, 0, 3),
		pick(s, "replicas: 1", "replicas: 1", "replicas: 1, resources: {cpu: 2}", "replicas: 0", "perSite: 1, nodeSelector: {skerry/site: a}", "perSite: 1, nodeSelector: {skerry/site: b}")))
}

func (s *storm) applySteady() {
	unavailable := pick(s, "", "maxUnavailable: 1, maxSurge: 0", "maxUnavailable: 1, maxSurge: 2", "maxUnavailable: 0, maxSurge: 100%")
	if s.flaw == overspent {
		unavailable = "maxUnavailable: 2, maxSurge: 0"
	}
	s.apply(steady, fmt.Sprintf("image: %s, replicas: %d, terminationGracePeriodSeconds: 1, progressDeadlineSeconds: 20, strategy: {rollingUpdate: {%s}, waves: [%s]}, %s",
		pick(s, "x", "y", "z", "y", "z", "crash", "missing"), steadyReplicas, unavailable, pick(s, "", "{sites: [b], soakSeconds: 2}"),
		pick(s, "args: [a]", "args: [b]", "ports: [{hostPort: 81}]", "minReadySeconds: 2", "overrides: [{sites: [a], env: {A: b}}]", withVolume)))
}

func (s *storm) applyAny() {
	app := pick(s, "web", "db")
	s.apply(app, fmt.Sprintf("terminationGracePeriodSeconds: 1, %s, %s",
		pick(s, "replicas: 0", "replicas: 1", "replicas: 3", "replicas: 8", "perSite: 1", "perSite: 2", "everyNode: true"),
		pick(s, "args: [a]", "args: [b]", "resources: {cpu: 1500m}", "resources: {memory: 3Gi}", "ports: [{hostPort: 80}]", "ports: [{name: p, count: 40}]",
			"whenDisconnected: keep", "whenDisconnected: stop", "disconnectedGracePeriodSeconds: 2", "nodeSelector: {skerry/site: a}",
			"resources: {cpu: 3}, priority: 5", must("podAntiAffinity", app, schemas.LabelHostname), spreadBySite,
			withVolume, "strategy: {type: Recreate}, args: [c]", "job: {}")))
}

func (s *storm) disturb() {
	n := pick(s, s.nodes...)
	// Half of the trouble goes to where the lease is.
	if at := slices.IndexFunc(s.nodes, func(n *node) bool { return len(n.runningOf(solo)) > 0 }); at >= 0 && s.random.IntN(2) == 0 {
		n = s.nodes[at]
	}
	site := func(kind schemas.EventType, data schemas.EventData) {
		data.Site = n.id.Site
		s.append(state.Intents, state.Event{Type: kind, EventData: data})
	}
	anyContainer := func(do func(*container)) func() {
		return func() {
			if len(n.containers) > 0 {
				do(pick(s, n.containers...))
			}
		}
	}
	// A leader that stalls is replaced, and carries on as if it had not been.
	stallPlacer := func() {
		s.applyAny()
		s.tick()
		s.placers[len(s.placers)-1].paused = s.ticks + pick(s, 3, 30)
		s.electPlacer()
	}
	pick(s,
		s.applyAny, s.applyAny, s.applyAny, s.applySolo, s.applySolo, stallPlacer, s.applySteady, s.applySteady, s.applySteady,
		func() {
			s.avail(slices.Index(s.nodes, n), pick(s, "", "", schemas.Cordoned, schemas.Draining, schemas.Draining, schemas.Emptying))
		},
		func() {
			s.steer(pick(s, steady, "web"), pick(s, schemas.EventAppPaused, schemas.EventAppResumed, schemas.EventAppRebalancing))
		},
		func() { s.delete(pick(s, "web", "db", solo)) },
		func() { s.loss, s.doubling, s.delay = pick(s, 0, 0.05, 0.4), pick(s, 0, 0.2), pick(s, 0, 2, 15) },
		func() { n.cut = !n.cut },
		func() { n.cut = !n.cut },
		func() {
			cut := !n.cut
			for _, other := range s.nodes {
				other.cut = cut && other.id.Site == n.id.Site
			}
		},
		func() {
			for _, other := range s.nodes {
				other.cut, other.down = false, false
			}
		},
		func() { n.down = !n.down; n.restart() },
		n.restart, n.reboot,
		anyContainer(func(c *container) { c.Phase = converge.Exited }),
		anyContainer(func(c *container) { n.remove(c.ID) }),
		func() { n.add("stranger-1").Foreign = true },
		func() {
			s.reconcilers[len(s.reconcilers)-1].paused = s.ticks + pick(s, 3, 30)
			s.electReconciler()
		},
		func() {
			s.away, s.placers, s.reconcilers = true, nil, nil
			for range pick(s, 1, 100) {
				s.tick()
			}
			s.away = false
			s.electPlacer()
			s.electReconciler()
		},
		func() { s.now = s.now.Add(pick(s, -24*time.Hour, 24*time.Hour)) },
		func() {
			if s.snapshot = thawed(s.t, s.state); s.flaw == forgetfulSnapshot {
				clear(s.snapshot.SiteHolds)
			}
		},
		func() { site(schemas.EventSiteHeld, schemas.EventData{Until: s.now.Add(10 * time.Second)}) },
		func() { site(schemas.EventSiteEvacuated, schemas.EventData{}) },
		func() {
			site(schemas.EventSiteConfigured, schemas.EventData{Timings: pick(s, nil, new(schemas.NewTimings(200*time.Millisecond, time.Second, 12*time.Second)))})
		},
		func() {
			s.about(slices.Index(s.nodes, n), schemas.EventNodeTainted, schemas.EventData{Taints: pick(s, nil, nil, []schemas.Taint{{Key: "t", Effect: schemas.NoExecute}})})
		},
	)()
}

// heal ends every fault, and holds the fleet to what the log says once that is at rest.
func (s *storm) heal() {
	s.loss, s.doubling, s.delay = 0, 0, 0
	for _, n := range s.nodes {
		n.cut, n.down = false, false
	}
	s.steer("web", schemas.EventAppResumed)
	s.steer(steady, schemas.EventAppResumed)
	s.apply(steady, fmt.Sprintf("image: y, replicas: %d, terminationGracePeriodSeconds: 1", steadyReplicas))
	const quiet, limit = 60, 5000
	for ticks, calm := 0, 0; calm < quiet || s.unconverged() != ""; ticks++ {
		before := s.state.Seq
		if s.tick(); s.state.Seq != before {
			calm = 0
		}
		if calm++; ticks == limit {
			s.t.Fatalf("it does not converge: %s; the last event is %+v", s.unconverged(), s.events[len(s.events)-1].EventData)
		}
	}
	replayed := state.New()
	for _, entry := range s.log {
		replayed.Apply(entry)
	}
	if path := difference(replayed, s.state) + difference(thawed(s.t, s.state), s.state); path != "" {
		s.t.Fatalf("a replay gives another state: %s", path)
	}
}

func (s *storm) unconverged() string {
	for _, app := range s.state.Apps {
		if app.Deleted {
			return app.Key.String() + " is still being deleted"
		}
		if p := s.progress(app.Key.Name); p.Moving {
			return p.Name + " is still moving"
		} else if !p.Converged && len(p.Reasons) == 0 && (p.Run == nil || p.Run.State != schemas.RunFailed) {
			return fmt.Sprintf("%s has %d of %d ready, %d retiring and %d pending", p.Name, p.Updated, p.Desired, p.Retiring, p.Pending)
		}
	}
	for _, n := range s.nodes {
		tasks := s.state.Nodes[n.id].Tasks
		containers := slices.DeleteFunc(slices.Clone(n.containers), func(c *container) bool { return s.state.Nodes[n.id].Kept[c.Task] != nil && c.Phase == converge.Exited })
		if len(tasks) != len(containers) || slices.ContainsFunc(containers, func(c *container) bool {
			return tasks[c.Task] == nil || !tasks[c.Task].Serving() || tasks[c.Task].Status.RuntimeID != c.ID || c.Phase != converge.Running
		}) {
			return fmt.Sprintf("%s has %d tasks, and %d containers that are not just those", n.id, len(tasks), len(n.containers))
		}
		if n.resource.Network != nil && !maps.Equal(n.network.tasks, enforce(s.state.SiteNetwork(n.id.Site)).tasks) {
			return n.id.String() + " does not have its site's network as it is"
		}
	}
	return ""
}

func TestThroughAnyStormNothingIsGivenTwiceAndTheFleetConverges(t *testing.T) {
	if *onlySeed != 0 {
		log, failed := blow(*onlySeed, sound, builtIn)
		for _, entry := range log {
			for _, e := range entry.Record.Events {
				t.Logf("%d %s %s %s %s/%s %s %s", entry.Seq, entry.Record.Time.Format("02 15:04:05.0"), e.Type, e.Task, e.Site, e.Node, e.Reason, e.Message)
			}
		}
		if failed != "" {
			t.Fatal(failed)
		}
		return
	}
	var workers errgroup.Group
	for first, step := uint64(1), uint64(runtime.GOMAXPROCS(0)); first <= step; first++ {
		workers.Go(func() error {
			under, err := policy.Compile(t.Context(), nil)
			for seed := first; seed <= *seeds && err == nil; seed += step {
				if _, failed := blow(seed, sound, under); failed != "" {
					t.Errorf("%s\nto replay it: go test ./internal/core/simulation -run Storm -seed %d", failed, seed)
				}
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestASeedAlwaysGivesTheSameLog(t *testing.T) {
	for seed := range uint64(10) {
		first, _ := blow(seed, sound, builtIn)
		if again, _ := blow(seed, sound, builtIn); !reflect.DeepEqual(first, again) {
			t.Errorf("the seed %d gives two logs", seed)
		}
	}
}

func TestEachCheckCatchesTheLossOfWhatItRestsOn(t *testing.T) {
	for _, c := range []struct {
		flaw flaw
		want string
		// from is where the search begins, which only saves time.
		from uint64
	}{
		{unfenced, "is overcommitted", 55}, {unfenced, " twice", 31}, {noWatchdog, "has two copies", 10}, {unconfirmedLeases, "has two copies", 141},
		{forgetfulSnapshot, "gives another state", 6}, {noNudges, "does not converge", 5}, {overspent, "below its budget", 1},
	} {
		for seed := c.from; ; seed++ {
			if _, failed := blow(seed, c.flaw, builtIn); strings.Contains(string(failed), c.want) {
				t.Logf("flaw %d, seed %d: %.100s", c.flaw, seed, failed)
				break
			} else if seed == 1000 {
				t.Errorf("with flaw %d, no storm says %q", c.flaw, c.want)
				break
			}
		}
	}
}
