package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// scene is one site. An app of the question that has no task anywhere is given one there.
type scene struct {
	network *schemas.SiteNetwork
	// actors has the first task of each group before the rest.
	actors []*actor
	// unenforced says of some hosts why they follow no rules.
	unenforced map[string]string
}

// actor is a task, or one that is supposed.
type actor struct {
	*schemas.SiteTask
	app state.AppKey
}

func (a *actor) supposed() bool { return a.ID == "" }

func (in *Inquiry) stage(f finder, site string) *scene {
	sc := &scene{network: f.SiteNetwork(site), unenforced: map[string]string{}}
	// Where no node isolates, the answer is what the rules would come to.
	pretend := !slices.ContainsFunc(sc.network.Nodes, func(n schemas.SiteNode) bool { return n.Mode == schemas.NetworkRouted })
	pools, _ := f.PoolsOf(site)
	spare := spares{next: pools[0].Addr(), taken: map[netip.Addr]bool{in.from.address: true, in.to.address: true}}
	sc.network.Tenants = slices.DeleteFunc(sc.network.Tenants, func(t schemas.SiteTenant) bool { return !f.sees(t.Name) })
	for _, key := range in.idle(f) {
		sc.suppose(f.State, key, &f.Apps[key].Revision.At(site).Template)
	}
	sc.actors = sc.cast()
	for _, a := range sc.actors {
		spare.taken[a.Address] = true
	}
	for _, a := range sc.actors {
		var onHost bool
		if a.supposed() {
			onHost = f.Apps[a.app].Revision.At(site).Template.HostNetwork
		} else {
			onHost = f.Tasks[a.ID].Revision.Template.HostNetwork
		}
		if a.Started = true; !a.Address.IsValid() && !onHost && (pretend || a.supposed()) {
			a.Address = spare.take()
		}
	}
	unnamed := spares{next: netip.AddrFrom4([4]byte{240, 0, 0, 0}), taken: spare.taken}
	for i := range sc.network.Nodes {
		n := &sc.network.Nodes[i]
		if n.Mode != schemas.NetworkRouted {
			sc.unenforced[n.Host] = fmt.Sprintf("the node %s/%s is not routed (its mode is %s), and enforces nothing", site, n.Host, n.Mode)
		}
		if len(n.Addresses) == 0 {
			n.Addresses = []netip.Addr{unnamed.take()}
		}
		if pretend {
			n.Mode = schemas.NetworkRouted
		}
	}
	return sc
}

// idle has the apps without tasks that the question may be about.
func (in *Inquiry) idle(f finder) (keys []state.AppKey) {
	for key, app := range f.Apps {
		if named := in.to.name != "" && key.Tenant == in.from.app.Tenant; len(app.Tasks) == 0 && (key == in.from.app || key == in.to.app || named) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, state.AppKey.Compare)
	return keys
}

// suppose adds a task without an ID, on a node of its own that is named as its app.
func (sc *scene) suppose(s *state.State, key state.AppKey, template *schemas.Template) {
	at := slices.IndexFunc(sc.network.Tenants, func(t schemas.SiteTenant) bool { return t.Name == key.Tenant })
	if at < 0 {
		at, sc.network.Tenants = len(sc.network.Tenants), append(sc.network.Tenants, s.SiteTenant(key.Tenant))
	}
	sc.network.Nodes = append(sc.network.Nodes, schemas.SiteNode{Host: key.String(), Mode: schemas.NetworkRouted})
	task, picked := schemas.SiteTask{Host: key.String()}, firstPicked
	for _, port := range template.Ports {
		task.HostPorts, picked = append(task.HostPorts, cmp.Or(port.HostPort, picked)), picked+port.Size()
	}
	tenant := &sc.network.Tenants[at]
	tenant.Groups = append(tenant.Groups, schemas.TaskGroup{App: key.Name, Labels: template.Labels, Ports: template.Ports, Tasks: []schemas.SiteTask{task}})
}

// firstPicked is where the ports of a supposed task start.
const firstPicked = 20000

func (sc *scene) cast() []*actor {
	var first, rest []*actor
	for _, tenant := range sc.network.Tenants {
		for g := range tenant.Groups {
			group := &tenant.Groups[g]
			for i := range group.Tasks {
				if a := (&actor{SiteTask: &group.Tasks[i], app: state.AppKey{Tenant: tenant.Name, Name: group.App}}); i == 0 {
					first = append(first, a)
				} else {
					rest = append(rest, a)
				}
			}
		}
	}
	return append(first, rest...)
}

// spares hands out addresses for those that have none.
type spares struct {
	next  netip.Addr
	taken map[netip.Addr]bool
}

func (s *spares) take() netip.Addr {
	for s.next = s.next.Next(); s.taken[s.next]; {
		s.next = s.next.Next()
	}
	return s.next
}
