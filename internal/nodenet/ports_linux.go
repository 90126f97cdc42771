package nodenet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// portForm is the comment by which a rule tells other nodes of the machine what it publishes.
const portForm = "publishes %s %d to %d at %s"

func portNote(span schemas.PortSpan) string {
	return fmt.Sprintf(portForm, span.Protocol, span.First, span.Last, cmp.Or(span.IP, "any"))
}

// spansOf returns a port's span at each address where it is published.
func (n *network) spansOf(task Task, port Port) []schemas.PortSpan {
	var spans []schemas.PortSpan
	for _, isp := range task.ISPs {
		line := n.line(isp)
		if port.IP != "" || line.ISP != "" && !line.Local.Is4() {
			return []schemas.PortSpan{port.PortSpan}
		}
		for _, address := range []netip.Addr{line.Local, line.Public} {
			span := port.PortSpan
			if span.IP = address.String(); address.Is4() && !slices.Contains(spans, span) {
				spans = append(spans, span)
			}
		}
	}
	if len(task.ISPs) == 0 {
		return []schemas.PortSpan{port.PortSpan}
	}
	return spans
}

func (n *network) allSpansOf(task Task) []schemas.PortSpan {
	var spans []schemas.PortSpan
	for _, port := range task.Ports {
		spans = append(spans, n.spansOf(task, port)...)
	}
	return spans
}

// isPublic reports whether an address is a line's public one, which need not be the machine's.
func (n *network) isPublic(address netip.Addr) bool {
	return slices.ContainsFunc(n.Lines, func(line Line) bool { return line.Public == address })
}

// ofMachine returns a test for the machine's addresses at which ports may be published.
func ofMachine() func(netip.Addr) bool {
	local := map[netip.Addr]bool{}
	addresses, _ := net.InterfaceAddrs() // without them, none passes
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local[prefix.Addr()] = !linkLocal.Contains(prefix.Addr())
		}
	}
	return func(address netip.Addr) bool { return local[address] || address.IsLoopback() }
}

// checkPorts says whether the task may publish its ports.
func (n *network) checkPorts(task Task, taken []schemas.PortSpan, tasks map[string]attachment) error {
	for _, port := range task.Ports {
		if address, err := netip.ParseAddr(port.IP); err == nil && !n.isPublic(address) && !ofMachine()(address) {
			return fmt.Errorf("hostIP %s is not an address of this node; leave it out, or select the node that has it", address)
		}
	}
	spans := n.allSpansOf(task)
	for _, span := range spans {
		if i := slices.IndexFunc(taken, span.Overlaps); i >= 0 {
			low, high := max(span.First, taken[i].First), min(span.Last, taken[i].Last)
			port := schemas.TakenPort{Port: low, Protocol: span.Protocol}
			if high > low {
				port.Count = high - low + 1
			}
			return &PortTakenError{Port: port}
		}
	}
	// A task of this node that has them is on its way out, so they are not to be picked anew.
	for _, other := range linked(tasks) {
		for _, span := range n.allSpansOf(other) {
			if other.ID != task.ID && slices.ContainsFunc(spans, span.Overlaps) {
				return fmt.Errorf("task %s still has host port %s", other.ID, span)
			}
		}
	}
	return nil
}

// takenPorts lists what the machine's programs listen on, and what its other nodes publish.
func (n *network) takenPorts() (taken []schemas.PortSpan, err error) {
	has, err := n.table.read(true)
	if err != nil {
		return taken, err
	}
	for _, note := range has.notes {
		var span schemas.PortSpan
		if _, err := fmt.Sscanf(note, portForm, &span.Protocol, &span.First, &span.Last, &span.IP); err == nil {
			span.IP = strings.TrimPrefix(span.IP, "any")
			taken = append(taken, span)
		}
	}
	for _, protocol := range protocols {
		for _, version := range []string{"", "6"} {
			spans, err := listeners(protocol, "/proc/thread-self/net/"+strings.ToLower(string(protocol))+version)
			if err != nil && (version == "" || !errors.Is(err, fs.ErrNotExist)) {
				return taken, fmt.Errorf("list the ports in use: %w", err)
			}
			taken = append(taken, spans...)
		}
	}
	return taken, nil
}

// listeners reads one of the kernel's tables of sockets, for those that may take IPv4 packets from anyone.
func listeners(protocol schemas.Protocol, path string) ([]schemas.PortSpan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	const listening, unconnected = "0A", "07"
	var spans []schemas.PortSpan
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || protocol == schemas.UDP && fields[3] != unconnected {
			continue
		}
		if protocol == schemas.TCP && fields[3] != listening {
			break // listeners come first, and a busy machine has very many of the rest
		}
		host, portDigits, _ := strings.Cut(fields[1], ":")
		words, _ := hex.DecodeString(host)
		for word := range slices.Chunk(words, 4) {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		address, ok := netip.AddrFromSlice(words)
		port, err := strconv.ParseUint(portDigits, 16, 16)
		if !ok || err != nil {
			return nil, fmt.Errorf("%s has the unknown address %q", path, fields[1])
		}
		span := schemas.PortSpan{PortRange: schemas.PortRange{First: int(port), Last: int(port)}, Protocol: protocol}
		if address = address.Unmap(); !address.IsUnspecified() {
			span.IP = address.String()
		}
		if span.IP == "" || address.Is4() && address != netpolicy.Gateway {
			spans = append(spans, span)
		}
	}
	return spans, lines.Err()
}
