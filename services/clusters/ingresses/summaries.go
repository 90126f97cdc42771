package ingresses

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// ingress is what the agent keeps of one. asks is nil unless it is marked.
type ingress struct {
	asks   *state.Ingress
	status string
}

func summariseIngress(given *networkingv1.Ingress) ingress {
	summary := ingress{status: given.Annotations[schemas.AnnotationStatus]}
	if !convert.Marked(given) || given.DeletionTimestamp != nil {
		return summary
	}
	if spec, err := convert.AttachedIngress(given); err != nil {
		summary.asks = expose.Faulty(given.CreationTimestamp.Time, err.Error())
	} else {
		summary.asks = expose.NewIngress(given.Namespace, given.CreationTimestamp.Time, spec)
	}
	return summary
}

// service has, under the name and the number of each TCP port, the name by which EndpointSlices have it.
type service map[schemas.IntOrString]string

func summariseService(given *corev1.Service) service {
	if given.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	ports := service{}
	for _, port := range given.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			number := strconv.Itoa(int(port.Port))
			ports[schemas.IntOrString(number)], ports[schemas.IntOrString(cmp.Or(port.Name, number))] = port.Name, port.Name
		}
	}
	return ports
}

// slice is an EndpointSlice of the Service NAMESPACE/NAME.
type slice struct {
	service string
	ports   map[string]uint16
	// ready is by the name of the Pod or, where there is none, by the address.
	ready map[string]netip.Addr
}

func summariseSlice(given *discoveryv1.EndpointSlice) slice {
	summary := slice{service: given.Namespace + "/" + given.Labels[discoveryv1.LabelServiceName], ports: map[string]uint16{}, ready: map[string]netip.Addr{}}
	for _, port := range given.Ports {
		if port.Port != nil && *cmp.Or(port.Protocol, new(corev1.ProtocolTCP)) == corev1.ProtocolTCP {
			summary.ports[*cmp.Or(port.Name, new(""))] = uint16(*port.Port)
		}
	}
	for _, endpoint := range given.Endpoints {
		if is := endpoint.Conditions; len(endpoint.Addresses) == 0 || !*cmp.Or(is.Ready, new(true)) || *cmp.Or(is.Terminating, new(false)) {
			continue
		}
		// A slice of names is not checked by the API server, and may spell any address.
		address, err := netip.ParseAddr(endpoint.Addresses[0])
		if err != nil || given.AddressType == discoveryv1.AddressTypeFQDN || !address.IsGlobalUnicast() {
			continue
		}
		name := address.String()
		if endpoint.TargetRef != nil && endpoint.TargetRef.Name != "" {
			name = endpoint.TargetRef.Name
		}
		summary.ready[name] = address
	}
	return summary
}

// pod is a ready one of a Skerry app. The zero value stands for any other.
type pod struct {
	group, name string
	target
}

func summarisePod(given *corev1.Pod) pod {
	app := state.AppKey{Tenant: given.Labels[bundle.LabelTenant], Name: given.Labels[bundle.LabelApp]}
	address, err := netip.ParseAddr(given.Status.PodIP)
	ready := slices.ContainsFunc(given.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
	if err != nil || !address.IsGlobalUnicast() || !ready || given.DeletionTimestamp != nil || given.Namespace != bundle.Namespace(app.Tenant) {
		return pod{}
	}
	summary := pod{state.AppGroup(app), given.Name, target{address: address, ports: map[port]uint16{}, anyPort: !given.Spec.HostNetwork}}
	for _, container := range slices.Concat(given.Spec.InitContainers, given.Spec.Containers) {
		for _, declared := range container.Ports {
			number, udp := strconv.Itoa(int(declared.ContainerPort)), declared.Protocol == corev1.ProtocolUDP
			summary.ports[port{number, udp}], summary.ports[port{cmp.Or(declared.Name, number), udp}] = uint16(declared.ContainerPort), uint16(declared.ContainerPort)
		}
	}
	return summary
}
