package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	protocol = 93
	// fallback is added to an owner's metric for its unreachable routes, which so lose to any owner's real ones.
	fallback = 1 << 30
)

// kernel is one owner's routes, which it knows by their protocol and metric.
type kernel struct {
	metric int
	// relayed is set if the site has routers that know its blocks.
	relayed bool
	found   map[netip.Prefix]bool
	// installed is nil when the kernel may differ from it.
	installed map[netip.Prefix]netip.Addr
	troubles  map[netip.Addr]string
}

// route is unreachable if it has no gateway.
type route struct {
	block   netip.Prefix
	gateway netip.Addr
	link    int
}

func newKernel(owner string) (*kernel, error) {
	n, err := strconv.ParseUint(owner, 16, 32)
	if err != nil || len(owner) != 8 {
		return nil, fmt.Errorf("the owner %q is not eight hexadecimal digits", owner)
	}
	return &kernel{metric: 1 + int(n%(fallback-1)), found: map[netip.Prefix]bool{}}, nil
}

func openKernel(owner string, relayed bool) (*kernel, error) {
	k, err := newKernel(owner)
	if err != nil {
		return nil, err
	}
	if err := checkSigning(); err != nil {
		return nil, fmt.Errorf("BGP sessions need a kernel with CONFIG_TCP_MD5SIG: %w", err)
	}
	routes, err := k.list()
	for r := range routes {
		k.found[r.block] = k.found[r.block] || r.gateway.IsValid()
	}
	k.relayed = relayed
	return k, err
}

// adopt reports, once, whether an earlier process left a route to a block.
func (k *kernel) adopt(block netip.Prefix) bool {
	defer delete(k.found, block)
	return k.found[block]
}

func (k *kernel) doubt() { k.installed = nil }

func (k *kernel) list() (routes map[route]netlink.Route, err error) {
	for range 5 {
		routes = map[route]netlink.Route{}
		err = netlink.RouteListFilteredIter(netlink.FAMILY_V4, &netlink.Route{Protocol: protocol}, netlink.RT_FILTER_PROTOCOL, func(r netlink.Route) bool {
			if r.Priority == k.metric || r.Priority == k.metric+fallback {
				bits, _ := r.Dst.Mask.Size()
				own := route{block: netip.PrefixFrom(addressOf(r.Dst.IP), bits), gateway: addressOf(r.Gw)}
				if own.gateway.IsValid() {
					own.link = r.LinkIndex
				}
				r.Flags = 0 // the kernel refuses to be told its own, such as that the link is down
				routes[own] = r
			}
			return true
		})
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	return routes, nil
}

// install gives each block an unreachable route and, if it has a peer's address, a better one that leads there.
// It returns what is wrong with the way to each address.
func (k *kernel) install(wanted map[netip.Prefix]netip.Addr) (map[netip.Addr]string, error) {
	if k.installed != nil && maps.Equal(wanted, k.installed) {
		return k.troubles, nil
	}
	k.doubt()
	surplus, err := k.list()
	if err != nil {
		return k.troubles, err
	}
	k.troubles = map[netip.Addr]string{}
	put := func(r route) error {
		if _, there := surplus[r]; there {
			delete(surplus, r)
			return nil
		}
		add := &netlink.Route{Dst: &net.IPNet{IP: r.block.Addr().AsSlice(), Mask: net.CIDRMask(r.block.Bits(), 32)}, Protocol: protocol}
		if add.Gw, add.LinkIndex, add.Priority = r.gateway.AsSlice(), r.link, k.metric; !r.gateway.IsValid() {
			add.Type, add.Priority = unix.RTN_UNREACHABLE, k.metric+fallback
		}
		if err := netlink.RouteReplace(add); err != nil {
			return fmt.Errorf("add the route to %s: %w", r.block, err)
		}
		return nil
	}
	for block, address := range wanted {
		if failure := put(route{block: block}); failure != nil {
			err = failure
		}
		if !address.IsValid() {
			continue
		}
		r, trouble := k.wayTo(address)
		if r.block = block; r.gateway.IsValid() {
			if failure := put(r); failure != nil {
				trouble = failure.Error()
			}
		}
		k.troubles[address] = trouble
	}
	if err = errors.Join(err, remove(surplus)); err == nil {
		k.installed = wanted
	}
	return k.troubles, err
}

// wayTo has no gateway if a peer's blocks are not to be routed.
func (k *kernel) wayTo(address netip.Addr) (way route, trouble string) {
	ways, err := netlink.RouteGet(address.AsSlice())
	switch {
	case err != nil || len(ways) == 0:
		return route{}, "this machine has no route to it"
	case ways[0].Type == unix.RTN_LOCAL:
		return route{}, ""
	case ways[0].Gw == nil:
		return route{gateway: address, link: ways[0].LinkIndex}, ""
	case k.relayed:
		return route{gateway: addressOf(ways[0].Gw), link: ways[0].LinkIndex}, fmt.Sprintf("it is not on this node's LAN, so its blocks go to %s, which must know them", ways[0].Gw)
	}
	return route{}, "it is not on this node's LAN, so its tasks are out of reach; put both on one LAN, or give both --router"
}

func remove(routes map[route]netlink.Route) (err error) {
	for own, r := range routes {
		if failure := netlink.RouteDel(&r); failure != nil && !errors.Is(failure, unix.ESRCH) {
			err = fmt.Errorf("remove the route to %s: %w", own.block, failure)
		}
	}
	return err
}

func removeRoutes(owner string) error {
	k, err := newKernel(owner)
	if err != nil {
		return err
	}
	routes, err := k.list()
	return errors.Join(err, remove(routes))
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// watchRoutes calls disturbed when a route of the mesh may be missing, until ctx ends. The kernel drops the
// routes of a link that goes down without a word, but it tells of its own when the link comes back.
func watchRoutes(ctx context.Context, disturbed func(), log *slog.Logger) {
	for ; ctx.Err() == nil; wake.Sleep(ctx, time.Second) {
		updates := make(chan netlink.RouteUpdate, 64)
		watching, cancel := context.WithCancel(ctx)
		if err := netlink.RouteSubscribe(updates, watching.Done()); err != nil {
			log.Debug("cannot watch the routes", "error", err)
			close(updates)
		}
		disturbed()
		for u := range updates {
			if u.Family == netlink.FAMILY_V4 && (u.Protocol == unix.RTPROT_KERNEL || u.Protocol == protocol && u.Type == unix.RTM_DELROUTE) {
				disturbed()
			}
		}
		cancel()
	}
}
