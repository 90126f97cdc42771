package place

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// supply is where the nodes of one site get further blocks, or those of all the sites that do not differ in that.
type supply struct {
	pools []netip.Prefix
	// avoid has what the nodes themselves use of the pools.
	avoid []netip.Prefix
	nodes []*node
	// All blocks before settled are taken in the state, and all before next in this pass.
	settled, next cursor
	// dry is set if it had no block left when its nodes were last judged.
	dry bool
}

// cursor counts pools, and then blocks in one.
type cursor struct{ pool, block int }

// findSupplies follows a change of the pools, of the nodes or of their own addresses.
func (p *Placer) findSupplies(s *state.State) {
	common := &supply{dry: true}
	p.supplies, p.readdressed = []*supply{common}, s.Readdressed
	for site, nodes := range p.bySite {
		pools, own := s.PoolsOf(site)
		from := common
		if avoid := inUse(nodes, pools); own || len(avoid) > 0 {
			from = &supply{avoid: avoid, dry: true}
			p.supplies = append(p.supplies, from)
		}
		from.pools, from.nodes = pools, append(from.nodes, nodes...)
		for _, n := range nodes {
			n.supply = from
		}
	}
}

func inUse(nodes []*node, pools []netip.Prefix) (used []netip.Prefix) {
	note := func(prefix netip.Prefix) {
		if slices.ContainsFunc(pools, prefix.Overlaps) && !slices.Contains(used, prefix) {
			used = append(used, prefix)
		}
	}
	for _, n := range nodes {
		if n.NetworkMode() == schemas.NetworkRouted {
			note(n.LAN().Masked())
			for _, address := range n.Addresses() {
				note(netip.PrefixFrom(address, address.BitLen()))
			}
		}
	}
	return used
}

// readSupplies forgets the blocks that earlier passes took.
func (p *pass) readSupplies() {
	for _, from := range p.supplies {
		from.next = from.settled
		p.ration(from)
		from.settled = from.next
	}
}

// ration judges the nodes of a supply that is dry, or has just ceased to be.
func (p *pass) ration(from *supply) {
	_, found := p.spare(from)
	if wasDry := from.dry; wasDry || !found {
		from.dry = !found
		for _, n := range from.nodes {
			p.starve(n)
		}
	}
}

// starve notes why a node has no address to give, if so.
func (p *pass) starve(n *node) {
	var why string
	if n.supply.dry && n.GivesAddresses() {
		if _, freed := n.oldestFree(); freed == math.MaxUint64 {
			why = "has no free address, and its pool no free block"
		} else if known, laggard := p.confirmed(n.ID.Site); freed > known {
			why = fmt.Sprintf("its pool has no free block, and its free addresses wait for %s, which may still hold them", laggard)
		}
	}
	if n.starved != why {
		n.starved, p.changed = why, append(p.changed, n)
	}
}

// spare finds the next block that has never been used or, failing that, one that its last site has let go.
func (p *pass) spare(from *supply) (state.BlockID, bool) {
	for at := &from.next; at.pool < len(from.pools); at.pool, at.block = at.pool+1, 0 {
		pool := from.pools[at.pool]
		base, _ := state.BlockOf(pool.Addr())
		for first, count := p.State.FirstBlock(pool), 1<<(schemas.BlockBits-pool.Bits()); at.block < count; at.block++ {
			id := base + state.BlockID((first+at.block)%count*state.BlockSize)
			if _, retired := p.State.Retired[id]; !retired && !p.State.Owned[id] && !p.claimed[id] && !id.Within(from.avoid) {
				return id, true
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.State.Retired)) {
		if retired := p.State.Retired[id]; !p.claimed[id] && id.Within(from.pools) && !id.Within(from.avoid) {
			if known, _ := p.confirmed(retired.Site); retired.Seq <= known {
				return id, true
			}
		}
	}
	return 0, false
}

// confirmed is the latest record that the firewall of every routed node in a site is known to follow, and the node that is furthest behind.
func (p *pass) confirmed(site string) (uint64, schemas.NodeID) {
	var laggard schemas.NodeID
	known := p.State.Seq
	for _, n := range p.bySite[site] {
		// One that has lost its means may still run tasks under its last rules.
		if mode := n.NetworkMode(); mode != schemas.NetworkRouted && (mode != schemas.NetworkUnable || !slices.ContainsFunc(n.Blocks, state.Block.InUse)) {
			continue
		}
		enforced := p.offers[n.ID].Offer.Network
		if enforced > p.State.Seq || n.Resource.AheadOf != "" {
			enforced = 0 // it may be counting in another log
		}
		if enforced < known {
			known, laggard = enforced, n.ID
		}
	}
	return known, laggard
}

// oldestFree finds the node's address that has been free for longest, and since which record. With none, that is the largest number.
func (n *node) oldestFree() (address netip.Addr, freed uint64) {
	freed = math.MaxUint64
	for i := range n.blocks {
		block := &n.blocks[i]
		if !block.ID.Within(n.supply.pools) {
			continue
		}
		for place := 1; place < state.BlockSize-1 && freed > 0; place++ {
			if at := block.FreedAt(place); block.Held&(1<<place) == 0 && at < freed {
				address, freed = block.ID.Address(place), at
			}
		}
	}
	return address, freed
}

// giveAddress takes one for a task on a node that is not starved, if it is to have one.
func (j *job) giveAddress(n *node) string {
	if !n.GivesAddresses() || j.template.HostNetwork {
		return ""
	}
	address, freed := n.oldestFree()
	usable := freed == 0
	if !usable && address.IsValid() {
		known, _ := j.confirmed(n.ID.Site)
		usable = freed <= known
	}
	if usable {
		n.blocks = state.Hold(n.blocks, address)
		j.starve(n)
		return address.String()
	}
	id, _ := j.spare(n.supply)
	if j.claimed == nil {
		j.claimed = map[state.BlockID]bool{}
	}
	n.blocks, j.claimed[id] = state.Hold(n.blocks, id.Address(1)), true
	for _, from := range j.supplies {
		if !from.dry && id.Within(from.pools) {
			j.ration(from)
		}
	}
	return id.Address(1).String()
}

func (j *job) addresses(n *node) refusal {
	if n.starved == "" || j.template.HostNetwork {
		return refusal{}
	}
	return refusal{noAddress, n.starved}
}

// isolation refuses a node that would not keep the task apart as it should be.
func (j *job) isolation(n *node) refusal {
	switch mode := n.NetworkMode(); {
	case j.template.HostNetwork:
	case mode == schemas.NetworkUnable:
		return refusal{unisolated, "cannot isolate tasks: " + n.Resource.Network.Reason}
	case mode == schemas.NetworkShared && j.guarded:
		return refusal{unisolated, "does not isolate tasks, and a NetworkPolicy selects this app"}
	}
	return refusal{}
}

// guarded reports whether any NetworkPolicy selects a template's tasks.
func guarded(s *state.State, t *schemas.Template) bool {
	return slices.ContainsFunc(s.Rules[t.Tenant].Policies, func(p schemas.NamedPolicy) bool { return match.Of(&p.PodSelector).Unmet(t.Labels) == nil })
}
