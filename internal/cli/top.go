package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) top() *cobra.Command {
	var site string
	command := c.listing(c.brief(&cobra.Command{
		Use: "top [nodes|tasks|APP|TASK]", Short: "Show the CPU, memory and traffic in use, busiest first", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		what := "tasks"
		if len(args) > 0 {
			what = args[0]
		}
		var rows []schemas.Measured
		var err error
		switch what {
		case "nodes", "node":
			if rows, err = centre.MeasureNodes(ctx, site); err != nil {
				return err
			}
			return showMeasured(c, rows, "There are no nodes.", []string{"SITE", "NODE"}, func(m schemas.Measured) []string { return []string{m.Site, m.Node} })
		case "tasks", "task":
			rows, err = centre.MeasureTasks(ctx, c.tenant(), "", site)
		default:
			rows, err = c.measureNamed(ctx, centre, what, site)
		}
		if err != nil {
			return err
		}
		return showMeasured(c, rows, "There are no tasks.", []string{"TASK", "APP", "NODE"}, func(m schemas.Measured) []string {
			if c.allTenants {
				m.App = m.Tenant + "/" + m.App
			}
			return []string{m.Task, m.App, m.Site + "/" + m.Node}
		})
	}))
	command.Flags().StringVar(&site, "site", "", "ask only the nodes of this site")
	return command
}

func (c *cli) measureNamed(ctx context.Context, centre *client.Client, name, site string) ([]schemas.Measured, error) {
	target, err := c.targetNamed(ctx, centre, name)
	if err != nil {
		return nil, err
	}
	if target.app != nil {
		return centre.MeasureTasks(ctx, target.app.Tenant, target.app.Name, site)
	}
	task, err := target.pick("")
	if err != nil {
		return nil, err
	}
	rows, err := centre.MeasureTasks(ctx, task.Tenant, task.App, task.Site)
	return slices.DeleteFunc(rows, func(m schemas.Measured) bool { return m.Task != task.ID }), err
}

func showMeasured(c *cli, rows []schemas.Measured, none string, header []string, names func(schemas.Measured) []string) error {
	busy := func(m schemas.Measured) int64 { return cmp.Or(m.Usage, &schemas.Usage{CPUMillis: -1}).CPUMillis }
	slices.SortStableFunc(rows, func(a, b schemas.Measured) int { return cmp.Compare(busy(b), busy(a)) })
	return showTable(c, rows, none, append(header, "CPU", "MEMORY", "IN", "OUT"), func(m schemas.Measured) []string {
		if m.Usage == nil {
			return append(names(m), "-", "-", "-", "-", "unknown: "+m.Unknown)
		}
		return append(names(m),
			units.CPU(m.Usage.CPUMillis)+share(m.Usage.CPUMillis, m.Capacity.CPUMillis),
			units.Bytes(m.Usage.MemoryBytes)+share(m.Usage.MemoryBytes, m.Capacity.MemoryBytes),
			units.Bits(m.Usage.InBits), units.Bits(m.Usage.OutBits))
	})
}

func share(part, whole int64) string {
	if whole <= 0 {
		return ""
	}
	return fmt.Sprintf(" (%.0f%%)", 100*float64(part)/float64(whole))
}
