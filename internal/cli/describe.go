package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const recentEvents = 12

// description has one of App, Node and Task.
type description struct {
	App    *schemas.App         `json:"app,omitempty"`
	Node   *schemas.Node        `json:"node,omitempty"`
	Task   *schemas.Task        `json:"task,omitempty"`
	Tasks  []schemas.Task       `json:"tasks,omitzero"`
	Events []schemas.CloudEvent `json:"events"`
}

func (c *cli) describe() *cobra.Command {
	return c.tenanted(c.brief(&cobra.Command{
		Use: "describe [app|task|node|route] NAME", Short: "Show an app, task or node, with its latest events; or a Route", Args: arguments(1, 2),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if len(args) == 1 {
			args = []string{"app", args[0]}
		}
		kind := strings.TrimSuffix(strings.ToLower(args[0]), "s")
		if kind == "route" {
			return c.describeRoute(ctx, centre, args[1])
		}
		d, filter, err := c.lookUp(ctx, centre, kind, args[1])
		if err == nil && d.Task == nil {
			d.Tasks, err = centre.Tasks(ctx, client.TaskFilter{Tenant: filter.Tenant, App: filter.App, Site: filter.Site, Node: filter.Node})
		}
		if err != nil {
			return err
		}
		d.Events = []schemas.CloudEvent{}
		for event, err := range centre.Events(client.At(ctx, ""), filter) {
			if err != nil {
				c.sayf("The events are missing: %v", err)
			} else if happened(event) && (d.Task == nil || event.Data.Task == d.Task.ID) {
				d.Events = append(d.Events[max(0, len(d.Events)-recentEvents+1):], event)
			}
		}
		return show(c, d, d.write)
	}))
}

func (c *cli) lookUp(ctx context.Context, centre *client.Client, kind, name string) (description, client.EventFilter, error) {
	switch kind {
	case "app":
		tenant, name := c.appNamed(name)
		app, err := centre.App(ctx, tenant, name)
		return description{App: &app}, client.EventFilter{Tenant: tenant, App: name, Since: app.Created}, err
	case "task":
		task, err := centre.Task(ctx, name)
		return description{Task: &task}, client.EventFilter{Tenant: task.Tenant, App: task.App, Since: task.Created}, err
	case "node":
		nodes, err := onlyNode(ctx, centre, "", name)
		if err != nil {
			return description{}, client.EventFilter{}, err
		}
		return description{Node: &nodes[0]}, client.EventFilter{Site: nodes[0].Site, Node: nodes[0].Name}, nil
	}
	return description{}, client.EventFilter{}, fmt.Errorf("%q cannot be described; use app, task, node or route", kind)
}

func (d description) write(p *page) {
	switch {
	case d.App != nil:
		describeApp(p, d.App)
	case d.Node != nil:
		describeNode(p, d.Node)
	default:
		describeTask(p, d.Task)
	}
	if d.App != nil && d.App.Division != nil {
		p.heading("Shares")
		writeShares(p, d.App.Division)
	}
	if len(d.Tasks) > 0 {
		p.heading("Tasks")
		p.row(append([]string{""}, taskHeader...)...)
		for _, task := range d.Tasks {
			p.row(append([]string{""}, taskCells(task)...)...)
		}
	}
	if len(d.Events) > 0 {
		p.heading("Latest events")
		for _, event := range d.Events {
			p.row(append([]string{""}, eventCells(event)...)...)
		}
	}
}

func describeApp(p *page, app *schemas.App) {
	var spec schemas.AppSpec
	_ = json.Unmarshal(app.Manifest.Spec, &spec) // the centre has admitted it
	p.field("App", app.Tenant+"/"+app.Name)
	p.field("Revision", strconv.Itoa(app.Revision))
	p.field("Image", app.Image)
	p.field("Wants", kinds.DescribeScale(&spec))
	p.field("Has", progress(*app))
	if app.Run == nil {
		p.field("Rollout", appStatus(*app))
	} else {
		p.field("Run", app.Run.Message)
	}
	if app.Failure != nil {
		p.field("Failure", app.Failure.Message)
	}
	for _, reason := range app.Reasons {
		p.field("Pending", reason)
	}
	p.field("Labels", pairs(app.Manifest.Metadata.Labels))
	if words := slices.Concat(spec.Command, spec.Args); len(words) > 0 {
		p.field("Runs", fmt.Sprintf("%q", words))
	}
	p.field("Variables", strings.Join(slices.Concat(slices.Sorted(maps.Keys(spec.Env)), slices.Sorted(maps.Keys(spec.EnvValueFrom))), ", "))
	p.field("Reserves", pairs(spec.Resources.All()))
	if spec.Limits != nil {
		p.field("Limits", cmp.Or(pairs(schemas.Requests{CPU: spec.Limits.CPU, Memory: spec.Limits.Memory}.All()), "none"))
	}
	describeParts(p, &spec)
	p.field("ISPs", strings.Join(spec.ISPs, ", "))
	p.field("Node selector", pairs(spec.NodeSelector))
	for i, tier := range spec.Tiers {
		text := strings.Trim(strings.Join(tier.Sites, ", ")+", "+pairs(tier.SiteSelector), ", ")
		if tier.MaxReplicas != nil {
			text += fmt.Sprintf(", up to %d", *tier.MaxReplicas)
		}
		p.field(fmt.Sprint("Tier ", i+1), text)
	}
	if spec.Priority != 0 {
		p.field("Priority", strconv.Itoa(spec.Priority))
	}
	away := string(spec.WhenDisconnected)
	if grace := spec.DisconnectedGracePeriodSeconds; grace > 0 {
		away += fmt.Sprintf(", after %ds more", grace)
	}
	p.field("When disconnected", away)
}

func describeParts(p *page, spec *schemas.AppSpec) {
	if a := spec.Autoscale; a != nil {
		text := fmt.Sprintf("from %d to %d", a.MinReplicas, a.MaxReplicas)
		if a.TargetCPUPercent > 0 {
			text += fmt.Sprintf(", at %d%% of its cpu", a.TargetCPUPercent)
		}
		if a.TargetBandwidth != "" {
			text += fmt.Sprintf(", at %s bits a second", a.TargetBandwidth)
		}
		p.field("Autoscales", text)
	}
	if job := spec.Job; job != nil {
		p.field("Schedule", strings.TrimSpace(job.Schedule+" "+job.TimeZone))
		if job.Suspend {
			p.field("Suspended", "true")
		}
	}
	for _, c := range spec.InitContainers {
		p.field("Init container", c.Name+", "+c.Image)
	}
	for _, c := range spec.Sidecars {
		p.field("Sidecar", c.Name+", "+c.Image)
	}
	for _, mount := range spec.VolumeMounts {
		p.field("Mounts", mount.Name+" at "+mount.MountPath)
	}
	var sites []string
	for _, override := range spec.Overrides {
		sites = append(sites, override.Sites...)
	}
	slices.Sort(sites)
	p.field("Overridden in", listSome(slices.Compact(sites)))
}

func describeTask(p *page, task *schemas.Task) {
	p.field("Task", task.ID)
	p.field("App", fmt.Sprintf("%s/%s, replica %d of revision %d", task.Tenant, task.App, task.Slot, task.Revision))
	p.field("Node", task.Site+"/"+task.Node)
	p.field("State", string(task.State))
	p.field("Ready", strconv.FormatBool(task.Ready))
	p.field("Runtime ID", task.RuntimeID)
	p.field("Endpoints", pairs(task.Endpoints))
	p.field("Restarts", strconv.Itoa(task.Restarts))
	if task.ExitCode != nil {
		p.field("Last exit code", strconv.Itoa(*task.ExitCode))
	}
	p.field("Last trouble", task.Message)
}

func describeNode(p *page, node *schemas.Node) {
	p.field("Node", node.Site+"/"+node.Name)
	p.field("State", fmt.Sprintf("%s, for %s", node.State, age(node.Since)))
	p.field("Availability", string(node.Availability))
	p.field("Labels", pairs(node.Labels))
	p.field("Taints", listTaints(node.Taints))
	r := node.Resource
	if r == nil {
		p.field("Trouble", "it has not described itself; check that its runtime answers")
		return
	}
	p.field("Trouble", r.Trouble)
	p.field("Agent", r.AgentVersion+", "+r.Runtime+" runtime")
	if n := r.Network; n != nil {
		p.field("Network", strings.TrimSuffix(string(n.Mode)+": "+cmp.Or(n.Reason, n.Address), ": "))
	}
	p.field("CPU", units.CPU(node.Reserved.CPUMillis)+" of "+units.CPU(r.Capacity.CPUMillis)+" reserved")
	p.field("Memory", units.Bytes(node.Reserved.MemoryBytes)+" of "+units.Bytes(r.Capacity.MemoryBytes)+" reserved")
	p.field("Disk", units.Bytes(node.Reserved.DiskBytes)+" of "+units.Bytes(r.Capacity.DiskBytes)+" reserved")
	for _, name := range slices.Sorted(maps.Keys(r.Extended)) {
		p.field(name, fmt.Sprintf("%d of %d reserved", node.ReservedExtended[name], r.Extended[name]))
	}
	if l := node.Load; l != nil {
		p.field("In use", fmt.Sprintf("%d%% cpu, %d%% memory, %d%% disk, load average %d%%", l.CPUPercent, l.MemoryPercent, l.DiskPercent, l.LoadPercent))
	}
	for _, line := range r.Lines {
		text := line.Address + ", " + units.Bits(line.BandwidthBits)
		for _, ports := range line.Ports {
			text += fmt.Sprintf(", ports %d-%d", ports.First, ports.Last)
		}
		if node.Load != nil {
			traffic := node.Load.Traffic[line.ISP]
			text += fmt.Sprintf("; %s in, %s out", units.Bits(traffic.InBits), units.Bits(traffic.OutBits))
		}
		p.field("Line "+line.ISP, text)
	}
	for _, taken := range r.TakenPorts {
		p.field("Taken by others", taken.Span().String())
	}
}
