package converge_test

import (
	"slices"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/schemas"
)

func keep(c *schemas.Command) { c.Tasks, c.Templates, c.Keep = nil, nil, []string{"t"} }

func TestAJobRunsOnceAndStaysWhileItIsKept(t *testing.T) {
	n := start(t, schemas.Template{Job: true, Sidecars: []schemas.TaskContainer{{Name: "s"}}})
	n.run(time.Second).set("main", converge.Exited, 0)
	n.run(time.Second).expect("start main, start s, stop s", "running, running ready, completed")
	n.restart()
	n.run(time.Second).lists("completed: ")
	n.order(keep)
	n.run(time.Second).expect("", "")
	n.restart()
	n.run(time.Second).lists("")
	if id, ok := n.ContainerOf("t"); id != "main" || !ok {
		t.Errorf("its container is %q", id)
	}
	n.order(func(c *schemas.Command) { c.Keep = nil })
	n.run(time.Second).expect("remove", "")
}

func TestAJobThatDoesNotSucceedIsNeverStartedAgain(t *testing.T) {
	for want, meddle := range map[string]func(*node){
		"exited with code 255":                                func(n *node) { n.set("main", converge.Exited, 255) },
		"its container was removed before it was seen to end": func(n *node) { n.task = nil },
		"was stopped as its liveness probe failed: no":        func(n *node) { n.failing = []string{"main liveness"} },
	} {
		n := start(t, schemas.Template{Job: true, Setup: &schemas.Setup{Liveness: probe()}})
		meddle(n.run(time.Second))
		for range 2 {
			n.restart()
			n.run(time.Minute).lists("failed: " + want)
			n.task = nil
		}
		if slices.Contains(n.did[1:], "start main") {
			t.Errorf("%s: it did %q", want, n.did)
		}
	}
	n := start(t, schemas.Template{Job: true, Init: []schemas.TaskContainer{{Name: "a"}}})
	n.exits["a"] = 1
	n.run(time.Minute).expect("start a", "starting, failed init-failed")
}

func TestAJobThatEndedUnseenCompletes(t *testing.T) {
	n := start(t, schemas.Template{Job: true})
	n.task = &converge.Seen{ID: "main", Task: "t", Phase: converge.Exited}
	n.run(time.Second).expect("", "completed")
}

func TestAJobWhoseLeaseEndsFailsAndAsksForNoOther(t *testing.T) {
	n := start(t, schemas.Template{Job: true, WhenDisconnected: schemas.DisconnectedStop})
	n.SetLeases(map[string]time.Time{"t": n.now.Add(time.Second)})
	n.run(2*time.Second).expect("start main, stop main", "running ready, failed lease-over")
	if graces, _ := n.Leased(n.now); len(graces) > 0 {
		t.Errorf("it asks for %v", graces)
	}
}

func TestAKeptTaskStopsOnceAndGivesWayToTheDeletionOfItsVolume(t *testing.T) {
	volume := schemas.VolumeID{Name: "db"}
	n := start(t, schemas.Template{Volumes: []schemas.TaskVolume{{Kind: schemas.VolumeClaim, Source: "db"}}})
	n.run(time.Second).order(keep)
	n.run(time.Second).expect("start main, stop main", "running ready, stopping, stopped")
	n.restart()
	n.run(time.Second).expect("", "")
	n.lists("")
	n.order(func(c *schemas.Command) { c.Drop = []schemas.VolumeID{volume} })
	n.run(time.Second).restart()
	n.run(time.Second).expect("remove, drop db", "")
	if list, _ := n.List(); !slices.Equal(list.Dropped, []schemas.VolumeID{volume}) {
		t.Errorf("it lists %+v", list)
	}
}

func TestAKeptContainerIsNoStrayToAnAgentThatHasLostItsMemory(t *testing.T) {
	n := start(t, schemas.Template{}).run(time.Second)
	n.Machine = converge.New(converge.Memory{}, 0)
	n.run(time.Second).order(keep)
	n.run(time.Second).expect("start main, stop main", "running ready")
	n.lists("")
}

func TestPartsThatOutliveARemovalGoBeforeTheTaskIsMadeAgain(t *testing.T) {
	n := start(t, schemas.Template{Sidecars: []schemas.TaskContainer{{Name: "s"}}})
	n.run(time.Second).set("main", converge.Removing, 0)
	n.Observe(n.BeginListing(n.now), []converge.Seen{*n.task}, n.now)
	n.Removed(n.Next(n.now).Removes[0], nil, true, n.now)
	if steps := n.Next(n.now); len(steps.Starts) > 0 {
		t.Fatalf("before it has looked again, it asks for %+v", steps.Starts)
	}
	n.task.ID = "s"
	n.run(time.Second).expect("start main, start s, stop s, remove, start main, start s", "running, running ready, missing vanished, running, running ready")
}

func TestATaskWaitsForOneThatIsLeavingItsVolume(t *testing.T) {
	n := start(t, schemas.Template{Volumes: []schemas.TaskVolume{{Kind: schemas.VolumeClaim, Source: "db"}}})
	n.run(time.Second).order(func(c *schemas.Command) { c.Tasks = []schemas.Assignment{{Task: "next", Template: "h"}} })
	n.run(time.Second).expect("start main, stop main, remove, start main", "running ready, stopping, stopped, running ready")
}

func TestALeasedJobStartsAgainOnlyIfItSurelyNeverRan(t *testing.T) {
	leased := func(n *node) *node {
		n.SetLeases(map[string]time.Time{"t": n.now.Add(time.Second)})
		return n
	}
	for name, c := range map[string]struct {
		after     func(*node)
		did, said string
	}{
		"its agent dies": {after: (*node).restart, said: "failed lease-over"},
		"its agent dies, and the lease is renewed at once": {after: func(n *node) { n.restart(); leased(n) }, said: "failed vanished"},
		"the call times out": {
			after: func(n *node) { n.Started("t", converge.StartResult{Error: "timeout", Unsure: true}, n.now) },
			said:  "blocked start-failed, failed lease-over",
		},
		"the call is refused": {
			after: func(n *node) { n.Started("t", converge.StartResult{Error: "no secret"}, n.now); n.SetLeases(nil) },
			did:   "start main", said: "blocked start-failed, running ready",
		},
		"its agent stops in good order": {after: func(n *node) { n.NotStarted("t"); n.restart() }, did: "start main", said: "running ready"},
	} {
		t.Run(name, func(t *testing.T) {
			n := leased(start(t, schemas.Template{Job: true, WhenDisconnected: schemas.DisconnectedStop}))
			n.Observe(n.BeginListing(n.now), nil, n.now)
			if starts := n.Next(n.now).Starts; len(starts) != 1 || !starts[0].First {
				t.Fatalf("it asks for %+v", starts)
			}
			// Whatever that started, the watchdog has removed.
			n.now = n.now.Add(time.Minute)
			c.after(n)
			leased(n.run(time.Second)).run(500*time.Millisecond).expect(c.did, c.said)
		})
	}
}

func TestALeasedJobDoesNotRepeatItsInitContainer(t *testing.T) {
	n := start(t, schemas.Template{Job: true, WhenDisconnected: schemas.DisconnectedStop, Init: []schemas.TaskContainer{{Name: "a"}}})
	n.SetLeases(map[string]time.Time{"t": n.now.Add(time.Hour)})
	n.run(time.Second).restart()
	n.task = nil
	n.run(time.Second).SetLeases(map[string]time.Time{"t": n.now.Add(time.Hour)})
	n.run(time.Second).expect("start a", "starting, failed lease-over")
}
