package schemas

// NetworkQuestion asks whether From may connect To something.
type NetworkQuestion struct {
	// From is an app, a task, an IPv4 address or "internet". To may also be a node or a name, and may end in :PORT.
	From, To string
	// Port is as in 80 or 53/udp. Without one, the answer lists the open ports.
	Port string
	// Tenant is that of an app that names none. Site narrows the question to one.
	Tenant, Site string
}

// NetworkAnswer says whether one end may reach another, and why.
type NetworkAnswer struct {
	From string `json:"from"`
	To   string `json:"to"`
	Port string `json:"port,omitempty"`
	// Allowed is set if any of Paths is, and Ports has what they leave open.
	Allowed bool     `json:"allowed"`
	Ports   []string `json:"ports"`
	// Enforced is unset if a node of either end has no firewall to follow the rules.
	Enforced bool `json:"enforced"`
	// Paths has one for each way in, and more if the tasks of an app differ.
	Paths []NetworkPath `json:"paths"`
	// Published has the open ways in by a node's address, if a task's own address is closed.
	Published []NetworkPath `json:"published,omitempty"`
	Notes     []string      `json:"notes,omitempty"`
}

// NetworkPath is one way between two ends. It stands for all the pairs of tasks that fare alike.
type NetworkPath struct {
	Site     string `json:"site,omitempty"`
	FromTask string `json:"fromTask,omitempty"`
	ToTask   string `json:"toTask,omitempty"`
	// Via says in words by which published port, or port of a Service, it leads.
	Via     string        `json:"via,omitempty"`
	Allowed bool          `json:"allowed"`
	Ports   []string      `json:"ports"`
	Egress  NetworkRuling `json:"egress"`
	Ingress NetworkRuling `json:"ingress"`
}

// NetworkRuling is what the sender's node, or the receiver's, says of a path.
type NetworkRuling struct {
	Allowed bool     `json:"allowed"`
	Ports   []string `json:"ports"`
	// Policies has those that govern this end, as TENANT/NAME, and Rules those of theirs that allow the path.
	Policies []string      `json:"policies,omitempty"`
	Rules    []NetworkRule `json:"rules,omitempty"`
	Reason   string        `json:"reason"`
	Remedy   string        `json:"remedy,omitempty"`
}

// NetworkRule is one of a policy's ingress or egress rules, counted from 0.
type NetworkRule struct {
	Policy string   `json:"policy"`
	Index  int      `json:"index"`
	Ports  []string `json:"ports"`
}
