package convert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skerry-edge/skerry/schemas"
)

// Bounds on the work for one Service or PodDisruptionBudget.
const (
	maxSelected     = 32
	maxServicePorts = 32
)

const lastPort = 65535

// portTarget is the port of an app that one of a Service's leads to.
type portTarget struct {
	schemas.ServicePort
	app    *app
	number int
}

// selected has the apps of o's tenant whose tasks a selector matches.
func (b *batch) selected(from *field, selector metav1.LabelSelector) (apps []*app) {
	matcher, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		from.fail(fmt.Sprintf("is not a selector: %.200q", err), "check its keys, values and operators")
		return nil
	}
	candidates := b.apps[label{tenant: from.object.tenant}]
	for key, value := range selector.MatchLabels {
		if having := b.apps[label{from.object.tenant, key, value}]; len(having) < len(candidates) {
			candidates = having
		}
	}
	for _, a := range candidates {
		if !matcher.Matches(labels.Set(a.object.meta.Labels)) {
			continue
		}
		if apps = append(apps, a); len(apps) > maxSelected {
			from.fail(fmt.Sprintf("selects more than %d workloads", maxSelected), "add a label that narrows it")
			return nil
		}
	}
	return apps
}

func (b *batch) service(o *object) {
	from := o.at("spec")
	from.enter()
	kind, selector := from.at("type").choice("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"), from.at("selector").take()
	if kind != "ExternalName" && len(selector.parts) == 0 {
		o.take().at("kind").warn(o.title()+" is left out, as it has no selector and Endpoints are not read", "give it one, or use type: ExternalName for a host elsewhere")
		return
	}
	o.metadata()
	o.origins[specPath] = from
	serviceAnnotations(o.at("metadata", "annotations"))
	if from.at("clusterIP").value == "None" || o.stored {
		for _, name := range []string{"clusterIP", "clusterIPs", "ipFamilies", "healthCheckNodePort", "allocateLoadBalancerNodePorts"} {
			from.at(name).take()
		}
	}
	spec := schemas.ServiceSpec{PublishNotReadyAddresses: from.at("publishNotReadyAddresses").flag()}
	if kind == "ExternalName" {
		if spec.ExternalName = from.at("externalName").text(); spec.ExternalName == "" {
			from.at("externalName").fail("is required", "name the host that the Service stands for")
			return
		}
		from.at("ports").take() // Kubernetes does nothing with them either
		b.admitNetwork(o, &spec)
		return
	}
	apps := b.serviceSelector(selector, &spec)
	public := kind != "ClusterIP"
	if public && len(apps) == 0 {
		from.at("type").warn("publishes nothing, as "+o.title()+" selects no workload of this apply", "apply it together with its workload, whose ports otherwise stay private")
	} else if kind == "LoadBalancer" {
		from.at("type").warn("no load balancer is made", noRoutes)
	}
	if ports := from.at("ports"); len(ports.parts) > maxServicePorts {
		ports.fail(fmt.Sprintf("has %d entries", len(ports.parts)), fmt.Sprintf("use at most %d", maxServicePorts))
		return
	}
	for _, each := range from.at("ports").parts {
		if port, ok := servicePort(each, apps, public); ok {
			o.origins[specPath.Field("ports").Index(len(spec.Ports))], spec.Ports = each, append(spec.Ports, port)
		}
	}
	b.admitNetwork(o, &spec)
}

// serviceSelector returns the apps of this apply that a Service selects.
func (b *batch) serviceSelector(selector *field, spec *schemas.ServiceSpec) []*app {
	first := selector.parts[0]
	if len(selector.parts) == 1 && strings.TrimPrefix(first.name, "batch.kubernetes.io/") == "job-name" {
		spec.App, first.object.origins["spec.app"] = first.value, first
		if job := b.named[objectKey{"Job", first.object.tenant, spec.App}]; job != nil && job.app != nil {
			return []*app{job.app}
		}
		return nil
	}
	for _, label := range selector.parts {
		if slices.Contains(controllerLabels, label.name) {
			label.warn("is a label that no task gets, so the name stands for none", "use a label of the pod's template, and reach one replica as APP-0.SERVICE")
		}
	}
	spec.Selector = selector.pairs()
	return b.selected(selector, metav1.LabelSelector{MatchLabels: spec.Selector})
}

// serviceAnnotations are mostly for a cloud's load balancer.
func serviceAnnotations(annotations *field) {
	for _, a := range annotations.parts {
		if a.name == "service.beta.kubernetes.io/load-balancer-source-ranges" {
			a.lose(losses["loadBalancerSourceRanges"])
		} else if !hasPrefix(a.name, serverAnnotations) {
			a.lose(loss{})
		}
	}
}

// servicePort reads one, and adds its target to the apps.
func servicePort(from *field, apps []*app, public bool) (port schemas.ServicePort, ok bool) {
	if port.Protocol = schemas.Protocol(from.at("protocol").choice("TCP", "UDP", "SCTP")); port.Protocol == "SCTP" {
		from.lose(loss{instead: "a Service has only TCP and UDP ports"})
		return port, false
	}
	target := from.at("targetPort").take()
	if target.value == "" || target.value == "0" {
		target = from.at("port")
	}
	port.Name, port.Port, port.TargetPort = from.at("name").text(), from.at("port").number(0), schemas.IntOrString(target.value)
	number, numbered := port.TargetPort.Int()
	if target.value == "" || numbered && (number < 1 || number > lastPort) {
		target.fail("is not a port", "write a number from 1 to 65535")
		return port, false
	}
	if port.Name != "" && schemas.CheckName(port.Name) != nil {
		from.at("name").fail("is not a valid name", "use lower-case letters, digits and '-'")
		return port, false
	}
	fixed := from.at("nodePort").between(0, lastPort)
	for _, a := range apps {
		if !numbered {
			number = a.portNumbers[target.value]
		}
		if number == 0 {
			target.warn(fmt.Sprintf("%s has no port named %.80q", a.object.title(), target.value), "name one of its ports so, or write a number")
			continue
		}
		own := a.addPort(schemas.Port{Name: port.Name, ContainerPort: number, Protocol: port.Protocol, Private: !public && fixed == 0 && !a.HostNetwork}, from)
		if !numbered && own.Name != target.value {
			port.TargetPort = schemas.IntOrString(strconv.Itoa(number)) // the app's port has not kept that name
		}
		from.object.targets = append(from.object.targets, portTarget{port, a, number})
		a.fixPort(own, fixed, len(apps) == 1, from)
		declared := func(p schemas.Port) bool { return p.ContainerPort == port.Port && p.Protocol == port.Protocol }
		if number != port.Port && (a.HostNetwork || slices.ContainsFunc(a.Ports, declared)) {
			from.at("port").warn(fmt.Sprintf("does not lead to %d for %s, which uses the host's network or has that port itself", number, a.object.title()), "have its clients use the targetPort")
		}
	}
	return port, true
}

// fixPort gives one of an app's ports the host port that it must have, or may.
func (a *app) fixPort(port *schemas.Port, nodePort int, alone bool, from *field) {
	if a.HostNetwork {
		port.HostPort = port.ContainerPort
	}
	// Tasks that want one fixed port cannot share a node, which matters only if there are several to place.
	single := alone && (a.EveryNode || a.Autoscale == nil && (a.Replicas == nil || *a.Replicas <= 1))
	if nodePort != 0 && single && port.HostPort == 0 {
		port.HostPort = nodePort
	}
	if nodePort != 0 && port.HostPort != nodePort && !from.object.stored {
		from.at("nodePort").warn("is left out for "+a.object.title()+", whose tasks have other host ports", "write hostPort in the container, if each task may have a node to itself")
	}
}
