package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) get() *cobra.Command {
	return group("get", "List apps, tasks, nodes, sites and other objects",
		append(slices.Concat(c.configGetters(), c.networkGetters(), c.trafficGetters(), c.clusterGetters()), c.getPropagations(), c.getGitSources(), c.getWebhooks(), c.getApps(), c.getTasks(), c.getNodes(), c.getPeers(), c.getSites(), c.getVolumes(), c.getTenants(), c.getMetricLabels())...)
}

func (c *cli) noneOf(plural string) string {
	if c.allTenants {
		return "No " + plural + "."
	}
	return "No " + plural + " in the tenant " + c.tenant() + "; -A shows all tenants."
}

// tenantColumn keeps a row's first cell only when tenants differ.
func (c *cli) tenantColumn(cells ...string) []string {
	if c.allTenants {
		return cells
	}
	return cells[1:]
}

// allOrNamed fetches the tenant's objects, or the one that args names.
func allOrNamed[T any](ctx context.Context, c *cli, args []string,
	all func(ctx context.Context, tenant string) ([]T, error), named func(ctx context.Context, tenant, name string) (T, error),
) ([]T, error) {
	if len(args) == 0 {
		return all(ctx, c.tenant())
	}
	tenant, name := c.appNamed(args[0])
	one, err := named(ctx, tenant, name)
	return []T{one}, err
}

func (c *cli) getApps() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "apps [APP]", Aliases: []string{"app"}, Short: "List apps", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		apps, err := allOrNamed(ctx, c, args, centre.Apps, centre.App)
		if err != nil {
			return err
		}
		header := c.tenantColumn("TENANT", "APP", "READY", "PENDING", "REVISION", "IMAGE", "AGE", "STATUS")
		return showTable(c, apps, c.noneOf("apps"), header, func(a schemas.App) []string {
			return c.tenantColumn(a.Tenant, a.Name, fmt.Sprintf("%d/%d", a.Ready, a.Desired), strconv.Itoa(a.Pending), strconv.Itoa(a.Revision), a.Image, age(a.Created), appStatus(a))
		})
	}))
}

func appStatus(app schemas.App) string {
	switch {
	case app.Run != nil:
		return describeRun(app.Run)
	case app.Failure != nil:
		return fmt.Sprintf("%s (revision %d failed)", app.Rollout, app.Failure.Revision)
	case app.Moving:
		return "moving"
	}
	return string(app.Rollout)
}

func describeRun(run *schemas.Run) string {
	text := fmt.Sprintf("run %d %s (%d completed, %d failed)", run.Number, run.State, run.Succeeded, run.Failed)
	if run.State == schemas.RunWaiting {
		text = "waiting to run"
	}
	if !run.Next.IsZero() {
		text += ", next at " + run.Next.Local().Format(time.DateTime)
	}
	return text
}

func (c *cli) getTasks() *cobra.Command {
	var filter client.TaskFilter
	command := c.listing(c.brief(&cobra.Command{
		Use: "tasks [APP]", Aliases: []string{"task"}, Short: "List tasks", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if filter.Tenant = c.tenant(); len(args) > 0 {
			filter.Tenant, filter.App = c.appNamed(args[0])
		}
		filter.Site, filter.Node = splitNode(filter.Site, filter.Node)
		tasks, err := centre.Tasks(ctx, filter)
		if err != nil {
			return err
		}
		return showTable(c, tasks, c.noneOf("tasks"), c.tenantColumn(append([]string{"TENANT"}, taskHeader...)...), func(t schemas.Task) []string {
			return c.tenantColumn(append([]string{t.Tenant}, taskCells(t)...)...)
		})
	}))
	flags := command.Flags()
	flags.BoolVar(&filter.Ended, "all", false, "add the tasks that ended last")
	flags.StringVar(&filter.App, "app", "", "only this app's")
	flags.StringVar(&filter.Site, "site", "", "only this site's")
	flags.StringVar(&filter.Node, "node", "", "only this node's: HOST or SITE/HOST")
	return command
}

// splitNode takes the site from a node that is written SITE/HOST.
func splitNode(site, node string) (string, string) {
	if own, host, qualified := strings.Cut(node, "/"); qualified {
		return own, host
	}
	return site, node
}

var taskHeader = []string{"TASK", "REV", "NODE", "STATE", "RESTARTS", "AGE", "ADDRESS", "ENDPOINTS"}

func taskCells(t schemas.Task) []string {
	state := string(t.State)
	switch running := t.State == schemas.TaskRunning; {
	case !running && t.Reason != "":
		state += " (" + t.Reason + ")"
	case !running || t.Ready:
	case t.Reason == schemas.ReasonUnready || t.Reason == schemas.ReasonUnhealthy:
		state += " (not ready: " + t.Message + ")"
	default: // any other reason is that of its last exit
		state += " (not ready)"
	}
	return []string{t.ID, strconv.Itoa(t.Revision), t.Site + "/" + t.Node, state, strconv.Itoa(t.Restarts), age(t.Created), orDash(t.Address), orDash(pairs(t.Endpoints))}
}

func (c *cli) getNodes() *cobra.Command {
	var site string
	command := c.listing(c.brief(&cobra.Command{
		Use: "nodes [NODE]", Aliases: []string{"node"}, Short: "List nodes", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		var nodes []schemas.Node
		var err error
		if len(args) > 0 {
			nodes, err = onlyNode(ctx, centre, site, args[0])
		} else {
			nodes, err = centre.Nodes(ctx, site)
		}
		if err != nil {
			return err
		}
		header := []string{"SITE", "NODE", "STATE", "SINCE", "TASKS", "CPU", "MEMORY", "LOAD", "RUNTIME"}
		return showTable(c, nodes, "No nodes. To add one, give skerry-agent --join a token from: skerry token create --role node --site SITE", header, nodeCells)
	}))
	command.Flags().StringVar(&site, "site", "", "only this site's")
	return command
}

// onlyNode lists the one node that HOST or SITE/HOST names, within a site or, if that is empty, the fleet.
func onlyNode(ctx context.Context, centre *client.Client, within, name string) ([]schemas.Node, error) {
	nodes, err := centre.Nodes(ctx, within)
	if err != nil {
		return nil, err
	}
	site, host := splitNode("", name)
	nodes = slices.DeleteFunc(nodes, func(n schemas.Node) bool { return n.Name != host || site != "" && n.Site != site })
	switch len(nodes) {
	case 0:
		return nil, fmt.Errorf("node %q not found; see skerry get nodes", name)
	case 1:
		return nodes, nil
	}
	return nil, fmt.Errorf("%d sites have a node %s; name one, such as %s/%[2]s", len(nodes), host, nodes[0].Site)
}

func nodeCells(n schemas.Node) []string {
	cpu, memory, load, runtime := "-", "-", "-", "-"
	if r := n.Resource; r != nil {
		cpu = units.CPU(n.Reserved.CPUMillis) + "/" + units.CPU(r.Capacity.CPUMillis)
		memory = units.Bytes(n.Reserved.MemoryBytes) + "/" + units.Bytes(r.Capacity.MemoryBytes)
		if runtime = r.Runtime; r.Trouble != "" {
			runtime += " (in trouble; see describe node)"
		}
	}
	if n.Load != nil {
		load = fmt.Sprintf("%d%% cpu, %d%% mem", n.Load.CPUPercent, n.Load.MemoryPercent)
	}
	state := string(n.State)
	if n.Expired {
		state += " (expired)"
	} else if n.Flapping {
		state += " (flapping)"
	}
	if n.Availability != "" {
		state += ", " + string(n.Availability)
	}
	return []string{n.Site, n.Name, state, age(n.Since), strconv.Itoa(n.Tasks), cpu, memory, load, runtime}
}

func (c *cli) getMetricLabels() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "metriclabels", Aliases: []string{"metriclabel"}, Short: "List MetricLabels, and how their queries are doing", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		metrics, err := centre.MetricLabels(ctx)
		if err != nil {
			return err
		}
		return showTable(c, metrics, "No MetricLabels.", []string{"NAME", "LABEL", "STATE", "SINCE", "NODES", "MESSAGE"}, func(m schemas.MetricLabel) []string {
			if m.State == schemas.MetricWaiting {
				m.Message = "if this lasts, check that the labeller service runs"
			}
			return []string{m.Name, m.Label, string(m.State), age(m.Since), strconv.Itoa(m.Nodes), m.Message}
		})
	}))
}
