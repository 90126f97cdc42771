package simulation

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func route(name, spec string) string {
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: Route, metadata: {name: %s}, spec: {hosts: [%[1]s.test], %s}}", name, spec)
}

func (w *world) compiled() *routing.Config { return routing.NewCompiler(nil).Compile(w.state) }

func tasksIn(c *routing.Config) (tasks []string) {
	for _, pool := range c.Pools {
		for _, e := range pool.Endpoints {
			tasks = append(tasks, e.Task)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tasks)))
}

// release is what the hub does with some reports.
func (w *world) release(reports ...routing.Report) map[string]string {
	drained := routing.Drained(w.state, reports, true, w.now)
	var events []state.Event
	for _, task := range state.SortedTasks(w.state.Tasks) {
		if drained[task.ID] != "" {
			events = append(events, task.Event(schemas.EventTaskDrained, state.Intents))
		}
	}
	w.append(state.Intents, events...)
	return drained
}

func TestATaskLeavesTrafficAndRunsOnUntilGatewaysAreDoneWithIt(t *testing.T) {
	w := newWorld(t, "a/1")
	const spec = "ports: [{name: http, containerPort: 80}], whenDisconnected: stop, terminationGracePeriodSeconds: 60, replicas: "
	w.put(route("web", "backends: [{app: web}]"))
	w.apply("web", spec+"2")
	w.expect("web", "2")
	before := w.compiled()
	w.apply("web", spec+"1")
	w.run(2)
	after := w.compiled()
	gone := slices.DeleteFunc(tasksIn(before), func(id string) bool { return slices.Contains(tasksIn(after), id) })
	if len(gone) != 1 {
		t.Fatalf("one task should have left traffic: %v, and then %v", tasksIn(before), tasksIn(after))
	}
	// That is longer than a lease, which it must go on being given.
	for _, report := range []routing.Report{{Log: "l", Seq: before.Seq}, {Log: "l", Seq: after.Seq, Busy: gone}} {
		w.run(20)
		if drained := w.release(routing.Report{Log: "l", Seq: after.Seq}, report); len(drained) > 0 || w.running("web") != "2" {
			t.Fatalf("with the report %+v, %v may stop and %s run", report, drained, w.running("web"))
		}
	}
	w.release(routing.Report{Log: "l", Seq: after.Seq})
	w.expect("web", "1")
}

func TestAGatewayHoldsUpAStopOnlyForATime(t *testing.T) {
	for want, busy := range map[string]bool{"still has connections to it after its grace period of 12s": true, "has not said in 10s": false} {
		w := newWorld(t, "a/1")
		w.put(route("web", "backends: [{app: web}]"))
		w.apply("web", "ports: [{name: http, containerPort: 80}], terminationGracePeriodSeconds: 12")
		w.expect("web", "1")
		report := routing.Report{Log: "l", Seq: w.state.Seq}
		task := tasksIn(w.compiled())[0]
		if busy {
			report.Busy = []string{task}
		}
		w.delete("web")
		var why string
		for ticks := 0; why == "" && ticks < 100; ticks++ {
			w.run(1)
			why = w.release(report)[task]
		}
		if w.expect("web", "0"); !strings.Contains(why, want) {
			t.Errorf("it was stopped as %q, want %q", why, want)
		}
	}
}

func TestSilenceAloneTakesNothingOutOfTheConfig(t *testing.T) {
	w := newWorld(t, "a/1", "b/1", "c/1")
	w.put(route("web", "backends: [{app: web}]"))
	w.apply("web", "ports: [{name: http, containerPort: 80}], perSite: 1")
	w.expect("web", "1 1 1")
	w.nodes[1].cut = true
	w.settle()
	var doubtful []bool
	for _, e := range w.compiled().Pools["default/web/web"].Endpoints {
		doubtful = append(doubtful, e.Doubtful)
	}
	if w.state.Nodes[w.nodes[1].id].State != schemas.NodeLost || !slices.Equal(doubtful, []bool{false, true, false}) {
		t.Errorf("the lost node's task should stay, to be probed: %v", doubtful)
	}
}

// gateway follows a storm's log by a compiler of its own, and gets updates late.
type gateway struct {
	*storm
	fold     *state.State
	compiler *routing.Compiler
	sent     *routing.Config
	waiting  []*routing.Update
	served   *routing.Config
	drained  int
}

func (g *gateway) step() {
	g.flying = append(g.flying, flight{g.ticks + 1, g.step})
	if g.away {
		return
	}
	for g.fold.Seq < g.state.Seq {
		g.compiler.Note(g.fold, g.fold.Apply(g.log[g.fold.Seq]))
	}
	if config := g.compiler.Compile(g.fold); config != g.sent {
		g.waiting, g.sent = append(g.waiting, config.Since(g.sent)), config
	}
	for len(g.waiting) > 0 && g.random.IntN(3) == 0 {
		g.served, g.waiting = g.served.After(g.waiting[0]), g.waiting[1:]
	}
	if fresh := g.compiled(); len(g.waiting) == 0 && (!reflect.DeepEqual(fresh.Routes, g.served.Routes) || !reflect.DeepEqual(fresh.Pools, g.served.Pools)) {
		g.t.Fatalf("the updates come to the tasks %v, and a new compiler to %v", tasksIn(g.served), tasksIn(fresh))
	}
	if g.served == nil {
		return
	}
	for task, why := range g.release(routing.Report{Log: g.served.Log, Seq: g.served.Seq}) {
		if g.drained++; strings.HasPrefix(why, "no gateway") && slices.Contains(tasksIn(g.served), task) {
			g.t.Fatalf("%s may stop while a gateway has it", task)
		}
	}
}

func (g *gateway) change() {
	s := g.storm
	backend := func() string {
		return pick(s, "{app: web, port: 80}", "{app: steady, port: 81}", "{app: solo, port: 8}", "{service: any}", "{app: db}")
	}
	pick(s,
		func() { s.put(route(pick(s, "one", "two"), "backends: ["+backend()+"]")) },
		func() {
			s.put(route("two", "rules: [{path: {prefix: /a}, backends: ["+backend()+"]}], backends: ["+backend()+"]"))
		},
		func() {
			s.put("{apiVersion: skerry/v1, kind: Service, metadata: {name: any}, spec: {ports: [{port: 80}], selector: {app: " + pick(s, "web", "db", steady) + "}}}")
		},
		func() {
			s.append(state.Intents, state.Deletion(state.ObjectKey{Kind: pick(s, schemas.KindRoute, schemas.KindService), Tenant: "default", Name: pick(s, "two", "any")}))
		},
		func() {},
	)()
}

func TestThroughAStormWithRoutesNoTaskStopsWhileAGatewayHasIt(t *testing.T) {
	drained := 0
	for seed := range max(*seeds/15, 1) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &storm{world: newWorld(t, "a/1", "a/2", "b/1", "b/2", "c/1"), random: rand.New(rand.NewPCG(seed, 1)), links: map[*node]*link{}}
			g := &gateway{storm: s, fold: state.New(), compiler: routing.NewCompiler(nil)}
			s.put(route("one", "backends: [{app: steady, port: 81}]"))
			s.snapshot = thawed(t, s.state)
			s.electPlacer()
			s.electReconciler()
			s.applySolo()
			s.applySteady()
			g.step()
			for range 40 {
				s.disturb()
				g.change()
				for range pick(s, 0, 1, 2, 5, 12, 25, 70) {
					s.tick()
				}
			}
			s.heal()
			drained += g.drained
		})
	}
	if drained == 0 {
		t.Error("no task ever departed")
	}
}
