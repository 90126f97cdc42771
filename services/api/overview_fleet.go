package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// marksPerSite and shownTroubled bound what the overview says of single nodes.
	marksPerSite  = 48
	shownTroubled = 4
)

// census is every node and site, in order.
type census struct {
	nodes, troubled []schemas.Node
	sites           []schemas.SiteOverview
	tally           schemas.Tally
}

func (o *overview) takeCensus(ctx context.Context) (c census, err error) {
	if c.nodes, err = o.listNodes(ctx, &siteInput{}); err != nil {
		return c, err
	}
	sites, err := o.listSites(ctx, nil)
	if err != nil {
		return c, err
	}
	bySite := map[string][]*schemas.Node{}
	for i := range c.nodes {
		node := &c.nodes[i]
		bySite[node.Site] = append(bySite[node.Site], node)
		if addNode(&c.tally, node); node.State != schemas.NodeReady || node.Resource != nil && node.Resource.Trouble != "" {
			c.troubled = append(c.troubled, *node)
		}
	}
	for _, site := range sites {
		summed := schemas.SiteOverview{Site: site, Marks: marksOf(bySite[site.Name])}
		for _, node := range bySite[site.Name] {
			addNode(&summed.Tally, node)
		}
		c.sites = append(c.sites, summed)
	}
	return c, nil
}

func addNode(t *schemas.Tally, node *schemas.Node) {
	t.Tasks += node.Tasks
	switch node.State {
	case schemas.NodeReady:
		t.Ready++
	case schemas.NodeSilent:
		t.Silent++
	case schemas.NodeLost:
		t.Lost++
	}
	if node.State != schemas.NodeReady || node.Resource == nil {
		return
	}
	capacity := node.Resource.Capacity
	if t.Capacity, t.Reserved = t.Capacity.Plus(capacity), t.Reserved.Plus(node.Reserved); node.Load == nil {
		return
	}
	t.Used = new(cmp.Or(t.Used, &schemas.Resources{}).Plus(schemas.Resources{
		CPUMillis:   capacity.CPUMillis * int64(node.Load.CPUPercent) / 100,
		MemoryBytes: capacity.MemoryBytes / 100 * int64(node.Load.MemoryPercent),
		DiskBytes:   capacity.DiskBytes / 100 * int64(node.Load.DiskPercent),
	}))
	for _, line := range node.Load.Traffic {
		t.InBits, t.OutBits = t.InBits+line.InBits, t.OutBits+line.OutBits
	}
}

func marksOf(nodes []*schemas.Node) []schemas.NodeMark {
	marks := make([]schemas.NodeMark, len(nodes))
	for i, node := range nodes {
		marks[i] = schemas.NodeMark{Name: node.Name, State: node.State, Availability: node.Availability}
		if node.Load != nil {
			marks[i].CPUPercent = node.Load.CPUPercent
		} else if node.Resource != nil {
			marks[i].CPUPercent = int(100 * node.Reserved.CPUMillis / max(node.Resource.Capacity.CPUMillis, 1))
		}
	}
	if len(marks) <= marksPerSite {
		return marks
	}
	slices.SortStableFunc(marks, func(a, b schemas.NodeMark) int {
		return cmp.Or(firstIf(a.State != schemas.NodeReady, b.State != schemas.NodeReady), firstIf(a.Availability != "", b.Availability != ""))
	})
	return marks[:marksPerSite]
}

type sitePageInput struct {
	PageInput
	Site string `query:"site" doc:"Only this one"`
}

func (o *overview) fleet(ctx context.Context, in *sitePageInput) (schemas.FleetOverview, error) {
	c, err := o.census.get(ctx, o.takeCensus)
	return schemas.FleetOverview{
		Tally: c.tally, AllSites: len(c.sites), Troubled: pageOf(PageInput{Limit: shownTroubled}, c.troubled, nil),
		Sites: pageOf(in.PageInput, those(c.sites, func(site *schemas.SiteOverview) bool { return matches(in.Site, site.Name) }),
			func(site *schemas.SiteOverview) string { return site.Name }),
	}, err
}

type nodePageInput struct {
	PageInput
	Site string `query:"site"`
	Node string `query:"node" doc:"A host name"`
}

func (o *overview) nodes(ctx context.Context, in *nodePageInput) (schemas.Slice[schemas.Node], error) {
	c, err := o.census.get(ctx, o.takeCensus)
	nodes := those(c.nodes, func(node *schemas.Node) bool { return matches(in.Site, node.Site) && matches(in.Node, node.Name) })
	return pageOf(in.PageInput, nodes, func(node *schemas.Node) string {
		return node.Site + "/" + node.Name + " " + string(node.State) + " " + string(node.Availability)
	}), err
}

// those copies the wanted ones of a list that is shared.
func those[T any](all []T, wanted func(*T) bool) (kept []T) {
	for i := range all {
		if wanted(&all[i]) {
			kept = append(kept, all[i])
		}
	}
	return kept
}
