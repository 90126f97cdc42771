package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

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
	if policy := e.Division.Policy; policy != "" {
		p.heading("Its shares (policy " + policy + ")")
	} else {
		p.heading("Its shares")
	}
	if writeShares(p, e.Division); pending == 0 && len(e.Division.Refusals) > 0 {
		p.heading("When it was last divided")
	}
	writeClusterRefusals(p, e.Division)
}

// podsMoved counts the replicas that a plan takes from clusters.
func podsMoved(app schemas.PlannedApp) (moved int) {
	after := map[string]int{}
	if app.Division != nil {
		for _, s := range app.Division.Shares {
			after[s.Cluster] = s.Replicas
		}
	}
	for _, s := range app.SharesBefore {
		if s.Cluster != "" {
			moved += max(s.Replicas-after[s.Cluster], 0)
		}
	}
	return moved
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
