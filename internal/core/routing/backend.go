package routing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// source is where a pool's endpoints come from.
type source struct {
	apps []state.AppKey
	// service is set in place of those.
	service clusterService
	// port is as the apps have it: a name, a number in the container, or "" for their only one.
	port     schemas.IntOrString
	protocol schemas.Protocol
	// trouble says why it can have none, with a remedy.
	trouble string
	// key is the same for those that have the same endpoints.
	key string
}

// sourceOf follows a backend to its apps. appsOf lists those of the tenant.
func sourceOf(s *state.State, route *Route, backend schemas.Backend, appsOf func() []*state.App) source {
	from := source{port: backend.Port, protocol: schemas.TCP}
	if route.Protocol == schemas.RouteUDP {
		from.protocol = schemas.UDP
	}
	if backend.ClusterService != "" {
		from.service = clusterServiceOf(route.Tenant, backend)
		return from
	}
	if backend.Service == "" {
		from.apps = []state.AppKey{{Tenant: route.Tenant, Name: backend.App}}
		return from
	}
	services := s.Rules[route.Tenant].Services
	at, found := slices.BinarySearchFunc(services, backend.Service, func(s schemas.NamedService, name string) int { return strings.Compare(s.Name, name) })
	if !found {
		from.trouble = "there is no such Service; apply it, or name an app"
		return from
	}
	service := &services[at].ServiceSpec
	if from.port, from.trouble = targetPort(service, backend.Port, from.protocol); from.trouble != "" {
		return from
	}
	for _, app := range appsOf() {
		if Selects(service, app.Key.Name, app.Revision.Template.Labels) {
			from.apps = append(from.apps, app.Key)
		}
	}
	if len(from.apps) == 0 {
		from.trouble = "the Service selects no app; compare its selector with the apps' labels"
	}
	return from
}

// Selects reports whether a Service leads to an app.
func Selects(service *schemas.ServiceSpec, app string, labels map[string]string) bool {
	for key, value := range service.Selector {
		if own, has := labels[key]; !has || own != value {
			return false
		}
	}
	return len(service.Selector) > 0 || service.App == app
}

// targetPort is where one of a Service's ports leads. One without any passes each on as it is.
func targetPort(service *schemas.ServiceSpec, asked schemas.IntOrString, protocol schemas.Protocol) (_ schemas.IntOrString, trouble string) {
	var fitting []schemas.ServicePort
	for _, port := range service.Ports {
		if port.Protocol == protocol && (asked == "" || string(asked) == port.Name || string(asked) == strconv.Itoa(port.Port)) {
			fitting = append(fitting, port)
		}
	}
	switch {
	case len(service.Ports) == 0:
		return asked, ""
	case len(fitting) != 1:
		return "", fmt.Sprintf("the Service has %d such %s ports; set the backend's port to one of its own", len(fitting), protocol)
	}
	return fitting[0].TargetPort, ""
}

// find returns the index of the template's port, and the number that is added to it within a block. The index is -1
// for a number that is not declared, at which a container may listen all the same.
func (from *source) find(template *schemas.Template) (index, offset int, found bool) {
	number, numbered := from.port.Int()
	index, count := -1, 0
	for i, port := range template.Ports {
		first := cmp.Or(port.ContainerPort, port.HostPort)
		switch {
		case port.Protocol != from.protocol:
		case numbered && first != 0 && number >= first && number < first+port.Size():
			return i, number - first, true
		case port.Name == string(from.port):
			return i, 0, true
		default:
			index, count = i, count+1
		}
	}
	if numbered {
		return -1, 0, !template.HostNetwork
	}
	return index, 0, from.port == "" && count == 1
}

// Trouble says why it has, or would have, no endpoints whatever its tasks do.
func (from *source) Trouble(s *state.State) string {
	if from.service.group != "" {
		return from.service.trouble(s)
	}
	for _, key := range from.apps {
		app := s.LiveApp(key)
		if app == nil {
			return "there is no such app; apply it, or correct the name"
		}
		if _, _, found := from.find(&app.Revision.Template); !found {
			var names []string
			for _, port := range app.Revision.Template.Ports {
				if port.Protocol == from.protocol {
					names = append(names, port.Name)
				}
			}
			if len(names) == 0 {
				return fmt.Sprintf("the app %s has no %s port; add one to its ports", key.Name, from.protocol)
			}
			return fmt.Sprintf("that is not one port of the app %s; set port to one of: %s", key.Name, strings.Join(names, ", "))
		}
	}
	return from.trouble
}

// inTraffic is true also of a task on a node that is silent or lost, which may have lost only its link to the centre.
func inTraffic(task *state.Task) bool {
	return task.Status.Ready && !task.Stopping() && !task.Orphan && !task.Node.Removed && task.Node.Resource != nil
}

func (from *source) endpoints(s *state.State) []Endpoint {
	var endpoints []Endpoint
	if from.service.group != "" {
		endpoints = from.service.endpoints(s)
	}
	for _, key := range from.apps {
		if app := s.Apps[key]; app != nil {
			if !app.Deleted {
				endpoints = append(endpoints, from.appPods(s, app)...)
			}
			for _, task := range app.Tasks {
				if index, offset, found := from.find(&task.Revision.Template); found && inTraffic(task) {
					endpoints = append(endpoints, from.endpoint(s, task, index, offset))
				}
			}
		}
	}
	slices.SortFunc(endpoints, func(a, b Endpoint) int { return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Task, b.Task)) })
	return endpoints
}

func (from *source) endpoint(s *state.State, task *state.Task, index, offset int) Endpoint {
	node, template := task.Node, &task.Revision.Template
	e := Endpoint{Task: task.ID, Site: node.ID.Site, Host: node.ID.Host, Doubtful: node.State != schemas.NodeReady}
	if index < 0 {
		e.Port, _ = from.port.Int()
		return e
	}
	port, published := template.Ports[index], task.Placement.HostPorts[index]+offset
	e.Port = cmp.Or(port.ContainerPort, published)
	line := node.Line(state.LinesOf(template)[0])
	if port.Private || line < 0 {
		return e
	}
	address := node.Resource.Lines[line].Address
	if port.HostIP != "" {
		// A tenant chooses this, and must not have a gateway dial what it likes.
		if own, _ := netip.ParseAddr(port.HostIP); !slices.Contains(node.Addresses(), own) {
			return e
		}
		address = port.HostIP
	} else if lan := node.LAN().Addr(); lan.IsValid() && !lan.IsLoopback() && len(template.ISPs) == 0 {
		e.LAN = netip.AddrPortFrom(lan, uint16(published))
	}
	ip, _ := netip.ParseAddr(address) // the door has checked it
	e.Line = netip.AddrPortFrom(ip.Unmap(), uint16(published))
	e.Seen = node.Resource.SeenAt == address || !ip.IsLoopback() && Vouched(s, node.ID.Site)
	return e
}

// Vouched reports whether the operator has said that a site has no NAT between it and the centre.
func Vouched(s *state.State, site string) bool {
	return s.SiteLabels[site][schemas.LabelDirect] == "true"
}
