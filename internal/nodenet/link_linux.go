package nodenet

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
)

const (
	insideName = "eth0"
	usualMTU   = 1500
)

// hardwareAddress is that of both ends of a link. Neither then needs ARP, by which a task could fill the machine's table of neighbours.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x53}, address.AsSlice()...)
}

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(32, 32)}
}

// linkOf returns the host's end of the task's link, or nil. A link gets the task's ID as its alias once it is complete.
func (n *network) linkOf(task Task) netlink.Link {
	link, err := netlink.LinkByName(n.owner.link(task.Address))
	if err != nil || link.Attrs().Alias != task.ID {
		return nil
	}
	return link
}

// link joins a namespace to the machine's. fresh says that it did not find that done, even if it then failed.
func (n *network) link(task Task, path string) (fresh bool, err error) {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return false, fmt.Errorf("open the network namespace %s: %w", path, err)
	}
	defer func() { _ = namespace.Close() }()
	home, err := thisNamespace()
	if err != nil {
		return false, fmt.Errorf("open the machine's network namespace: %w", err)
	}
	defer func() { _ = home.Close() }()
	if home.Equal(namespace) {
		return false, fmt.Errorf("%s is the machine's own network namespace", path)
	}
	inside := func(do func() error) error { return within(func() error { return netns.Set(namespace) }, do) }

	if host := n.linkOf(task); host != nil {
		joined := false
		if err := inside(func() error {
			end, err := netlink.LinkByIndex(host.Attrs().ParentIndex)
			joined = err == nil && end.Type() == "veth" && end.Attrs().ParentIndex == host.Attrs().Index
			return nil
		}); err != nil {
			return false, err
		}
		if joined {
			return false, n.recap(task, host, inside)
		}
	}
	if err := n.unlink(task.Address); err != nil {
		return false, err
	}
	if err := n.join(task, namespace, inside); err != nil {
		return true, fmt.Errorf("link %s: %w", task.Address, err)
	}
	return true, nil
}

// recap applies a bandwidth that has changed since the task was attached.
func (n *network) recap(task Task, host netlink.Link, inside func(func() error) error) error {
	n.mu.Lock()
	old, attached := n.tasks[task.ID]
	n.mu.Unlock()
	if attached && old.BandwidthBits == task.BandwidthBits {
		return nil
	}
	if err := n.uncap(task, host, inside); err != nil {
		return err
	}
	return n.limit(task, host, inside)
}

func (n *network) join(task Task, namespace netns.NsHandle, inside func(func() error) error) error {
	name := n.owner.link(task.Address)
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = name, n.mtu(), hardwareAddress(task.Address)
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	host := netlink.NewVeth(attrs)
	host.PeerName, host.PeerNamespace = insideName, netlink.NsFd(namespace)
	host.PeerHardwareAddr = attrs.HardwareAddr
	if err := netlink.LinkAdd(host); errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("its namespace already has an %s", insideName)
	} else if err != nil {
		return fmt.Errorf("make a veth: %w", err)
	}
	settings := "ipv4/conf/" + name + "/"
	err := errors.Join(withoutIPv6(name), setSysctl(settings+"rp_filter", "1"), setSysctl(settings+"forwarding", "1"),
		// This lets a port be published at 127.0.0.1. The firewall drops what a task addresses there.
		setSysctl(settings+"route_localnet", "1"))
	if err != nil {
		return err
	}
	if err := inside(func() error { return furnish(task.Address) }); err != nil {
		return err
	}
	if err := n.limit(task, host, inside); err != nil {
		return err
	}
	if err := raise(host); err != nil {
		return err
	}
	if err := netlink.RouteAdd(routeTo(task, host)); errors.Is(err, unix.EEXIST) {
		return errors.New("the machine already routes that address elsewhere; give each fleet on it an AddressPool of its own")
	} else if err != nil {
		return fmt.Errorf("add its route: %w", err)
	}
	return netlink.LinkSetAlias(host, task.ID)
}

// raise readies the host's end.
func raise(host netlink.Link) error {
	if err := netlink.AddrReplace(host, &netlink.Addr{IPNet: single(netpolicy.Gateway), Scope: unix.RT_SCOPE_LINK}); err != nil {
		return fmt.Errorf("add the gateway's address: %w", err)
	}
	return errors.Join(netlink.LinkSetARPOff(host), netlink.LinkSetUp(host))
}

func routeTo(task Task, host netlink.Link) *netlink.Route {
	return &netlink.Route{LinkIndex: host.Attrs().Index, Dst: single(task.Address), Scope: netlink.SCOPE_LINK, Protocol: routeProtocol}
}

// furnish runs in the task's namespace.
func furnish(address netip.Addr) error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	end, err := netlink.LinkByName(insideName)
	if err != nil {
		return err
	}
	index, gateway := end.Attrs().Index, netpolicy.Gateway.AsSlice()
	return errors.Join(
		withoutIPv6(insideName),
		netlink.LinkSetUp(lo),
		netlink.AddrAdd(end, &netlink.Addr{IPNet: single(address)}),
		netlink.LinkSetARPOff(end),
		netlink.LinkSetUp(end),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: single(netpolicy.Gateway), Scope: netlink.SCOPE_LINK}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway}),
	)
}

func withoutIPv6(device string) error {
	if err := setSysctl("ipv6/conf/"+device+"/disable_ipv6", "1"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (n *network) unlink(address netip.Addr) error {
	return errors.Join(removeLink(n.owner.link(address)), removeLink(n.owner.shaper(address)))
}

func removeLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !gone && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("remove the link %s: %w", name, err)
	}
	return nil
}

// mtu is the least of the machine's ways out. Without a default route, those are all of its own networks.
func (n *network) mtu() int {
	least := 0
	lower := func(mtu int) {
		if mtu > 0 && (least == 0 || mtu < least) {
			least = mtu
		}
	}
	// This only looks a route up, to an address that is kept for documentation.
	if routes, err := netlink.RouteGet(net.IPv4(192, 0, 2, 1)); err == nil && len(routes) > 0 {
		if link, err := netlink.LinkByIndex(routes[0].LinkIndex); err == nil {
			lower(link.Attrs().MTU)
			lower(routes[0].MTU)
		}
	} else if addresses, err := netlink.AddrList(nil, netlink.FAMILY_V4); err == nil {
		for _, address := range addresses {
			if address.Scope != unix.RT_SCOPE_UNIVERSE {
				continue
			}
			if link, err := netlink.LinkByIndex(address.LinkIndex); err == nil && link.Attrs().Flags&net.FlagLoopback == 0 && !containersLink.MatchString(link.Attrs().Name) {
				lower(link.Attrs().MTU)
			}
		}
	}
	for _, line := range n.Lines {
		if link, err := netlink.LinkByName(line.Device); err == nil {
			lower(link.Attrs().MTU)
		}
	}
	if least == 0 {
		return usualMTU
	}
	return min(least, 1<<16-1)
}

func (n *network) Traffic(id string) (Traffic, bool) {
	n.mu.Lock()
	task, attached := n.tasks[id]
	n.mu.Unlock()
	if !attached {
		return Traffic{}, false
	}
	host := n.linkOf(task.Task)
	if host == nil || host.Attrs().Statistics == nil {
		return Traffic{}, false
	}
	counted := host.Attrs().Statistics
	traffic := Traffic{In: int64(counted.TxBytes), Out: int64(counted.RxBytes)}
	if task.BandwidthBits > 0 {
		// What the cap has dropped was not sent.
		if shaper, err := netlink.LinkByName(n.owner.shaper(task.Address)); err == nil && shaper.Attrs().Statistics != nil {
			traffic.Out = int64(shaper.Attrs().Statistics.TxBytes)
		}
	}
	return traffic, true
}
