package kinds

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const portsPath Path = "spec.ports"

// MaxPorts bounds an app's ports, where a block counts as one.
const MaxPorts = 32

const lastPort = 65535

func admitPorts(ports []schemas.Port, errs *FieldErrors) {
	if !errs.checkCount(portsPath, len(ports), MaxPorts) {
		return
	}
	before := len(*errs)
	for i := range ports {
		admitPort(portsPath.Index(i), &ports[i], errs)
	}
	if len(*errs) > before {
		return
	}
	for i := range ports {
		checkClash(ports, i, errs)
	}
}

func admitPort(path Path, port *schemas.Port, errs *FieldErrors) {
	admitProtocol(path, &port.Protocol, errs)

	inRange := func(field string, n int) bool { return n != 0 && errs.checkRange(path.Field(field), n, 1, lastPort) }
	container, host, block := inRange("containerPort", port.ContainerPort), inRange("hostPort", port.HostPort), inRange("count", port.Count)
	switch {
	case block && container:
		errs.add(path.Field("count"), "cannot be set together with containerPort", "remove containerPort, as a block is mapped one to one")
	case block && host && port.Span(port.HostPort).Last > lastPort:
		errs.add(path.Field("count"), fmt.Sprintf("%d ports from %d run past %d", port.Count, port.HostPort, lastPort), "lower hostPort or count")
	case port.Count == 1:
		port.Count = 0 // the same as none
	}

	if port.Private && (port.HostPort != 0 || port.HostIP != "") {
		errs.add(path.Field("private"), "cannot be set together with hostPort or hostIP, as a private port is not published", "remove one of them")
	}

	switch ip, err := netip.ParseAddr(port.HostIP); {
	case port.HostIP == "":
	case err != nil || ip.Zone() != "":
		errs.add(path.Field("hostIP"), fmt.Sprintf("%.80q is not an IP address", port.HostIP), "write one of the node's, such as 127.0.0.1")
	case ip.IsUnspecified():
		port.HostIP = "" // the same as none
	case port.HostPort == 0:
		errs.add(path.Field("hostIP"), "is only for a fixed port", "add hostPort, or remove it")
	default:
		port.HostIP = ip.String()
	}

	switch number := cmp.Or(port.ContainerPort, port.HostPort); {
	case port.Name != "":
		errs.check(path.Field("name"), schemas.CheckName(port.Name))
	case number != 0:
		port.Name = fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), number)
	default:
		errs.add(path.Field("name"), "is required for a port with no number", "add one such as http, which the task sees as PORT_HTTP")
	}
}

// checkClash reports the first earlier port with which ports[i] cannot coexist.
func checkClash(ports []schemas.Port, i int, errs *FieldErrors) {
	port := ports[i]
	for j, other := range ports[:i] {
		switch {
		case overlap(port, port.HostPort, other, other.HostPort):
			errs.add(portsPath.Index(i).Field("hostPort"),
				fmt.Sprintf("%s overlaps %s of %s", port.Span(port.HostPort), other.Span(other.HostPort), portsPath.Index(j)),
				"change one, or leave hostPort out to have it picked")
		case overlap(port, insidePort(port), other, insidePort(other)):
			field := "containerPort"
			if port.ContainerPort == 0 {
				field = "hostPort"
			}
			errs.add(portsPath.Index(i).Field(field),
				fmt.Sprintf("%s in the container is also used by %s", port.Span(insidePort(port)), portsPath.Index(j)),
				"list each container port once")
		case port.Variable() == other.Variable():
			errs.add(portsPath.Index(i).Field("name"),
				fmt.Sprintf("%q also names %s", port.Name, portsPath.Index(j)), "give each port its own name")
		default:
			continue
		}
		return
	}
}

func checkHostNetwork(spec *schemas.AppSpec, errs *FieldErrors) {
	if !spec.HostNetwork || len(spec.Ports) > MaxPorts {
		return
	}
	for i, port := range spec.Ports {
		if port.ContainerPort != 0 && port.HostPort != 0 && port.ContainerPort != port.HostPort {
			errs.add(portsPath.Index(i).Field("hostPort"), "differs from containerPort, but with hostNetwork no port is mapped", "remove one of them")
		}
		if port.Private {
			errs.add(portsPath.Index(i).Field("private"), "cannot hold with hostNetwork, where the program listens on the node itself", "remove one of them")
		}
		if port.HostIP != "" {
			errs.add(portsPath.Index(i).Field("hostIP"), "has no effect with hostNetwork", "remove it, and have the program listen on that address")
		}
	}
}

// insidePort is the (first) port in the container, or 0 if placement picks it.
func insidePort(port schemas.Port) int { return cmp.Or(port.ContainerPort, port.HostPort) }

func overlap(a schemas.Port, aFirst int, b schemas.Port, bFirst int) bool {
	return aFirst != 0 && bFirst != 0 && a.Span(aFirst).Overlaps(b.Span(bFirst))
}
