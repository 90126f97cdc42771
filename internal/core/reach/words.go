package reach

import (
	"fmt"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

var shutOff = schemas.NetworkRuling{
	Ports:  []string{},
	Reason: fmt.Sprintf("the tenant's policies come to over %d entries on the task's node, so the tasks that they select there are shut off", netpolicy.MaxEntries),
	Remedy: "use fewer rules, ports or peers, or have more tasks share the same policies",
}

func portWords(ports netpolicy.Ports) []string {
	if ports.Portless() {
		if closed := netpolicy.AllPorts.Without(ports); !closed.Empty() {
			return []string{"any but " + few(portWords(closed))}
		}
		return []string{"any"}
	}
	words := []string{}
	for _, span := range ports.Spans() {
		words = append(words, span.String())
	}
	return words
}

func few(words []string) string {
	const most = 6
	if len(words) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:most-1], ", "), len(words)-most+1)
	}
	return strings.Join(words, ", ")
}

// describe words a way, for the ports that were asked about.
func (h *hearing) describe(sender, receiver party, way netpolicy.Way, asked netpolicy.Ports) schemas.NetworkPath {
	open, target := way.Open().And(asked), receiver.title
	if way.App != "" {
		target = way.Tenant + "/" + way.App
	}
	path := schemas.NetworkPath{Allowed: !open.Empty(), Ports: portWords(open)}
	dialled, arrives := few(portWords(asked)), few(portWords(asked.Shifted(way.Shift)))
	switch {
	case way.Published && way.Task == "":
		path.Via = fmt.Sprintf("the port that will be published for %s of %s", arrives, target)
	case way.Published && receiver.node != nil:
		path.Via = fmt.Sprintf("the published port %s of the node %s/%s, which leads to %s of %s", dialled, h.network.Site, receiver.node.Host, arrives, target)
	case way.Published:
		path.Via = fmt.Sprintf("the published port %s, which leads to %s of %s", dialled, arrives, target)
	case way.Shift != 0:
		path.Via = fmt.Sprintf("the Service port %s, which leads to %s", dialled, arrives)
	}
	on := ""
	if !asked.Portless() {
		on = " on " + arrives
	}
	var own string
	if sender.actor != nil {
		own = sender.app.Tenant
	}
	path.Egress = h.ruling(way.Egress, asked, side{"egress", own, sender.title, "to " + target + on})
	path.Ingress = h.ruling(way.Ingress, asked, side{"ingress", way.Tenant, target, "from " + sender.title + on})
	if way.Published && sender.actor != nil && way.Egress.Basis == netpolicy.Policies && !path.Egress.Allowed {
		path.Egress.Remedy = "connect to the task's own address, or add an egress rule with an ipBlock for the node and its published port"
	}
	return path
}

// side is one end, with its tenant if it is a task, and what it is asked to allow.
type side struct{ field, tenant, title, what string }

func (h *hearing) ruling(from netpolicy.Ruling, asked netpolicy.Ports, s side) schemas.NetworkRuling {
	open := from.Ports.And(asked)
	r := schemas.NetworkRuling{Allowed: !open.Empty(), Ports: portWords(open)}
	for _, name := range from.Policies {
		r.Policies = append(r.Policies, s.tenant+"/"+name)
	}
	var rules []string
	for _, rule := range from.Rules {
		if ports := rule.Ports.And(asked); !ports.Empty() {
			r.Rules = append(r.Rules, schemas.NetworkRule{Policy: s.tenant + "/" + rule.Policy, Index: rule.Index, Ports: portWords(ports)})
			rules = append(rules, fmt.Sprintf("%s[%d] of the policy %s/%s", s.field, rule.Index, s.tenant, rule.Policy))
		}
	}
	switch from.Basis {
	case netpolicy.Policies:
		if r.Reason = "by " + few(rules); rules == nil {
			r.Reason = fmt.Sprintf("%s is under %s, and no %s rule allows it %s", s.title, policies(r.Policies), s.field, s.what)
			r.Remedy = fmt.Sprintf("add an %s rule %s, there or in another NetworkPolicy that selects %s", s.field, s.what, s.title)
		}
	case netpolicy.Stranger:
		r.Reason = "by default a task's own address is closed to all but its tenant's tasks"
		r.Remedy = fmt.Sprintf("give the tenant %s a NetworkPolicy that selects %s, with an ingress rule %s, or use a published port", s.tenant, s.title, s.what)
	case netpolicy.NodeService:
		r.Reason, r.Remedy = "a task reaches only the published ports of its site's nodes, whatever the policies say", "run that service as an app, or on a machine that is not a node"
		if h.only != "" {
			h.notef("the ports that other tenants publish are not shown")
		}
	case netpolicy.LinkLocal:
		r.Reason, r.Remedy = "a task reaches no link-local address, whatever the policies say", "pass what it needs in its variables or a volume"
	case netpolicy.Vacant:
		r.Reason, r.Remedy = "the address is a node's to give, and no task has it", "see skerry get tasks -A"
	case netpolicy.OwnTenant:
		r.Reason = "by default a task lets in its own tenant's tasks"
	case netpolicy.Public:
		r.Reason = "by default a published port is open to anyone"
	case netpolicy.Outbound:
		r.Reason = "by default a task may connect out"
	case netpolicy.Local:
		r.Reason = "a task always reaches itself, and a node its own tasks"
	case netpolicy.Resolver:
		r.Reason = "a task always reaches its node's resolver"
	case netpolicy.Unguarded:
		r.Reason = "Skerry has no rules for this end"
	}
	return r
}

func policies(names []string) string {
	if len(names) == 1 {
		return "the policy " + names[0]
	}
	return "the policies " + few(names)
}
