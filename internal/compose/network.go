package compose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *service) network() {
	mode := take(&s.NetworkMode)
	switch at := s.at("network_mode"); mode {
	case "", "bridge", "default":
	case "host":
		s.spec.HostNetwork = true
	case "none":
		s.failf(at, "every task has a network, so the service would not be cut off; remove it if that is acceptable")
	default:
		s.failf(at, "%.80q cannot be kept, and traffic would take another way; remove it, or convert without it and make one service a sidecar of the other", mode)
	}
	s.label()
	if s.spec.HostNetwork && len(s.Ports) > 0 {
		s.warnf(s.at("ports"), "is left out, as Docker does with network_mode: host")
		s.Ports = nil
	}
	if s.enclosed() && len(s.Ports) > 0 {
		s.warnf(s.at("ports"), "stays private, as Docker publishes nothing of a service whose networks are all internal")
	}
	s.ports()
	s.expose()
}

func (s *service) ports() {
	for _, from := range take(&s.Ports) {
		at := s.at("ports", portName(from.Published, fmt.Sprint(from.Target), from.Protocol))
		port := schemas.Port{ContainerPort: int(from.Target), HostIP: from.HostIP, Protocol: schemas.Protocol(strings.ToUpper(from.Protocol))}
		if from.Name != "" {
			port.Name = validName(from.Name)
		}
		if port.HostIP == "0.0.0.0" || port.HostIP == "::" {
			port.HostIP = ""
		}
		first, _, ranged := strings.Cut(cmp.Or(from.Published, "0"), "-")
		published, numbered := number(first)
		switch port.HostPort = *published; {
		case !numbered:
			s.failf(at, "%.80q is not a port to publish; write a number", from.Published)
			continue
		case ranged:
			s.warnf(at, "is published on %d, and not on any free one of %s; to have one picked, name only the container's port", port.HostPort, from.Published)
		case port.HostPort == 0 && port.HostIP != "":
			s.failf(at, "a picked port is open on every address, not only on %s; name the port to publish", port.HostIP)
			continue
		}
		from.Name, from.Mode, from.HostIP, from.Target, from.Published, from.Protocol = "", "", "", 0, "", ""
		s.accountFor(&from, s.section, s.key, "ports", append(at.names, "")[0])
		if s.enclosed() {
			s.addPrivate(port, at)
		} else {
			s.addPort(port, at)
		}
	}
	if replicas := s.spec.Replicas; replicas != nil && *replicas > 1 && slices.ContainsFunc(s.spec.Ports, func(p schemas.Port) bool { return p.HostPort != 0 }) {
		s.warnf(s.at("ports"), "each of the %d replicas needs a node of its own for a published port; to have ports picked, name only the container's", *replicas)
	}
}

// addPort makes one block of a range that is mapped one to one.
func (s *service) addPort(port schemas.Port, at *node) {
	path := kinds.Path("spec.ports")
	for i := range s.spec.Ports {
		switch other := &s.spec.Ports[i]; {
		case other.Protocol != port.Protocol:
		case *other == port:
			return
		case other.ContainerPort == port.ContainerPort:
			s.warnf(at, "is left out, as the container's port %d is published already, and can be only once", port.ContainerPort)
			return
		case s.origins[path.Index(i)] == at && port.HostPort == port.ContainerPort && other.HostPort+other.Size() == port.HostPort:
			other.ContainerPort, other.Count = 0, other.Size()+1
			return
		}
	}
	s.origins[path.Index(len(s.spec.Ports))] = at
	s.spec.Ports = append(s.spec.Ports, port)
}

// expose declares single ports. Services reach any port of each other's, so nothing is lost with the rest.
func (s *service) expose() {
	for _, text := range take(&s.Expose) {
		at := s.at("expose", text)
		numbers, protocol, _ := strings.Cut(text, "/")
		first, last, ranged := strings.Cut(numbers, "-")
		port, numbered := number(first)
		if _, ends := number(last); !numbered || ranged && !ends || *port < 1 {
			s.failf(at, "%.80q is not a port to expose; write a number, as in 5432 or 53/udp, or publish it under ports", text)
		} else if !ranged && !s.spec.HostNetwork {
			s.addPrivate(schemas.Port{ContainerPort: *port, Protocol: schemas.Protocol(strings.ToUpper(cmp.Or(protocol, "tcp")))}, at)
		}
	}
}

func (s *service) addPrivate(port schemas.Port, at *node) {
	port.HostPort, port.HostIP, port.Private = 0, "", true
	inside := port.Span(port.ContainerPort)
	declared := func(other schemas.Port) bool {
		return other.Span(cmp.Or(other.ContainerPort, other.HostPort)).Overlaps(inside)
	}
	if len(s.spec.Ports) < kinds.MaxPorts && !slices.ContainsFunc(s.spec.Ports, declared) {
		s.addPort(port, at)
	}
}
