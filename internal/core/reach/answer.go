package reach

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// party is one end of a pair: a task, or else only an address.
type party struct {
	*actor
	title   string
	address netip.Addr
	// node is the task's, or the one that is asked about.
	node *schemas.SiteNode
}

// hearing gathers an answer, one scene at a time.
type hearing struct {
	*Inquiry
	*scene
	site   *netpolicy.Site
	answer schemas.NetworkAnswer
	open   netpolicy.Ports
	// told has each path that is in the answer, without what tells its pair from others.
	told map[string]bool
}

// Answer can fail only for a name that means nothing to the first end. An error is a *Refusal.
func (in *Inquiry) Answer() (schemas.NetworkAnswer, error) {
	h := hearing{Inquiry: in, told: map[string]bool{}}
	h.answer = schemas.NetworkAnswer{From: in.from.title, To: in.to.title, Enforced: true, Paths: []schemas.NetworkPath{}}
	if !in.ports.Portless() {
		h.answer.Port = portWords(in.ports)[0]
	}
	for _, h.scene = range in.scenes {
		h.site = netpolicy.Compile(h.network)
		for _, sender := range h.parties(in.from) {
			receivers, err := h.receivers(sender)
			if err != nil {
				return schemas.NetworkAnswer{}, err
			}
			for _, receiver := range receivers {
				h.hear(sender, receiver)
			}
		}
	}
	if h.answer.Allowed, h.answer.Ports, h.answer.Notes = !h.open.Empty(), portWords(h.open), in.notes; h.answer.Allowed {
		h.answer.Published = nil
	}
	return h.answer, nil
}

func (h *hearing) nodeOf(host string) *schemas.SiteNode {
	return &h.network.Nodes[slices.IndexFunc(h.network.Nodes, func(n schemas.SiteNode) bool { return n.Host == host })]
}

func lan(n *schemas.SiteNode) netip.Addr {
	if slices.Contains(n.Addresses, n.Speaker.Addr()) {
		return n.Speaker.Addr()
	}
	return n.Addresses[0]
}

func (h *hearing) parties(e end) []party {
	switch {
	case e.isTasks():
		return h.tasks(func(a *actor) bool { return a.app == e.app && (e.task == "" || a.ID == e.task) })
	case e.node.Host != "":
		node := h.nodeOf(e.node.Host)
		return []party{{title: e.title, address: lan(node), node: node}}
	}
	return []party{{title: e.title, address: e.address}}
}

func (h *hearing) tasks(wanted func(*actor) bool) (parties []party) {
	for _, a := range h.actors {
		if !wanted(a) {
			continue
		}
		if len(parties) == maxTasks {
			h.notef("this covers %d of the tasks of %s in a site; to ask about another, give its ID", maxTasks, a.app)
			break
		}
		p := party{actor: a, title: a.app.String(), address: a.Address, node: h.nodeOf(a.Host)}
		if a.supposed() {
			h.notef("%s has no task, so this goes by its labels, as if it had one", a.app)
		}
		if why, lax := h.unenforced[a.Host]; lax && h.answer.Enforced {
			h.answer.Enforced = false
			h.notef("%s; see skerry describe node %s/%s", why, h.network.Site, a.Host)
		}
		if !a.Address.IsValid() {
			p.address = lan(p.node)
			h.notef("%s has no address of its own, so it counts as its node, and no policy selects it", a.app)
		}
		parties = append(parties, p)
	}
	return parties
}

// receivers looks a name up as the sender would, but for tasks that are not ready.
func (h *hearing) receivers(sender party) ([]party, error) {
	name := h.to.name
	if name == "" {
		return h.parties(h.to), nil
	}
	if !sender.Address.IsValid() {
		return nil, refuse(Invalid, "%s has no address of its own, and so no names of the site; make the second end an app or an address", sender.app)
	}
	found := h.site.Lookup(sender.address, name, func(netip.Addr) bool { return true })
	if found.CNAME != "" {
		h.notef("%s stands for %s", name, found.CNAME)
		name, found = found.CNAME, h.site.Lookup(sender.address, found.CNAME, func(netip.Addr) bool { return true })
	}
	short := strings.TrimSuffix(strings.TrimSuffix(name, "."+netpolicy.Domain), ".svc")
	switch tenant := short[strings.LastIndex(short, ".")+1:]; {
	case len(found.Addresses) > 0:
		return h.tasks(func(a *actor) bool {
			return slices.Contains(found.Addresses, a.Address) || a == sender.actor && slices.Contains(found.Addresses, netpolicy.Self) ||
				!a.Address.IsValid() && slices.ContainsFunc(found.Services, func(s netpolicy.SRV) bool {
					return strings.HasPrefix(s.Target, fmt.Sprintf("%s-%d.", a.app.Name, a.Slot))
				})
		}), nil
	case found.Found:
		h.notef("%s stands for no task in the site", name)
	case !strings.Contains(name, ".") && name == h.to.name:
		return nil, refuse(Unknown, "%.80q is no app, task or node, and no name that %s can find; see skerry get apps, and skerry get services", name, sender.app)
	case h.only != "" && tenant != h.only && !h.public(name):
		return nil, refuse(Foreign, "forbidden: %.80q may be another tenant's, and this token is for %s; give the host's address, or ask an operator", name, h.only)
	case short != name || h.isTenant(tenant) && !h.public(name) || tenant == sender.app.Tenant:
		h.notef("%s does not resolve for %s: there is no such name in the site, or it is of another tenant and leads to no task that may be reached", name, sender.app)
	default:
		h.notef("%s is no name that %s finds in the site, so it is taken for a host on the internet; to be sure of an ipBlock, give its address", name, sender.app)
		return []party{{title: name, address: internet}}, nil
	}
	return nil, nil
}

func (h *hearing) isTenant(name string) bool {
	return slices.ContainsFunc(h.network.Tenants, func(t schemas.SiteTenant) bool { return t.Name == name })
}

// hear adds the ways between two parties.
func (h *hearing) hear(sender, receiver party) {
	if receiver.actor == nil {
		for _, way := range h.site.Check(sender.address, receiver.address) {
			h.weigh(sender, receiver, way, h.ports, &h.answer.Paths)
		}
		return
	}
	// Only a routed node has routes to tasks.
	routed := sender.actor != nil && sender.node.Mode == schemas.NetworkRouted || sender.actor == nil && slices.Contains(receiver.node.Addresses, sender.address)
	direct, list := routed && receiver.Address.IsValid() || h.to.address.IsValid(), &h.answer.Paths
	if direct {
		list = &h.answer.Published
	}
	var met netpolicy.Ports
	for _, address := range append([]netip.Addr{lan(receiver.node)}, receiver.node.Addresses...) {
		for _, way := range h.site.Check(sender.address, address) {
			// The port of the question is the task's own, or the one that leads to it.
			asked := h.ports.Or(h.ports.Shifted(-way.Shift)).And(way.Ports).Without(met)
			if way.Published && way.Task == receiver.ID && way.Tenant+"/"+way.App == receiver.title && !asked.Empty() {
				met = met.Or(asked)
				h.weigh(sender, receiver, way, asked, list)
			}
		}
	}
	if !direct && met.Empty() {
		h.notef("%s has no such published port, and there is no other way in from outside the site's routed nodes but through a router that peers with them; publish one in spec.ports", receiver.app)
	}
	if direct || met.Empty() && receiver.Address.IsValid() && sender.actor == nil && sender.address != internet {
		for _, way := range slices.Backward(h.site.Check(sender.address, receiver.address)) {
			h.weigh(sender, receiver, way, h.ports, &h.answer.Paths)
		}
	}
}

// weigh adds a way to a list, unless that has its like.
func (h *hearing) weigh(sender, receiver party, way netpolicy.Way, asked netpolicy.Ports, list *[]schemas.NetworkPath) {
	counts, open := list == &h.answer.Paths, way.Open().And(asked)
	// When every port is asked about, those of a Service or of the node's other tasks are worth a word only if they are open.
	minor := h.ports.Portless() && !way.Ports.Portless() && (receiver.actor == nil || !way.Published)
	if asked = asked.And(way.Ports); asked.Empty() || open.Empty() && (!counts || minor) {
		return
	}
	path := h.describe(sender, receiver, way, asked)
	like := path
	if way.Published && receiver.actor != nil {
		like = schemas.NetworkPath{Via: fmt.Sprint(way.Ports.Shifted(way.Shift)), Egress: outline(path.Egress), Ingress: outline(path.Ingress)}
	}
	key, _ := json.Marshal(like) // strings and numbers always encode
	if told := fmt.Sprint(counts, way.Tenant, way.App, string(key)); !h.told[told] {
		for address, ruling := range map[netip.Addr]*schemas.NetworkRuling{sender.address: &path.Egress, receiver.address: &path.Ingress} {
			if h.site.ShutOff(address) {
				*ruling, open, path.Allowed, path.Ports = shutOff, netpolicy.Ports{}, false, []string{}
			}
		}
		if path.Site, path.ToTask = strings.TrimPrefix(h.network.Site, nowhere), way.Task; sender.actor != nil {
			path.FromTask = sender.ID
		}
		if h.told[told], *list = true, append(*list, path); counts {
			h.open = h.open.Or(open)
		}
	}
}

// outline is a ruling without its ports, which differ between the tasks that publish one.
func outline(r schemas.NetworkRuling) schemas.NetworkRuling {
	return schemas.NetworkRuling{Allowed: r.Allowed, Reason: r.Reason}
}
