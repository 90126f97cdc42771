package schemas

import "net/netip"

// BlockBits is the prefix length of a node's blocks of addresses. The first and last of each go unused.
const BlockBits = 26

// NetworkMode says how a node connects its tasks.
type NetworkMode string

// The modes. A node that names none is NetworkShared.
const (
	// NetworkRouted gives each task an address, and isolates it.
	NetworkRouted NetworkMode = "routed"
	// NetworkShared isolates nothing, by the operator's choice, and so takes no task that a NetworkPolicy selects.
	NetworkShared NetworkMode = "shared"
	// NetworkTrial isolates nothing, and takes any task. It is for dev.
	NetworkTrial NetworkMode = "trial"
	// NetworkUnable should isolate and cannot, and so takes only tasks with hostNetwork.
	NetworkUnable NetworkMode = "unable"
	// NetworkSimulated has its tasks given addresses, and follows no SiteNetwork.
	NetworkSimulated NetworkMode = "simulated"
)

// NodeNetwork is a node's part in its site's network.
type NodeNetwork struct {
	Mode NetworkMode `json:"mode"`
	// Reason says why it does not isolate, and what would make it.
	Reason string `json:"reason,omitempty"`
	// Address, as ADDRESS/BITS, is the node's on the site's LAN, and Port that of its BGP speaker.
	Address string `json:"address,omitempty"`
	Port    int    `json:"port,omitempty"`
	// Key is an X25519 public key, from which each pair of nodes derives the password of its session.
	Key []byte `json:"key,omitempty"`
	// Addresses has the machine's other IPv4 addresses, at which its own services may listen.
	Addresses []string `json:"addresses,omitempty"`
	// Ephemeral is where the machine's outgoing connections get their ports.
	Ephemeral PortRange `json:"ephemeral,omitzero"`
}

// SiteNetworkVersion is the format of SiteNetwork.
const SiteNetworkVersion = 1

// SiteNetwork is what the routed nodes of a site know of one another. Like a Command it is a level.
// Everything in it is in a fixed order. Which tasks are ready is not in it, as the nodes tell each other.
type SiteNetwork struct {
	Version int    `json:"v"`
	Site    string `json:"site"`
	// Revision is the last record of Log that changed it.
	Log      string     `json:"log"`
	Revision uint64     `json:"revision"`
	Nodes    []SiteNode `json:"nodes"`
	// Tenants has those with tasks in the site.
	Tenants []SiteTenant `json:"tenants"`
}

// SiteNode is any node of a site.
type SiteNode struct {
	Host string      `json:"host"`
	Mode NetworkMode `json:"mode"`
	// Speaker and Key are set if it is routed.
	Speaker netip.AddrPort `json:"speaker,omitzero"`
	Key     []byte         `json:"key,omitempty"`
	// LANBits is the prefix length of the Speaker's address.
	LANBits int            `json:"lanBits,omitempty"`
	Blocks  []netip.Prefix `json:"blocks,omitempty"`
	// Addresses has all that it is known by: on the LAN, on its lines and otherwise. None is a loopback address.
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// SiteTenant is one tenant's part of a SiteNetwork.
type SiteTenant struct {
	Name string `json:"name"`
	// Labels are those of its Tenant object, without LabelTenant.
	Labels   map[string]string `json:"labels,omitempty"`
	Groups   []TaskGroup       `json:"groups"`
	Policies []NamedPolicy     `json:"policies,omitempty"`
	Services []NamedService    `json:"services,omitempty"`
}

// NamedPolicy is an admitted NetworkPolicy.
type NamedPolicy struct {
	Name string `json:"name"`
	NetworkPolicySpec
}

// NamedService is an admitted Service.
type NamedService struct {
	Name string `json:"name"`
	ServiceSpec
}

// TaskGroup is the tasks of one template in a site, until they have ended.
type TaskGroup struct {
	App    string            `json:"app"`
	Labels map[string]string `json:"labels,omitempty"`
	Ports  []Port            `json:"ports,omitempty"`
	Tasks  []SiteTask        `json:"tasks"`
}

// SiteTask is one task of a TaskGroup.
type SiteTask struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	Slot int    `json:"slot,omitempty"`
	// Address is unset if it has none of its own, as with hostNetwork or on a node that is not routed.
	Address   netip.Addr `json:"address,omitzero"`
	HostPorts []int      `json:"hostPorts,omitempty"`
	// Lines has the addresses at which its ports are published, if that is not all of its node's.
	Lines []netip.Addr `json:"lines,omitempty"`
	// Started is set once its node has run it, and so has found its host ports free. It is kept only of a task with ports.
	Started bool `json:"started,omitempty"`
}

// NetworkRequest asks for the node's SiteNetwork, as gzipped JSON, from an Offset on. Beyond
// the first page it names the Revision that it goes on with.
type NetworkRequest struct {
	Revision uint64 `json:"revision,omitempty"`
	Offset   int    `json:"offset,omitempty"`
}

// NetworkPage answers a NetworkRequest. If the revision that was asked for is gone, it is the first of a later one.
type NetworkPage struct {
	Revision uint64 `json:"revision"`
	Offset   int    `json:"offset"`
	Total    int    `json:"total"`
	Data     []byte `json:"data"`
}
