package convert

import (
	"fmt"
	"strconv"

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
	o.unstored()
	spec := o.at("spec")
	spec.enter()
	var apps []*app
	if selector := spec.at("selector"); len(selector.parts) > 0 {
		apps = b.selected(selector, metav1.LabelSelector{MatchLabels: selector.take().pairs()})
	}
	if len(apps) == 0 {
		if ranges := spec.at("loadBalancerSourceRanges"); ranges.asks() {
			ranges.lose(ranges.loss())
		}
		o.take().at("kind").warn(o.title()+" is left out, as it selects no workload of this apply, and its name does not resolve yet", "apply it together with its workload, to publish its ports")
		return
	}
	o.at("kind").warn("the name of "+o.title()+" does not resolve yet, and its ports are published on each task's node, for all who can reach that", noRoutes)
	for _, a := range apps {
		a.inside = nil
	}
	if kind := spec.at("type"); kind.choice("ClusterIP", "NodePort", "LoadBalancer", "ExternalName") == "LoadBalancer" {
		kind.warn("no load balancer is made", noRoutes)
	}
	serviceAnnotations(o.at("metadata", "annotations"))
	if spec.at("clusterIP").value == "None" || o.stored {
		for _, name := range []string{"clusterIP", "clusterIPs", "ipFamilies", "healthCheckNodePort", "allocateLoadBalancerNodePorts"} {
			spec.at(name).take()
		}
	}
	if ports := spec.at("ports"); len(ports.parts) > maxServicePorts {
		ports.fail(fmt.Sprintf("has %d entries", len(ports.parts)), fmt.Sprintf("use at most %d", maxServicePorts))
		return
	}
	for _, port := range spec.at("ports").parts {
		servicePort(port, apps)
	}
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

func servicePort(from *field, apps []*app) {
	if from.at("protocol").choice("TCP", "UDP", "SCTP") == "SCTP" {
		from.lose(loss{instead: "only TCP and UDP ports are published"})
		return
	}
	target := from.at("targetPort").take()
	if port := from.at("port").take(); target.value == "" || target.value == "0" {
		target = port
	}
	number, err := strconv.Atoi(target.value)
	if target.value == "" || err == nil && (number < 1 || number > lastPort) {
		target.fail("is not a port", "write a number from 1 to 65535")
		return
	}
	name, fixed := from.at("name").text(), from.at("nodePort").between(0, lastPort)
	if name != "" && schemas.CheckName(name) != nil {
		from.at("name").fail("is not a valid name", "use lower-case letters, digits and '-'")
		return
	}
	for _, a := range apps {
		if err != nil {
			number = a.portNumbers[target.value]
		}
		if number == 0 {
			target.warn(fmt.Sprintf("%s has no port named %.80q", a.object.title(), target.value), "name one of its ports so, or write a number")
			continue
		}
		port := a.publish(schemas.Port{Name: name, ContainerPort: number, Protocol: schemas.Protocol(from.at("protocol").value)}, from)
		if a.HostNetwork {
			port.HostPort = number
		}
		// Tasks that want one fixed port cannot share a node, which matters only if there are several to place.
		single := len(apps) == 1 && (a.EveryNode || a.Autoscale == nil && (a.Replicas == nil || *a.Replicas <= 1))
		if fixed != 0 && single && port.HostPort == 0 {
			port.HostPort = fixed
		}
		if fixed != 0 && port.HostPort != fixed && !from.object.stored {
			from.at("nodePort").warn("is left out for "+a.object.title()+", whose tasks have other host ports", "write hostPort in the container, if each task may have a node to itself")
		}
	}
}
