package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func placeOf(share schemas.Share) string {
	if share.Cluster == "" {
		return "sites"
	}
	return "cluster/" + share.Cluster
}

// writeShares has a row for each, with its trouble or else why it is as large as it is.
func writeShares(p *page, d *schemas.Division) {
	if len(d.Shares) > 0 {
		p.row("", "PLACE", "SHARE", "READY", "PENDING", "LEAVING", "WHY")
	}
	for _, s := range d.Shares {
		p.row("", placeOf(s.Share), strconv.Itoa(s.Replicas), strconv.Itoa(s.Ready), strconv.Itoa(s.Pending), strconv.Itoa(s.Leaving), cmp.Or(s.Trouble, s.Reason))
	}
	if d.Unplaced > 0 {
		p.linef("  %s pending, as the app keeps off the sites and no cluster takes more", units.Count(d.Unplaced, "replica"))
	}
}

func writeClusterRefusals(p *page, d *schemas.Division) {
	for _, refusal := range d.Refusals {
		if p.linef("  %s", refusal); refusal.Remedy != "" {
			p.linef("    to fit: %s", refusal.Remedy)
		}
	}
}

// explainDivision is the first part of the explanation of an app on clusters.
func explainDivision(p *page, e schemas.Explanation) {
	placed, pending := len(e.Placed), e.Pending.Count+e.Division.Unplaced
	for _, s := range e.Division.Shares {
		if s.Cluster != "" {
			placed, pending = placed+max(s.Runs()-s.Pending, 0), pending+s.Pending
		}
	}
	p.linef("%s/%s: %d placed, %d pending", e.Tenant, e.App, placed, pending)
	p.heading(fmt.Sprintf("Its replicas are divided (policy %s)", e.Division.Policy))
	writeShares(p, e.Division)
	writeClusterRefusals(p, e.Division)
}

// changedShares says of each place that a plan changes what it would come to.
func changedShares(app schemas.PlannedApp) (lines []string) {
	before, after := map[string]int{}, map[string]int{}
	var places []string
	for _, s := range app.SharesBefore {
		before[placeOf(s)], places = s.Replicas, append(places, placeOf(s))
	}
	if app.Division != nil {
		for _, s := range app.Division.Shares {
			after[placeOf(s.Share)], places = s.Replicas, append(places, placeOf(s.Share))
		}
	} else if len(places) > 0 {
		after["sites"], places = app.Desired, append(places, "sites")
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		if before[place] != after[place] {
			lines = append(lines, fmt.Sprintf("the share of %s goes from %d to %d", place, before[place], after[place]))
		}
	}
	return lines
}

// elsewhere tells where those of an app's replicas run that are not tasks, or is "".
func elsewhere(app *schemas.App) string {
	if app == nil || app.Division == nil {
		return ""
	}
	var parts []string
	first := ""
	for _, s := range app.Division.Shares {
		if s.Cluster != "" {
			parts, first = append(parts, fmt.Sprintf("%d on %s", s.Runs(), s.Cluster)), cmp.Or(first, s.Cluster)
		}
	}
	if first == "" {
		return ""
	}
	return fmt.Sprintf("%s/%s has Pods in clusters (%s); with skerry kubeconfig %s, see them by kubectl -n %s get pods -l %s=%[2]s, or logs",
		app.Tenant, app.Name, listSome(parts), first, bundle.Namespace(app.Tenant), bundle.LabelApp)
}

// sayElsewhere follows a list of tasks, of one app or of a tenant's, with the Pods that it lacks, if it can find them.
func (c *cli) sayElsewhere(ctx context.Context, centre *client.Client, filter client.TaskFilter) {
	if filter.Site != "" || filter.Node != "" {
		return
	}
	apps, _ := centre.Apps(ctx, filter.Tenant)
	apps = slices.DeleteFunc(apps, func(app schemas.App) bool { return filter.App != "" && app.Name != filter.App || elsewhere(&app) == "" })
	for _, app := range apps[:min(len(apps), maxDetails)] {
		c.sayf("%s", elsewhere(&app))
	}
	if more := len(apps) - maxDetails; more > 0 {
		c.sayf("So it is with %s.", units.Count(more, "more app"))
	}
}
