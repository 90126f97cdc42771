package nodenet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// flow is a tracked connection. The kernel decides on its first packet, and treats all later ones the same.
type flow struct {
	protocol byte
	// asked is as its first packet came, and answered as the answers do.
	asked, answered ends
	mark            uint32
}

type ends struct{ from, to netip.AddrPort }

func (f flow) involves(is func(netip.Addr) bool) bool {
	return is(f.asked.from.Addr()) || is(f.answered.from.Addr())
}

func inBlocks(blocks ...[]netip.Prefix) func(netip.Addr) bool {
	runs := blockRuns(blocks...)
	return func(address netip.Addr) bool {
		at := number(address)
		return slices.ContainsFunc(runs, func(r run) bool { return r.low <= at && at <= r.high })
	}
}

// siteTasks has the address of every task that a plan knows of.
func siteTasks(plan netpolicy.Plan) map[netip.Addr]bool {
	known := map[netip.Addr]bool{}
	for _, address := range slices.Concat(plan.Tasks, planned(plan)) {
		known[address] = true
	}
	return known
}

// departed has the addresses that are free for another task, which must not inherit their connections.
func departed(before, after netpolicy.Plan) map[netip.Addr]bool {
	gone := siteTasks(before)
	for address := range siteTasks(after) {
		delete(gone, address)
	}
	return gone
}

// orphaned picks the connections of tasks that left while no process was here, and those to an earlier resolver.
func (n *network) orphaned(plan netpolicy.Plan) func(flow) bool {
	inSite, known := inBlocks(plan.Own, plan.Others), siteTasks(plan)
	own, misdirected := inBlocks(plan.Own), n.misdirected(linked(n.tasks))
	return func(f flow) bool {
		return f.involves(func(a netip.Addr) bool { return inSite(a) && !known[a] }) || misdirected(f) ||
			own(f.asked.from.Addr()) && f.asked.to.Addr() == netpolicy.Gateway && int(f.answered.from.Port()) != n.ResolverPort
	}
}

// unvetted picks what began while the table was damaged, and so escaped a check or a translation.
func (n *network) unvetted(plan netpolicy.Plan) func(flow) bool {
	own, inSite, misdirected := inBlocks(plan.Own), inBlocks(plan.Own, plan.Others), n.misdirected(linked(n.tasks))
	return func(f flow) bool {
		if own(f.answered.from.Addr()) && f.mark&markReceived == 0 || misdirected(f) {
			return true
		}
		bare := !inSite(f.answered.from.Addr()) && f.answered.to == f.asked.from && f.mark&markPublished == 0 && f.asked.to.Addr() != netpolicy.Gateway
		return own(f.asked.from.Addr()) && (f.mark&markSent == 0 || bare)
	}
}

// misdirected picks what goes to a task's host port and not on to the task. A sender that never pauses would keep that so.
func (n *network) misdirected(tasks []Task) func(flow) bool {
	local := ofMachine()
	type target struct {
		schemas.PortSpan
		task netip.Addr
	}
	var targets []target
	for _, task := range tasks {
		for _, span := range n.allSpansOf(task) {
			targets = append(targets, target{span, task.Address})
		}
	}
	return func(f flow) bool {
		to, port := f.asked.to.Addr(), int(f.asked.to.Port())
		return slices.ContainsFunc(targets, func(t target) bool {
			return t.First <= port && port <= t.Last && f.protocol == protocolNumbers[t.Protocol] && f.answered.from.Addr() != t.task &&
				(t.IP == "" && local(to) || t.IP == to.String() && (local(to) || n.isPublic(to)))
		})
	}
}

// sweep forgets the connections that unswept picks.
func (n *network) sweep() error {
	if len(n.unswept) == 0 {
		return nil
	}
	err := forget(func(f flow) bool {
		return slices.ContainsFunc(n.unswept, func(picks func(flow) bool) bool { return picks(f) })
	})
	if err == nil {
		n.unswept = nil
	}
	return err
}

// forget reads connections as a stream, since a machine may track a million.
func forget(picks func(flow) bool) error {
	asking := func(kind, flags int) *nl.NetlinkRequest {
		r := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|kind, flags)
		r.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_INET, Version: nl.NFNETLINK_V0})
		return r
	}
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if err != nil {
		return fmt.Errorf("forget stale connections: %w", err)
	}
	defer socket.Close()
	deleting := map[int]*nl.SocketHandle{unix.NETLINK_NETFILTER: {Socket: socket}}
	var failed error
	err = asking(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP).ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool {
		entry := message[nl.SizeofNfgenmsg:]
		if f, ok := parseFlow(entry); ok && picks(f) {
			r := asking(nl.IPCTNL_MSG_CT_DELETE, unix.NLM_F_ACK)
			r.Sockets = deleting
			r.AddRawData(entry)
			if _, err := r.Execute(unix.NETLINK_NETFILTER, 0); err != nil && !errors.Is(err, unix.ENOENT) {
				failed = err
			}
		}
		return true
	})
	if err = errors.Join(err, failed); err != nil {
		return fmt.Errorf("forget stale connections: %w", err)
	}
	return nil
}

func parseFlow(entry []byte) (f flow, ok bool) {
	for kind, value := range attributes(entry) {
		switch kind {
		case nl.CTA_TUPLE_ORIG:
			f.protocol, f.asked = parseTuple(value)
		case nl.CTA_TUPLE_REPLY:
			_, f.answered = parseTuple(value)
		case nl.CTA_MARK:
			f.mark = binary.BigEndian.Uint32(value)
		}
	}
	return f, f.asked.from.Addr().Is4() && f.answered.from.Addr().Is4()
}

func parseTuple(tuple []byte) (protocol byte, e ends) {
	var from, to netip.Addr
	var fromPort, toPort uint16
	for part, fields := range attributes(tuple) {
		for kind, value := range attributes(fields) {
			switch [2]uint16{part, kind} {
			case [2]uint16{nl.CTA_TUPLE_IP, nl.CTA_IP_V4_SRC}:
				from, _ = netip.AddrFromSlice(value)
			case [2]uint16{nl.CTA_TUPLE_IP, nl.CTA_IP_V4_DST}:
				to, _ = netip.AddrFromSlice(value)
			case [2]uint16{nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_NUM}:
				protocol = value[0]
			case [2]uint16{nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_SRC_PORT}:
				fromPort = binary.BigEndian.Uint16(value)
			case [2]uint16{nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_DST_PORT}:
				toPort = binary.BigEndian.Uint16(value)
			}
		}
	}
	return protocol, ends{netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)}
}
