package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
)

// tally lists the counts that are not zero, the largest first.
func tally[K ~string](counts map[K]int) string {
	var parts []string
	for _, name := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(counts))), func(a, b K) int { return counts[b] - counts[a] }) {
		if counts[name] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
		}
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func (c *cli) status() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "status", Short: "Show how the fleet and its centre are doing, and what needs you", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		status, err := centre.Status(ctx)
		if err != nil {
			return err
		}
		return show(c, status, func(p *page) {
			p.field("Fleet", status.Fleet)
			p.field("Nodes", tally(status.Nodes))
			p.field("Tasks", fmt.Sprintf("%s, of %s; %d pending", tally(status.Tasks), units.Count(status.Apps, "app"), status.Pending))
			if len(status.Gateways) > 0 {
				p.field("Gateways", tally(status.Gateways))
			}
			if !status.HeldSince.IsZero() {
				p.field("Migration", "held for "+age(status.HeldSince))
			}
			for _, server := range status.Servers {
				p.field("Server", server.URL+map[bool]string{true: ", up", false: ", down"}[server.Up])
			}
			log := status.Log
			text := fmt.Sprintf("records %d to %d, %sB, %s", log.First, log.Last, units.Bytes(int64(log.Bytes)), units.Count(log.Replicas, "replica"))
			if n := len(log.Snapshots); n > 0 {
				text += fmt.Sprintf(", last snapshot at %d", log.Snapshots[n-1])
			}
			p.field("Log", text)
			for _, warning := range status.Warnings {
				p.field("Warning", warning)
			}
		})
	})
}
