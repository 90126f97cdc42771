package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// maxPorts is more than an app may have.
const maxPorts = 256

// ports adds those of a container. Kubernetes lets them repeat, and names them within each container.
func (a *app) ports(container *field) {
	for _, from := range container.at("ports").parts {
		var port schemas.Port
		if from.at("protocol").value == "SCTP" {
			from.lose(loss{instead: "an app has only TCP and UDP ports"})
			continue
		}
		if from.copyTo(&port); port.ContainerPort == 0 {
			from.at("containerPort").fail("is required", "write the number of the port in the container")
			continue
		}
		if _, named := a.portNumbers[port.Name]; !named {
			a.portNumbers[port.Name] = port.ContainerPort
		}
		if a.HostNetwork {
			port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
		}
		if a.HostNetwork && port.HostIP != "" {
			from.at("hostIP").lose(loss{instead: "on the host's network, the app itself chooses the address that it listens on"})
			port.HostIP = ""
		}
		if port.HostPort == 0 {
			port.HostIP, port.Private = "", true // Kubernetes does not read hostIP either
		}
		a.addPort(port, from)
	}
}

// addPort adds a port, or what it adds to one that is there, and returns that.
func (a *app) addPort(port schemas.Port, from *field) *schemas.Port {
	port.Protocol = cmp.Or(schemas.Protocol(strings.ToUpper(string(port.Protocol))), schemas.TCP)
	if a.variables[port.Variable()] {
		port.Name = "" // Skerry would set that variable for it
	}
	if len(a.Ports) > maxPorts {
		return &port // the app is refused as it is
	}
	var same *schemas.Port
	for i, other := range a.Ports {
		if other.ContainerPort == port.ContainerPort && other.Protocol == port.Protocol {
			same = &a.Ports[i]
		}
		if other.Name == port.Name {
			port.Name = ""
		}
	}
	if same == nil {
		if from.object == a.object {
			a.object.origins[specPath.Field("ports").Index(len(a.Ports))] = from
		}
		a.Ports = append(a.Ports, port)
		return &a.Ports[len(a.Ports)-1]
	}
	same.Name, same.Private = cmp.Or(same.Name, port.Name), same.Private && port.Private
	if same.HostPort == 0 {
		same.HostPort, same.HostIP = port.HostPort, port.HostIP
	} else if port.HostPort != 0 && (port.HostPort != same.HostPort || port.HostIP != same.HostIP) {
		from.at("hostPort").lose(loss{instead: "a port is published only once"})
	}
	return same
}

func portNamed(container *field, name string) int {
	for _, port := range container.at("ports").parts {
		if port.at("name").value == name {
			return port.at("containerPort").number(0)
		}
	}
	return 0
}

// numberPorts has a container's probes and hook give the number of each port that has not kept its name.
func (a *app) numberPorts(c *schemas.ContainerSpec, from *field) {
	var ports []*schemas.IntOrString
	for _, probe := range []*schemas.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe} {
		if probe != nil && probe.HTTPGet != nil {
			ports = append(ports, &probe.HTTPGet.Port)
		}
		if probe != nil && probe.TCPSocket != nil {
			ports = append(ports, &probe.TCPSocket.Port)
		}
	}
	if hook := c.Lifecycle.PreStop; hook != nil && hook.HTTPGet != nil {
		ports = append(ports, &hook.HTTPGet.Port)
	}
	for _, port := range ports {
		name := string(*port)
		n := portNamed(from, name)
		if n != 0 && !slices.ContainsFunc(a.Ports, func(p schemas.Port) bool { return p.Name == name && p.ContainerPort == n }) {
			*port = schemas.IntOrString(strconv.Itoa(n))
		}
	}
}
