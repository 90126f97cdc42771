package schemas

import "time"

// The kinds that shape tenants' networks.
const (
	KindNetworkPolicy = "NetworkPolicy"
	KindService       = "Service"
	KindAddressPool   = "AddressPool"
)

// PolicyType is a direction that a NetworkPolicy governs.
type PolicyType string

// The directions.
const (
	Ingress PolicyType = "Ingress"
	Egress  PolicyType = "Egress"
)

// NetworkPolicySpec has the shape and meaning of Kubernetes'. In a direction that any policy
// governs for a task, the rules of those policies take the place of the default.
type NetworkPolicySpec struct {
	PodSelector LabelSelector `json:"podSelector"`
	PolicyTypes []PolicyType  `json:"policyTypes,omitempty"`
	Ingress     []IngressRule `json:"ingress,omitempty"`
	Egress      []EgressRule  `json:"egress,omitempty"`
}

// IngressRule lets connections in. With no From it matches anyone, and with no Ports any port.
type IngressRule struct {
	From  []PolicyPeer `json:"from,omitempty"`
	Ports []PolicyPort `json:"ports,omitempty"`
}

// EgressRule lets connections out, as an IngressRule lets them in.
type EgressRule struct {
	To    []PolicyPeer `json:"to,omitempty"`
	Ports []PolicyPort `json:"ports,omitempty"`
}

// PolicyPeer is some tasks, or else an IPBlock. Without a NamespaceSelector they are of the policy's own tenant.
type PolicyPeer struct {
	PodSelector       *LabelSelector `json:"podSelector,omitempty"`
	NamespaceSelector *LabelSelector `json:"namespaceSelector,omitempty"`
	IPBlock           *IPBlock       `json:"ipBlock,omitempty"`
}

// IPBlock is a range of addresses, less some others.
type IPBlock struct {
	CIDR   string   `json:"cidr"`
	Except []string `json:"except,omitempty"`
}

// PolicyPort is a port as the receiving task listens on it, by number or name, or those up to EndPort.
type PolicyPort struct {
	Protocol Protocol    `json:"protocol,omitempty"`
	Port     IntOrString `json:"port,omitempty"`
	EndPort  int         `json:"endPort,omitempty"`
}

// ServiceSpec gives a further name, and further port numbers, to the tasks that its Selector matches, or to those of one App.
type ServiceSpec struct {
	Selector map[string]string `json:"selector,omitempty"`
	App      string            `json:"app,omitempty"`
	Ports    []ServicePort     `json:"ports,omitempty"`
	// Aliases are further names for the tenant's own tasks to use. They may hold _ and dots.
	Aliases []string `json:"aliases,omitempty"`
	// ExternalName makes the name stand for another, and for no tasks.
	ExternalName             string `json:"externalName,omitempty"`
	PublishNotReadyAddresses bool   `json:"publishNotReadyAddresses,omitempty"`
}

// ServicePort has a connection to a task's Port arrive at its TargetPort, which is a number or a name.
type ServicePort struct {
	Name       string      `json:"name,omitempty"`
	Protocol   Protocol    `json:"protocol,omitempty"`
	Port       int         `json:"port"`
	TargetPort IntOrString `json:"targetPort,omitempty"`
}

// AddressPoolSpec is a range from which nodes get their blocks: those of some Sites or, with none, of every other.
type AddressPoolSpec struct {
	CIDR  string   `json:"cidr"`
	Sites []string `json:"sites,omitempty"`
}

// Declared is an object as the centre holds it, of a kind that has no status of its own.
type Declared struct {
	Tenant  string    `json:"tenant,omitempty"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	// Apps has those that it selects.
	Apps []string `json:"apps,omitempty"`
	// Unenforced counts the tasks that a NetworkPolicy selects and cannot bind: on nodes that are not routed, or with hostNetwork.
	Unenforced int      `json:"unenforced,omitempty"`
	Manifest   Manifest `json:"manifest"`
}
