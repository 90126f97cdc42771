package nodenet

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// rulePriority is that of the first of a line's two routing rules. It is after those of VPNs such as Tailscale.
const rulePriority = 9400

// line is unset if the node has none to the ISP.
func (n *network) line(isp string) Line {
	if i := slices.IndexFunc(n.Lines, func(line Line) bool { return line.ISP == isp }); i >= 0 {
		return n.Lines[i]
	}
	return Line{}
}

// lineOut is the line by which a task's own connections leave, if it has one.
func (n *network) lineOut(task Task) Line {
	if len(task.ISPs) == 0 {
		return Line{}
	}
	return n.line(task.ISPs[0])
}

func slotOf(rule netlink.Rule) int { return int(rule.Mark & markLine >> slotShift) }

// lineRules lists the routing rules of all the machine's nodes, and which owner's table each slot leads to.
func lineRules() (rules []netlink.Rule, tables map[int]int, err error) {
	all, err := netlink.RuleList(netlink.FAMILY_V4)
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, nil, fmt.Errorf("list routing rules: %w", err)
	}
	tables = map[int]int{}
	for _, rule := range all {
		if rule.Protocol == routeProtocol {
			if rules = append(rules, rule); rule.Table != unix.RT_TABLE_MAIN {
				tables[slotOf(rule)] = rule.Table
			}
		}
	}
	return rules, tables, nil
}

// rulesFor sends answers by their line whatever else the machine knows. A task's own connections
// go by it in place of the default route, so that they still reach the LAN.
func (o owner) rulesFor(slot int) []*netlink.Rule {
	rule := func(priority, table int, mask uint32) *netlink.Rule {
		r := netlink.NewRule()
		r.Family, r.Protocol, r.Priority, r.Table, r.Mark, r.Mask = netlink.FAMILY_V4, routeProtocol, priority, table, uint32(slot)<<slotShift, &mask
		return r
	}
	specific := rule(rulePriority, unix.RT_TABLE_MAIN, markLine|markPublished)
	specific.SuppressPrefixlen = 0
	return []*netlink.Rule{specific, rule(rulePriority+1, o.routingTable(slot), markLine)}
}

// claimSlots gives each line a slot that no other node's has, and its routing rules. A line
// keeps its slot, which its connections are marked with. The machine must be locked.
func (n *network) claimSlots() error {
	rules, tables, err := lineRules()
	if err != nil {
		return err
	}
	slots := map[string]int{}
	free := func(slot int) bool {
		table, used := tables[slot]
		return (!used || n.owner.routesBy(table)) && !slices.Contains(slices.Collect(maps.Values(slots)), slot)
	}
	for _, line := range n.Lines {
		if slot := n.machineState.Slots[line.ISP]; line.Device != "" && slot != 0 && free(slot) {
			slots[line.ISP] = slot
		}
	}
	for _, line := range n.Lines {
		for slot := 1; line.Device != "" && slots[line.ISP] == 0; slot++ {
			if slot > maxSlot {
				return fmt.Errorf("the agents of one machine can have %d ISP lines in all", maxSlot)
			} else if free(slot) {
				slots[line.ISP] = slot
			}
		}
	}
	for slot, table := range tables {
		if n.owner.routesBy(table) && free(slot) {
			if err := n.owner.dropSlot(slot); err != nil {
				return err
			}
		}
	}
	for _, slot := range slots {
		for _, rule := range n.owner.rulesFor(slot) {
			if !slices.ContainsFunc(rules, func(r netlink.Rule) bool { return r.Priority == rule.Priority && r.Mark == rule.Mark }) {
				if err := netlink.RuleAdd(rule); err != nil {
					return fmt.Errorf("add a routing rule for an ISP line: %w", err)
				}
			}
		}
	}
	n.machineState.Slots = slots
	return nil
}

func (o owner) dropSlot(slot int) error {
	routes, err := routesWhere(func(r netlink.Route) bool { return r.Table == o.routingTable(slot) })
	for _, route := range routes {
		err = errors.Join(err, removeRoute(route))
	}
	for _, rule := range o.rulesFor(slot) {
		if failed := netlink.RuleDel(rule); !errors.Is(failed, unix.ENOENT) {
			err = errors.Join(err, failed)
		}
	}
	if err != nil {
		return fmt.Errorf("remove the routes of an ISP line: %w", err)
	}
	return nil
}

func removeRoute(route netlink.Route) error {
	route.Flags = 0
	if err := netlink.RouteDel(&route); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// routesWhere looks through all tables.
func routesWhere(keep func(netlink.Route) bool) (routes []netlink.Route, err error) {
	err = netlink.RouteListFilteredIter(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
		if keep(r) {
			routes = append(routes, r)
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	return routes, nil
}

func prefixBits(route netlink.Route) int {
	if route.Dst == nil {
		return 0
	}
	bits, _ := route.Dst.Mask.Size()
	return bits
}

// keepLine fills a line's table with its own networks and a default route. A line that is down has none.
func (n *network) keepLine(line Line) error {
	device, err := netlink.LinkByName(line.Device)
	if err != nil || device.Attrs().Flags&net.FlagUp == 0 {
		return nil
	}
	index, table := device.Attrs().Index, n.owner.routingTable(n.machineState.Slots[line.ISP])
	var has, wanted []netlink.Route
	var gateway net.IP
	var networks []*net.IPNet
	var ways []netlink.Route
	_, err = routesWhere(func(r netlink.Route) bool {
		switch {
		case r.Table == table:
			has = append(has, r)
		case r.Protocol == routeProtocol || r.Type != unix.RTN_UNICAST:
		case r.LinkIndex == index && r.Gw == nil && r.Table == unix.RT_TABLE_MAIN && prefixBits(r) > 0:
			wanted = append(wanted, netlink.Route{Dst: r.Dst, Scope: netlink.SCOPE_LINK})
			if r.Dst.Contains(line.Local.AsSlice()) {
				networks = append(networks, r.Dst)
			}
		case prefixBits(r) <= widestBlockBits:
			for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: r.LinkIndex, Gw: r.Gw}) {
				if hop.LinkIndex == index && hop.Gw != nil && len(ways) < maxWays {
					ways = append(ways, netlink.Route{Dst: r.Dst, Gw: hop.Gw})
				}
			}
		}
		return false
	})
	if err != nil {
		return err
	}
	if gateway = line.Gateway.AsSlice(); gateway == nil {
		gateway = likelyGateway(line, ways, networks)
	}
	switch {
	case gateway != nil:
		wanted = append(wanted, netlink.Route{Gw: gateway, Flags: int(netlink.FLAG_ONLINK)})
	case device.Attrs().Flags&net.FlagPointToPoint != 0:
		wanted = append(wanted, netlink.Route{Scope: netlink.SCOPE_LINK})
	case !slices.ContainsFunc(has, func(r netlink.Route) bool { return prefixBits(r) == 0 }) && !n.warned[line.ISP]:
		n.warned[line.ISP] = true
		n.Log.Warn("no gateway is known for this ISP line, so answers may leave by another; name it in --isp", "isp", line.ISP, "interface", line.Device)
	}
	same := func(a, b netlink.Route) bool {
		return prefixBits(a) == prefixBits(b) && (prefixBits(a) == 0 || a.Dst.IP.Equal(b.Dst.IP)) && a.Gw.Equal(b.Gw)
	}
	for _, route := range wanted {
		route.Table, route.LinkIndex, route.Protocol = table, index, routeProtocol
		if route.Dst == nil {
			route.Dst = &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}
		}
		if !slices.ContainsFunc(has, func(r netlink.Route) bool { return same(r, route) && r.LinkIndex == index }) {
			if err := netlink.RouteReplace(&route); err != nil {
				return fmt.Errorf("add a route for the line to %s: %w", line.ISP, err)
			}
		}
	}
	// A default route stays until a better is known, since the machine's own may have moved to another line.
	for _, route := range has {
		if prefixBits(route) > 0 && !slices.ContainsFunc(wanted, func(r netlink.Route) bool { return same(r, route) }) {
			err = errors.Join(err, removeRoute(route))
		}
	}
	return err
}

const (
	// A narrower route than this may be to a node's block, whose next hop is no gateway.
	widestBlockBits = 24
	maxWays         = 1000
)

// likelyGateway is the next hop of the widest route through a line, with those in its own networks first.
// Failing that, it is the other end of a network of two.
func likelyGateway(line Line, ways []netlink.Route, networks []*net.IPNet) net.IP {
	rank := func(r netlink.Route) int {
		if slices.ContainsFunc(networks, func(network *net.IPNet) bool { return network.Contains(r.Gw) }) {
			return prefixBits(r)
		}
		return prefixBits(r) + 32
	}
	if len(ways) > 0 {
		return slices.MinFunc(ways, func(a, b netlink.Route) int { return rank(a) - rank(b) }).Gw
	}
	for _, network := range networks {
		if bits, _ := network.Mask.Size(); bits == 30 || bits == 31 {
			other := line.Local.AsSlice()
			other[3] ^= ^network.Mask[len(network.Mask)-1]
			return other
		}
	}
	return nil
}
