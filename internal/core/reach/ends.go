// Package reach answers skerry network check. It finds what the two ends of a question
// stand for, asks package netpolicy about each pair of their tasks, and words the result.
package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Fault is what is wrong with a question.
type Fault int

// The faults.
const (
	Invalid Fault = iota
	Unknown
	Foreign
)

// Refusal is the error for a question that has no answer.
type Refusal struct {
	Fault   Fault
	message string
}

func (r *Refusal) Error() string { return r.message }

func refuse(fault Fault, format string, args ...any) error {
	return &Refusal{fault, fmt.Sprintf(format, args...)}
}

// internet stands for any public address. Nothing is sent to it.
var internet = netip.AddrFrom4([4]byte{11, 22, 33, 44})

// end is an app or one task of it, a node, an address, or a name. A task has its address only if it was named by that.
type end struct {
	title   string
	app     state.AppKey
	task    string
	node    schemas.NodeID
	address netip.Addr
	name    string
}

func (e end) isTasks() bool { return e.app.Name != "" }

// word names an app, a task or a node on the command line.
func (e end) word() string {
	if e.isTasks() {
		return cmp.Or(e.task, e.app.String())
	}
	return e.node.String()
}

// finder looks ends up. With only set, it sees nothing of any other tenant.
type finder struct {
	*state.State
	tenant, site, only string
}

func (f finder) sees(tenant string) bool { return f.only == "" || tenant == f.only }

// find takes a word for an app before a name, unless it is dialled with a port.
func (f finder) find(text string, receiver, dialled bool) (end, error) {
	first, second, qualified := strings.Cut(text, "/")
	address, err := netip.ParseAddr(text)
	name := strings.TrimSuffix(strings.ToLower(text), ".")
	switch key := (state.AppKey{Tenant: f.tenant, Name: text}); {
	case text == "internet":
		return end{title: text, address: internet}, nil
	case err == nil:
		return f.at(address)
	case qualified:
		return f.qualified(first, second, receiver)
	case dialled && f.names(name):
		return end{title: text, name: name}, nil
	case f.LiveApp(key) != nil:
		return end{title: key.String(), app: key}, nil
	case receiver && f.names(name):
		return end{title: text, name: name}, nil
	}
	var found []end
	for id, task := range f.Tasks {
		if f.sees(task.App.Tenant) && (id == text || len(text) > len(task.App.Name)+1 && strings.HasPrefix(id, text)) {
			found = append(found, taskEnd(task))
		}
	}
	for id := range f.Nodes {
		if receiver && id.Host == text && f.seesNode(id) && (f.site == "" || id.Site == f.site) {
			found = append(found, end{title: "node " + id.String(), node: id})
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return end{}, refuse(Invalid, "%.80q stands for %d tasks or nodes; write a task's whole ID, or a node as SITE/HOST", text, len(found))
	case receiver && kinds.CheckDomain(name) == nil && strings.Trim(name, "0123456789.") != "":
		return end{title: text, name: name}, nil
	}
	return end{}, f.unknown(text)
}

func (f finder) unknown(text string) error {
	return refuse(Unknown, "%.80q is no app of the tenant %s, and no task or IPv4 address; write TENANT/APP, a task's ID, an address or internet", text, f.tenant)
}

// names reports whether the tenant has a Service of some name or alias.
func (f finder) names(name string) bool {
	return slices.ContainsFunc(f.Rules[f.tenant].Services, func(s schemas.NamedService) bool { return s.Name == name || slices.Contains(s.Aliases, name) })
}

func taskEnd(task *state.Task) end {
	return end{title: "task " + task.ID + " of " + task.App.String(), app: task.App, task: task.ID}
}

func (f finder) qualified(first, second string, receiver bool) (end, error) {
	key, id := state.AppKey{Tenant: first, Name: second}, schemas.NodeID{Site: first, Host: second}
	switch {
	case f.sees(first) && f.LiveApp(key) != nil:
		return end{title: key.String(), app: key}, nil
	case f.seesNode(id) && receiver:
		return end{title: "node " + id.String(), node: id}, nil
	case f.seesNode(id):
		return end{}, refuse(Invalid, "%s is a node, which can only be the second end; give its address instead", id)
	case !f.sees(first):
		return end{}, f.foreign(key.String())
	}
	return end{}, refuse(Unknown, "there is no app or node %.140q; see skerry get apps -A", key)
}

// foreign is the same whether or not there is such a thing.
func (f finder) foreign(text string) error {
	return refuse(Foreign, "forbidden: %.140q is not of the tenant %s, which this token is for; ask an operator to check a way between tenants", text, f.only)
}

// seesNode lets a tenant know of the nodes that run its tasks.
func (f finder) seesNode(id schemas.NodeID) bool {
	node := f.LiveNode(id)
	if node == nil || node.Resource == nil {
		return false
	}
	for _, task := range node.Tasks {
		if task.App.Tenant == f.only {
			return true
		}
	}
	return f.only == ""
}

func (f finder) at(address netip.Addr) (end, error) {
	switch {
	case !address.Is4():
		return end{}, refuse(Invalid, "%.80s is not an IPv4 address, and tasks have no other", address)
	case address.IsLoopback() || address.IsUnspecified() || address.IsMulticast() || address == netpolicy.Self:
		return end{}, refuse(Invalid, "%s is not the address of one machine or task; name a node as SITE/HOST, or give its address on the LAN", address)
	}
	for _, task := range f.Tasks {
		if f.sees(task.App.Tenant) && task.Address() == address {
			found := taskEnd(task)
			found.address = address
			return found, nil
		}
	}
	if block, _ := state.BlockOf(address); f.only != "" && (f.Owned[block] || f.pooled(address)) {
		return end{}, f.foreign(address.String())
	}
	return end{title: address.String(), address: address}, nil
}

func (f finder) pooled(address netip.Addr) bool {
	pools, _ := f.PoolsOf("")
	for _, pool := range f.Pools {
		pools = append(slices.Clip(pools), pool.Prefix)
	}
	return slices.ContainsFunc(pools, func(pool netip.Prefix) bool { return pool.Contains(address) })
}

// splitPort takes the port from the end of a receiver, or else from the question's own.
func splitPort(q schemas.NetworkQuestion) (to string, ports netpolicy.Ports, err error) {
	to, port, dialled := strings.Cut(q.To, ":")
	switch {
	case strings.Contains(port, ":") || strings.HasPrefix(port, "//"):
		return "", ports, refuse(Invalid, "%.80q is not an end; write an app, a task, a node, a name or an IPv4 address, and then :PORT if you like", q.To)
	case dialled && q.Port != "":
		return "", ports, refuse(Invalid, "%.80q has a port already; leave out --port", q.To)
	case !dialled && q.Port == "":
		return to, netpolicy.AllPorts, nil
	case !dialled:
		port = q.Port
	}
	digits, protocol, _ := strings.Cut(port, "/")
	number, _ := strconv.Atoi(digits) // 0 is no port
	if ports = netpolicy.PortsOf(schemas.Protocol(strings.ToUpper(protocol)), number, number); ports.Empty() {
		err = refuse(Invalid, "%.80q is not a port; write a number from 1 to 65535, as in 80 or 53/udp", port)
	}
	return to, ports, err
}
