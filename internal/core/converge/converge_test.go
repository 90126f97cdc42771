package converge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/schemas"
)

const beat = 50 * time.Millisecond

// node runs a Machine against containers that do as a test says, by a clock of its own. Its one task is t, of the template h.
type node struct {
	*converge.Machine
	t       *testing.T
	now     time.Time
	command schemas.Command
	use     converge.ImageUse
	// task is nil while there is no container. The ID of a part is its name.
	task *converge.Seen
	// failing has the probes that fail, as "CONTAINER KIND", and exits the codes of the containers that end at once.
	failing []string
	exits   map[string]int
	// images is nil if the node holds all. pullError fails each pull, and found answers each lookup.
	images           []string
	pullError, found string
	// did and said are the steps and updates since they were last checked.
	did, said []string
}

func start(t *testing.T, template schemas.Template) *node {
	t.Helper()
	template.Image, template.StopGraceSeconds = "web", 30
	n := &node{Machine: converge.New(converge.Memory{}, 0), t: t, now: time.Unix(1e9, 0), exits: map[string]int{}}
	n.order(func(c *schemas.Command) {
		c.Tasks, c.Templates = []schemas.Assignment{{Task: "t", Template: "h", HostPorts: make([]int, len(template.Ports))}}, map[string]schemas.Template{"h": template}
	})
	return n
}

func (n *node) order(edit func(*schemas.Command)) {
	n.command.Revision++
	edit(&n.command)
	n.SetCommand(n.command)
}

func (n *node) restart() {
	var memory converge.Memory
	encoded, _ := json.Marshal(n.Memory())
	_ = json.Unmarshal(encoded, &memory)
	n.Machine = converge.New(memory, 0)
	n.UseImages(n.use)
}

func (n *node) set(container string, phase converge.Phase, code int) {
	if container == "main" {
		n.task.Phase, n.task.ExitCode = phase, code
		return
	}
	n.task.Parts = slices.DeleteFunc(slices.Clone(n.task.Parts), func(p converge.Part) bool { return p.ID == container })
	n.task.Parts = append(n.task.Parts, converge.Part{Name: container, ID: container, Phase: phase, Exit: converge.Exit{Code: code}})
}

func (n *node) run(length time.Duration) *node {
	for end := n.now.Add(length); n.now.Before(end); n.now = n.now.Add(beat) {
		var seen []converge.Seen
		if n.task != nil {
			seen = append(seen, *n.task)
		}
		n.Observe(n.BeginListing(n.now), seen, n.now)
		n.take(n.Next(n.now))
		for _, u := range n.TakeUpdates() {
			n.said = append(n.said, strings.Join(strings.Fields(fmt.Sprint(u.State, " ", map[bool]string{true: "ready"}[u.Ready], " ", u.Reason)), " "))
		}
	}
	return n
}

func (n *node) take(steps converge.Steps) {
	for _, step := range steps.Starts {
		n.Started(step.Task, n.start(step), n.now)
	}
	for _, step := range steps.Removes {
		if step.Main != nil {
			step.Parts = append([]converge.Halt{*step.Main}, step.Parts...)
		}
		for _, halt := range step.Parts {
			if halt.PreStop != nil {
				n.did = append(n.did, fmt.Sprint("hook ", halt.PreStop.Port))
			}
			n.did = append(n.did, "stop "+halt.Container)
			n.set(halt.Container, converge.Exited, 0)
		}
		if !step.Keep {
			n.did, n.task = append(n.did, "remove"), nil
		}
		n.Removed(step, new(0), true, n.now)
	}
	for _, check := range steps.Checks {
		var result converge.CheckResult
		if slices.Contains(n.failing, check.Container+" "+string(check.Kind)) {
			result.Failure = "no"
		}
		n.Checked(check, result, n.now)
	}
	for _, key := range steps.Pulls {
		if n.did = append(n.did, "pull "+n.Pull(key).Reference()); n.pullError == "" {
			n.images = append(n.images, n.Pull(key).Reference())
		}
		n.Pulled(key, n.pullError, n.now)
	}
	for _, step := range steps.Lookups {
		n.did = append(n.did, "look up "+step.Image)
		n.LookedUp(step, n.found, false, n.now)
	}
	for _, volume := range steps.Drops {
		n.did = append(n.did, "drop "+volume.Name)
		n.VolumeRemoved(volume, true, n.now)
	}
}

func (n *node) start(step converge.Start) converge.StartResult {
	if n.task == nil {
		if n.images != nil && slices.ContainsFunc(step.Images, func(p converge.Pull) bool { return !slices.Contains(n.images, p.Reference()) }) {
			return converge.StartResult{Error: "no image", NoImage: true}
		}
		n.task = &converge.Seen{ID: "main", Task: step.Task, Phase: converge.Created}
	}
	name := step.Part
	if name == "" {
		name = "main"
	}
	n.did = append(n.did, "start "+name)
	n.set(name, converge.Running, 0)
	if code, ends := n.exits[name]; ends {
		n.set(name, converge.Exited, code)
	}
	return converge.StartResult{Container: "main"}
}

// expect takes the steps and the updates, each joined by commas.
func (n *node) expect(did, said string) {
	n.t.Helper()
	if gotDid, gotSaid := strings.Join(n.did, ", "), strings.Join(n.said, ", "); gotDid != did || gotSaid != said {
		n.t.Fatalf("it did %q, and said %q\nwant   %q, and      %q", gotDid, gotSaid, did, said)
	}
	n.did, n.said = nil, nil
}

func (n *node) listed() string {
	list, _ := n.List()
	var states []string
	for _, c := range list.Containers {
		states = append(states, string(c.State)+": "+c.Message)
	}
	return strings.Join(states, ", ")
}

func (n *node) lists(want string) {
	n.t.Helper()
	if got := n.listed(); got != want {
		n.t.Fatalf("it lists %q, want %q", got, want)
	}
}
