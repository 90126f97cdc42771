package state

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Rules is a tenant's NetworkPolicies and Services, by name. Its lists are replaced, never changed.
type Rules struct {
	Policies []schemas.NamedPolicy
	Services []schemas.NamedService
}

// setRule takes nil for an object that is deleted.
func (s *State) setRule(key ObjectKey, m *schemas.Manifest) {
	rules := s.Rules[key.Tenant]
	if key.Kind == schemas.KindNetworkPolicy {
		rules.Policies = withRule(rules.Policies, schemas.NamedPolicy{Name: key.Name}, m, func(p schemas.NamedPolicy) string { return p.Name })
	} else {
		rules.Services = withRule(rules.Services, schemas.NamedService{Name: key.Name}, m, func(s schemas.NamedService) string { return s.Name })
	}
	if s.Rules[key.Tenant] = rules; len(rules.Policies)+len(rules.Services) == 0 {
		delete(s.Rules, key.Tenant)
	}
}

// withRule returns a list in which the entry of one name has a manifest's spec or, without one, is gone.
func withRule[T any](list []T, entry T, m *schemas.Manifest, name func(T) string) []T {
	at, found := slices.BinarySearchFunc(list, name(entry), func(other T, wanted string) int { return strings.Compare(name(other), wanted) })
	after := list[at:]
	if found {
		after = after[1:]
	}
	if m == nil {
		return slices.Concat(list[:at], after)
	}
	_ = json.Unmarshal(m.Spec, &entry) // it was admitted
	return slices.Concat(list[:at], []T{entry}, after)
}

func (s *State) rerule(tenant string) {
	if s.reruled == nil {
		s.reruled = map[string]bool{}
	}
	s.reruled[tenant] = true
}

// reviseNetworks ends a record. It marks a change to each site that has tasks of a tenant whose rules have changed.
func (s *State) reviseNetworks() {
	if s.reruled == nil {
		return
	}
	for key, app := range s.Apps {
		if s.reruled[key.Tenant] {
			for _, task := range app.Tasks {
				s.Networks[task.Node.ID.Site] = s.Seq
			}
		}
	}
	s.reruled = nil
}

// noteNetwork goes before a node's description is replaced.
func (s *State) noteNetwork(node *Node, next *schemas.Resource) {
	sameLine := func(a, b schemas.Line) bool { return a.ISP == b.ISP && a.Address == b.Address }
	if old := node.Resource; old == nil || next == nil || !reflect.DeepEqual(old.Network, next.Network) || !slices.EqualFunc(old.Lines, next.Lines, sameLine) {
		s.Networks[node.ID.Site], s.Readdressed = s.Seq, s.Seq
	}
}

// LAN is the node's address in its site, if it has said.
func (n *Node) LAN() netip.Prefix {
	if n.Resource == nil || n.Resource.Network == nil || n.Resource.Network.Address == "" {
		return netip.Prefix{}
	}
	lan, _ := netip.ParsePrefix(n.Resource.Network.Address) // the door has checked it
	return lan
}

// Addresses has the IPv4 addresses by which others know the node, in order.
func (n *Node) Addresses() []netip.Addr {
	addresses := []netip.Addr{n.LAN().Addr()}
	add := func(text string) {
		address, _ := netip.ParseAddr(text) // one that is not valid is dropped below
		addresses = append(addresses, address)
	}
	for _, line := range n.Resource.Lines {
		add(line.Address)
	}
	if network := n.Resource.Network; network != nil {
		for _, text := range network.Addresses {
			add(text)
		}
	}
	addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !a.Is4() || a.IsLoopback() || a.IsUnspecified() })
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// SiteNetwork is what a site's routed nodes are to know. It shares with the state only what that never changes.
func (s *State) SiteNetwork(site string) *schemas.SiteNetwork {
	view := &schemas.SiteNetwork{
		Version: schemas.SiteNetworkVersion, Site: site, Log: s.Fleet.Log, Revision: s.Networks[site], Nodes: []schemas.SiteNode{}, Tenants: []schemas.SiteTenant{},
	}
	tasks := map[string]*Task{}
	for node := range s.NodesOf(site) {
		if !node.Removed && node.Resource != nil {
			view.Nodes = append(view.Nodes, siteNode(node))
			maps.Copy(tasks, node.Tasks)
		}
	}
	slices.SortFunc(view.Nodes, func(a, b schemas.SiteNode) int { return cmp.Compare(a.Host, b.Host) })
	disown(view.Nodes)

	groups := map[string]int{}
	for _, task := range SortedTasks(tasks) {
		if name := task.App.Tenant; len(view.Tenants) == 0 || view.Tenants[len(view.Tenants)-1].Name != name {
			view.Tenants = append(view.Tenants, s.SiteTenant(name))
		}
		tenant, template := &view.Tenants[len(view.Tenants)-1], &task.Revision.Template
		at, met := groups[task.Revision.Hash]
		if !met {
			at, groups[task.Revision.Hash] = len(tenant.Groups), len(tenant.Groups)
			tenant.Groups = append(tenant.Groups, schemas.TaskGroup{App: task.App.Name, Labels: template.Labels, Ports: template.Ports})
		}
		tenant.Groups[at].Tasks = append(tenant.Groups[at].Tasks, schemas.SiteTask{
			ID: task.ID, Host: task.Node.ID.Host, Slot: task.Placement.Slot, Address: task.ownAddress(), HostPorts: task.Placement.HostPorts,
			Lines: task.lines(), Started: task.Started,
		})
	}
	return view
}

// SiteTenant is a tenant's part of any site's network, as yet without tasks.
func (s *State) SiteTenant(name string) schemas.SiteTenant {
	tenant := schemas.SiteTenant{Name: name, Policies: s.Rules[name].Policies, Services: s.Rules[name].Services}
	if object := s.Objects[ObjectKey{Kind: schemas.KindTenant, Name: name}]; object != nil {
		tenant.Labels = object.Manifest.Metadata.Labels
	}
	return tenant
}

// ownAddress is unset for a task whose node has ceased to isolate, and so runs it without its address.
func (t *Task) ownAddress() netip.Addr {
	if mode := t.Node.NetworkMode(); mode == schemas.NetworkShared || mode == schemas.NetworkTrial {
		return netip.Addr{}
	}
	return t.Address()
}

// lines has the addresses of those that a task with an address of its own has asked for.
func (t *Task) lines() (addresses []netip.Addr) {
	for _, isp := range t.Revision.Template.ISPs {
		if line := t.Node.Line(isp); line >= 0 && t.ownAddress().IsValid() {
			address, _ := netip.ParseAddr(t.Node.Resource.Lines[line].Address) // the door has checked it
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func siteNode(node *Node) schemas.SiteNode {
	n := schemas.SiteNode{Host: node.ID.Host, Mode: node.NetworkMode(), Addresses: node.Addresses()}
	if network := node.Resource.Network; n.Mode == schemas.NetworkRouted {
		n.Speaker, n.LANBits, n.Key = netip.AddrPortFrom(node.LAN().Addr(), uint16(network.Port)), node.LAN().Bits(), network.Key
	}
	for _, block := range node.Blocks {
		n.Blocks = append(n.Blocks, block.ID.Prefix())
	}
	slices.SortFunc(n.Blocks, netip.Prefix.Compare)
	return n
}

// disown keeps a node from passing off the address of a task as its own.
func disown(nodes []schemas.SiteNode) {
	blocks := map[netip.Prefix]bool{}
	for _, node := range nodes {
		for _, block := range node.Blocks {
			blocks[block] = true
		}
	}
	for i := range nodes {
		nodes[i].Addresses = slices.DeleteFunc(nodes[i].Addresses, func(address netip.Addr) bool {
			id, _ := BlockOf(address)
			return blocks[id.Prefix()]
		})
	}
}
