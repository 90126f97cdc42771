package simulation

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/schemas"
)

// node is a machine with its agent.
type node struct {
	id         schemas.NodeID
	resource   schemas.Resource
	offer      schemas.Offer
	machine    *converge.Machine
	containers []*container
	made       int
	stamp      schemas.Stamp
	// cut nodes neither speak nor hear, and deaf ones get no commands.
	cut, deaf bool
	// The offers of a stale node do not reach placement. A broken one fails every start, and on a crashing one every task exits.
	stale, broken, crashing bool
	// The tasks of a slow node take all of their grace to stop. A down node has no agent, and an unwatched one no watchdog.
	slow, down, unwatched bool
	removing              []removal
	// A node holds images, and is pulling others until a time. One that is offline can pull none.
	images  map[string]bool
	pulling map[string]time.Time
	offline bool
	dropped []schemas.VolumeID
	// network is what its firewall enforces.
	network enforced
	// leases and graces are what the agent has left for the watchdog.
	leases map[string]time.Time
	graces map[string]time.Duration
}

type removal struct {
	converge.Remove
	at time.Time
}

type container struct {
	converge.Seen
	ports    []schemas.PortSpan
	template schemas.Template
	started  time.Time
}

// A pull and a job each take so long. The image missing cannot be pulled, and crash exits after that time. A probe passes unless it runs false.
const (
	pullTime = time.Second
	runTime  = time.Second
)

func (n *node) runningOf(app string) []*container {
	return slices.DeleteFunc(slices.Clone(n.containers), func(c *container) bool {
		return c.Phase != converge.Running || !strings.HasPrefix(c.Task, app+"-")
	})
}

func (n *node) add(task string) *container {
	n.made++
	c := &container{Seen: converge.Seen{ID: fmt.Sprint(n.id, "#", n.made), Task: task, Phase: converge.Running}}
	n.containers = append(n.containers, c)
	return c
}

// restart keeps what the agent has on disk.
func (n *node) restart() {
	var memory converge.Memory
	encoded, _ := json.Marshal(n.machine.Memory())
	_ = json.Unmarshal(encoded, &memory)
	n.machine, n.stamp, n.removing = converge.New(memory, 0), schemas.Stamp{Join: n.stamp.Join, Boot: n.stamp.Boot + 1}, nil
	clear(n.pulling)
}

func (n *node) reboot() {
	for _, c := range n.containers {
		c.Phase = converge.Exited
	}
	n.leases = nil
	n.restart()
}

// lease takes the answer to a request that was made at a time.
func (n *node) lease(answer schemas.Leases, asked time.Time) {
	graces, _ := n.machine.Leased(asked)
	if n.leases == nil {
		n.leases, n.graces = map[string]time.Time{}, map[string]time.Duration{}
	}
	maps.Copy(n.graces, graces)
	for task, millis := range answer.Millis {
		if _, held := graces[task]; held {
			n.leases[task] = asked.Add(time.Duration(millis) * time.Millisecond)
		}
	}
}

func (n *node) remove(id string) {
	n.containers = slices.DeleteFunc(n.containers, func(c *container) bool { return c.ID == id })
}

func (n *node) tick(w *world) {
	if !n.cut && !n.deaf && !n.down && w.state.LiveNode(n.id) != nil {
		n.machine.SetCommand(command.For(w.state, w.state.Nodes[n.id]))
		n.follow(w.networkOf(w.state, n.id.Site))
		n.lease(w.observer.Leases(w.state, n.id), w.up)
	}
	if n.work(w); n.cut || n.down {
		return
	}
	list := n.list()
	for _, r := range []schemas.Report{{Resource: new(n.resource)}, {Update: &schemas.Update{Tasks: n.machine.TakeUpdates()}}, {Containers: &list}, {Images: n.pulls()}} {
		n.stamp.Seq++
		r.Stamp = n.stamp
		w.observer.Report(n.id, r)
	}
	n.offer.Network = n.network.revision
	w.observer.Offer(n.id, n.offer)
	if !n.stale {
		w.placer.Hear(n.id, place.Heard{Offer: n.offer, At: w.now})
	}
}

func (n *node) list() schemas.Containers {
	list, _ := n.machine.List()
	list.Dropped = n.machine.Dropped()
	return list
}

func (n *node) pulls() *schemas.Images { return &schemas.Images{Ahead: n.machine.Ahead()} }

// work is one round of the watchdog and the agent, with or without the centre.
func (n *node) work(w *world) {
	n.containers = slices.DeleteFunc(n.containers, func(c *container) bool {
		end, leased := n.leases[c.Task]
		return leased && !n.unwatched && c.Phase == converge.Running && !w.up.Before(end.Add(n.graces[c.Task]))
	})
	if n.down {
		return
	}
	n.machine.SetLeases(n.leases)
	var seen []converge.Seen
	for _, c := range n.containers {
		switch over := c.Phase == converge.Running && !w.up.Before(c.started.Add(runTime)); {
		case n.crashing, over && c.template.Image == "crash":
			c.Phase, c.ExitCode = converge.Exited, 1
		case over && c.template.Job:
			c.Phase, c.ExitCode = converge.Exited, 0
		}
		seen = append(seen, c.Seen)
	}
	n.machine.Observe(n.machine.BeginListing(w.up), seen, w.up)
	steps := n.machine.Next(w.up)
	// Starts go first, so that one that did not wait for a removal meets the port still taken.
	for _, step := range steps.Starts {
		if n.broken {
			n.machine.Started(step.Task, converge.StartResult{Error: "no space left on device"}, w.up)
			continue
		}
		if !n.images[step.Template.Image] {
			n.machine.Started(step.Task, converge.StartResult{Error: "no such image", NoImage: true}, w.up)
			continue
		}
		n.machine.Started(step.Task, converge.StartResult{Container: n.start(w, step)}, w.up)
	}
	n.pull(w, steps.Pulls)
	for _, check := range steps.Checks {
		var result converge.CheckResult
		if check.Action.Exec[0] == "false" {
			result.Failure = "it exited with 1"
		}
		n.machine.Checked(check, result, w.up)
	}
	for _, volume := range steps.Drops {
		n.dropped = append(n.dropped, volume)
		n.machine.VolumeRemoved(volume, true, w.up)
	}
	for _, step := range steps.Removes {
		if n.removing = append(n.removing, removal{step, w.up}); n.slow {
			n.removing[len(n.removing)-1].at = w.up.Add(step.Grace)
		}
	}
	n.removing = slices.DeleteFunc(n.removing, func(r removal) bool {
		if w.up.Before(r.at) {
			return false
		}
		if i := slices.IndexFunc(n.containers, func(c *container) bool { return c.ID == r.Container }); i >= 0 && r.Keep {
			n.containers[i].Phase = converge.Exited
		} else {
			n.remove(r.Container)
		}
		n.machine.Removed(r.Remove, new(0), true, w.up)
		return true
	})
}

func (n *node) pull(w *world, images []string) {
	for _, image := range images {
		if n.pulling[image] = w.up; !n.images[image] {
			n.pulling[image] = w.up.Add(pullTime)
		}
	}
	for _, image := range slices.Sorted(maps.Keys(n.pulling)) {
		if w.up.Before(n.pulling[image]) {
			continue
		}
		delete(n.pulling, image)
		failure := "manifest unknown"
		if n.images[image] || image != "missing" && !n.offline {
			n.images[image], failure = true, ""
		}
		n.machine.Pulled(image, failure, w.up)
	}
}

func (n *node) start(w *world, step converge.Start) string {
	var own *container
	var spans []schemas.PortSpan
	for i, port := range step.Template.Ports {
		spans = append(spans, port.Span(step.HostPorts[i]))
	}
	for _, c := range n.containers {
		if c.Task == step.Task && !c.Foreign {
			own = c
		} else if c.Phase == converge.Running && slices.ContainsFunc(spans, func(s schemas.PortSpan) bool { return slices.ContainsFunc(c.ports, s.Overlaps) }) {
			w.t.Fatalf("%s starts on a port that %s still holds", step.Task, c.Task)
		}
	}
	if own == nil {
		own = n.add(step.Task)
	}
	own.Phase, own.ports, own.template, own.started = converge.Running, spans, step.Template, w.up
	return own.ID
}
