package nodenet

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// Check says why this machine cannot isolate tasks, and what would let it. It tries each part in a namespace that it then discards.
func Check() error {
	const privileges = "run the agent as root, or with CAP_NET_ADMIN and CAP_SYS_ADMIN"
	n := newNetwork("00000000", Config{ResolverPort: dnsPort})
	_, err := n.table.generation()
	n.table.close()
	if errors.Is(err, unix.EPERM) {
		return errors.New("no right to change the machine's firewall; " + privileges)
	} else if err != nil {
		return fmt.Errorf("the kernel has no nftables (%w); load nf_tables, or use a kernel with it", err)
	}
	entered := false
	err = within(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		entered = true
		defer n.table.close()
		return n.rehearse()
	})
	if err != nil && !entered {
		return fmt.Errorf("cannot %w; %s", err, privileges)
	}
	return err
}

func (n *network) rehearse() error {
	if err := setSysctl(forwarding, "1"); err != nil {
		return fmt.Errorf("cannot turn forwarding on (%w); run the agent where /proc/sys/net is writable", err)
	}
	if err := netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "near"}, PeerName: "far"}); err != nil {
		return fmt.Errorf("cannot make a veth (%w); load the kernel's module veth", err)
	}
	task := Task{Address: netip.MustParseAddr("192.0.2.1"), Ports: []Port{{PortSpan: schemas.Port{Protocol: schemas.TCP}.Span(80), Inside: 8080}}}
	plan := netpolicy.Plan{Own: []netip.Prefix{netip.PrefixFrom(task.Address, schemas.BlockBits)}, Groups: []netpolicy.Group{{Addresses: []netip.Addr{task.Address}}}}
	if err := n.table.write(contents{}, n.policyRules(plan, "").withTasks([]Task{task})); err != nil {
		return fmt.Errorf("cannot %w; use Linux 5.10 or later, with nft_ct, nft_nat, nft_masq, nft_chain_nat and nft_fib_inet", err)
	}
	if err := forget(func(flow) bool { return false }); err != nil {
		return fmt.Errorf("cannot %w; load the kernel's module nf_conntrack_netlink", err)
	}
	return nil
}
