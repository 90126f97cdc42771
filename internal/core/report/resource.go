package report

import (
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxAddresses bounds a NodeNetwork's.
const MaxAddresses = 64

// CheckResource says why the centre would refuse a node's description.
func CheckResource(r *schemas.Resource) error {
	var c checker
	c.fail("runtime", schemas.CheckName(r.Runtime))
	c.fail("arch", schemas.CheckLabel(schemas.LabelArch, r.Arch))
	c.text("agentVersion", r.AgentVersion, MaxIDBytes)
	c.text("trouble", r.Trouble, MaxTextBytes)
	c.text("aheadOf", r.AheadOf, MaxIDBytes)
	c.within("cpuMillis", r.Capacity.CPUMillis, 0, maxAmount)
	c.within("memoryBytes", r.Capacity.MemoryBytes, 0, maxAmount)
	c.within("diskBytes", r.Capacity.DiskBytes, 0, maxAmount)
	c.within("maxTaskPorts", int64(r.MaxTaskPorts), 0, maxInt32)

	c.fail("extended", CheckExtended(r.Extended))

	c.count("lacks", len(r.Lacks), MaxLabels)
	for _, feature := range r.Lacks {
		c.text("lacks", string(feature), MaxIDBytes)
	}

	c.count("labels", len(r.Labels), MaxLabels)
	for key, value := range r.Labels {
		c.fail("labels", schemas.CheckLabel(key, value))
	}

	c.count("takenPorts", len(r.TakenPorts), MaxTakenPorts)
	for _, taken := range r.TakenPorts {
		c.within("takenPorts.port", int64(taken.Port), 1, maxPort)
		c.within("takenPorts.count", int64(taken.Count), 0, maxPort)
		c.require(taken.Protocol == schemas.TCP || taken.Protocol == schemas.UDP, "takenPorts.protocol", "is neither TCP nor UDP")
	}

	c.count("lines", len(r.Lines), MaxLines)
	c.require(len(r.Lines) > 0, "lines", "is empty")
	seen := map[string]bool{}
	for _, line := range r.Lines {
		c.fail("lines.isp", schemas.CheckName(line.ISP))
		c.require(!seen[line.ISP], "lines.isp", "names one ISP twice")
		seen[line.ISP] = true
		address, err := netip.ParseAddr(line.Address)
		c.require(err == nil && address.Zone() == "", "lines.address", "is not an IP address")
		c.within("lines.bandwidthBits", line.BandwidthBits, 1, maxAmount)
		c.count("lines.ports", len(line.Ports), MaxPortRanges)
		previous := 0
		for _, ports := range line.Ports {
			c.require(previous < ports.First && ports.First <= ports.Last && ports.Last <= maxPort,
				"lines.ports", "must be ranges from 1 to 65535, in rising order and without overlap")
			previous = ports.Last
		}
	}
	if r.Network != nil {
		c.network(r.Network)
	}
	return c.err
}

const keyBytes = 32

var networkModes = []schemas.NetworkMode{schemas.NetworkRouted, schemas.NetworkShared, schemas.NetworkTrial, schemas.NetworkUnable, schemas.NetworkSimulated}

func (c *checker) network(n *schemas.NodeNetwork) {
	c.require(slices.Contains(networkModes, n.Mode), "network.mode", "is unknown")
	c.text("network.reason", n.Reason, MaxTextBytes)
	routed := n.Mode == schemas.NetworkRouted
	lan, err := netip.ParsePrefix(n.Address)
	c.require(err == nil && lan.Addr().Is4() || n.Address == "" && !routed, "network.address", "is not an IPv4 address with its prefix length")
	c.within("network.port", int64(n.Port), 0, maxPort)
	c.require(n.Port > 0 || !routed, "network.port", "is missing")
	c.require(len(n.Key) == keyBytes || len(n.Key) == 0 && !routed, "network.key", "is not an X25519 key")
	c.count("network.addresses", len(n.Addresses), MaxAddresses)
	for _, text := range n.Addresses {
		address, err := netip.ParseAddr(text)
		c.require(err == nil && address.Is4(), "network.addresses", "has one that is not an IPv4 address")
	}
	c.within("network.ephemeral.last", int64(n.Ephemeral.Last), 0, maxPort)
	c.within("network.ephemeral.first", int64(n.Ephemeral.First), 0, int64(n.Ephemeral.Last))
}

// CheckExtended says why the centre would refuse a node's extended resources.
func CheckExtended(amounts map[string]int64) error {
	var c checker
	c.count("the list", len(amounts), MaxLabels)
	for name, amount := range amounts {
		if err := schemas.CheckExtended(name); err != nil {
			return err
		}
		c.within(name, amount, 0, maxAmount)
	}
	return c.err
}
