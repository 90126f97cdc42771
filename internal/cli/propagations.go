package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) getPropagations() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "propagations [NAME]", Aliases: []string{"propagation"}, Short: "List Propagations, or how one stands in each cluster", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) (err error) {
		all := make([]schemas.Propagation, 1)
		if len(args) == 0 {
			all, err = centre.Propagations(ctx)
		} else {
			all[0], err = centre.Propagation(ctx, args[0])
		}
		if err != nil {
			return err
		}
		var manifests []schemas.Manifest
		for _, p := range all {
			if p.Manifest != nil {
				manifests = append(manifests, *p.Manifest)
			}
		}
		switch {
		case c.format == formatYAML && len(manifests) > 0:
			return writeManifests(c.out, manifests...)
		case len(args) == 0 || c.format == formatJSON || c.format == formatYAML:
			return showTable(c, all, "No Propagations.", []string{"PROPAGATION", "OBJECTS", "APPLIED", "STATUS"}, propagationCells)
		}
		return showTable(c, all[0].Clusters, "In no cluster: "+all[0].Message+".", []string{"CLUSTER", "STATE", "SINCE", "MESSAGE"}, deliveryCells)
	}))
}

func propagationCells(p schemas.Propagation) []string {
	counts, status := map[schemas.DeliveryState]int{}, []string{p.Message}
	for _, d := range p.Clusters {
		counts[d.State]++
	}
	if p.Deleted {
		status[0] = "deleted"
	}
	for _, state := range []schemas.DeliveryState{schemas.DeliveryFailed, schemas.DeliveryPending, schemas.DeliveryAway, schemas.DeliveryRemoving} {
		var clusters []string
		for _, d := range p.Clusters {
			if d.State == state {
				clusters = append(clusters, d.Cluster)
			}
		}
		if len(clusters) > 0 {
			status = append(status, string(state)+": "+firstFew(clusters))
		}
	}
	applied := fmt.Sprintf("%d/%d", counts[schemas.DeliveryApplied], len(p.Clusters)-counts[schemas.DeliveryRemoving])
	return []string{p.Name, strconv.Itoa(p.Objects), applied, cmp.Or(strings.Join(slices.DeleteFunc(status, func(s string) bool { return s == "" }), "; "), "applied")}
}

func deliveryCells(d schemas.Delivery) []string {
	since := "-"
	if !d.Since.IsZero() {
		since = age(d.Since)
	}
	if d.Message == "" && d.Chosen != "" {
		d.Message = "chosen at " + d.Chosen
	}
	return []string{d.Cluster, string(d.State), since, d.Message}
}
