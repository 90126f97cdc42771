package nodenet

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// A bucket holds 20 ms of traffic, and 50 ms more may queue.
	burstsPerSecond, queuesPerSecond = 50, 20
	leastQueueBytes, mostBytes       = 64 << 10, 256 << 20
	// leastRateBytes keeps the time that a packet takes within the kernel's 32 bits.
	leastRateBytes = 1000
	// framingBytes is more than a link adds to a packet.
	framingBytes = 64
)

var ingressHandle = netlink.MakeHandle(0xffff, 0)

func bucket(link netlink.Link, bits int64) *netlink.Tbf {
	rate := uint64(max(bits/8, leastRateBytes))
	burst := uint32(min(max(rate/burstsPerSecond, 2*uint64(link.Attrs().MTU+framingBytes)), mostBytes))
	return &netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT},
		Rate:       rate, Buffer: netlink.Xmittime(rate, burst), Limit: burst + uint32(min(max(rate/queuesPerSecond, leastQueueBytes), mostBytes)),
	}
}

func ingress(link netlink.Link) *netlink.Ingress {
	return &netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Handle: ingressHandle, Parent: netlink.HANDLE_INGRESS}}
}

// limit caps both directions on the host's side, as a task with raw sockets can bypass a queue in its own namespace.
func (n *network) limit(task Task, host netlink.Link, inside func(func() error) error) error {
	if task.BandwidthBits == 0 {
		return nil
	}
	if err := netlink.QdiscReplace(bucket(host, task.BandwidthBits)); err != nil {
		return fmt.Errorf("cap its bandwidth, which needs the kernel's sch_tbf: %w", err)
	}
	err := n.limitSending(task, host)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENOENT) {
		n.Log.Warn("the kernel lacks ifb, sch_ingress, cls_u32 or act_mirred, so raw sockets can exceed this task's bandwidth", "task", task.ID)
		_ = netlink.QdiscDel(ingress(host)) // it may not have come so far
		err = errors.Join(removeLink(n.owner.shaper(task.Address)), inside(func() error {
			end, err := netlink.LinkByName(insideName)
			if err != nil {
				return err
			}
			return netlink.QdiscReplace(bucket(end, task.BandwidthBits))
		}))
	}
	if err != nil {
		return fmt.Errorf("cap its bandwidth: %w", err)
	}
	return nil
}

// limitSending leads what the task sends through a device of its own, since only a way out can have a queue.
func (n *network) limitSending(task Task, host netlink.Link) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.TxQLen = n.owner.shaper(task.Address), host.Attrs().MTU, 1000
	shaper := &netlink.Ifb{LinkAttrs: attrs}
	if err := netlink.LinkAdd(shaper); err != nil {
		return err
	}
	return errors.Join(
		withoutIPv6(attrs.Name),
		netlink.QdiscReplace(bucket(shaper, task.BandwidthBits)),
		netlink.LinkSetUp(shaper),
		netlink.QdiscAdd(ingress(host)),
		netlink.FilterAdd(&netlink.U32{
			FilterAttrs: netlink.FilterAttrs{LinkIndex: host.Attrs().Index, Parent: ingressHandle, Priority: 1, Protocol: unix.ETH_P_ALL},
			Actions:     []netlink.Action{netlink.NewMirredAction(shaper.Index)},
		}),
	)
}

// uncap removes whichever queues are there.
func (n *network) uncap(task Task, host netlink.Link, inside func(func() error) error) error {
	_, _ = netlink.QdiscDel(ingress(host)), netlink.QdiscDel(bucket(host, 0))
	return errors.Join(removeLink(n.owner.shaper(task.Address)), inside(func() error {
		if end, err := netlink.LinkByName(insideName); err == nil {
			_ = netlink.QdiscDel(bucket(end, 0))
		}
		return nil
	}))
}
