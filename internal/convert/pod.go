package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// maxAmount keeps the sum of thousands of amounts within an int64.
const maxAmount = 1 << 50

// Pod is an app of one replica that is placed as the pod would be. It is not admitted,
// as Kubernetes allows amounts, names and protocols that Skerry would not run.
// With a node, it asks for that one, so that a plan says whether it fits there.
func Pod(pod *corev1.Pod, node string) (schemas.Manifest, kinds.FieldErrors) {
	spec := schemas.AppSpec{Replicas: new(1), NodeSelector: pod.Spec.NodeSelector, Ports: hostPorts(&pod.Spec)}
	// These have the same JSON in both.
	constraints, _ := json.Marshal(corev1.PodSpec{
		Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
		Priority: pod.Spec.Priority, PreemptionPolicy: pod.Spec.PreemptionPolicy,
	})
	_ = json.Unmarshal(constraints, &spec)
	if node != "" {
		pin(&spec, node)
	}

	errs := kinds.CheckConstraints(&spec)
	if pod.Name = cmp.Or(pod.Name, pod.GenerateName); pod.Name == "" {
		errs = append(errs, kinds.FieldError{Path: "metadata.name", Problem: "is required", Remedy: "give the Pod a name, such as web"})
	}
	if len(pod.Spec.Containers) == 0 {
		errs = append(errs, kinds.FieldError{Path: "spec.containers", Problem: "is required", Remedy: "add a container with an image"})
	} else {
		spec.Image, spec.Command = pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command
	}
	var amountErrs kinds.FieldErrors
	spec.Resources, amountErrs = requests(pod)
	// What belongs to its node does not move when that is lost.
	for _, owner := range pod.OwnerReferences {
		if owner.Kind == "DaemonSet" || owner.Kind == "Node" {
			spec.WhenDisconnected = schemas.DisconnectedKeep
		}
	}

	encoded, _ := json.Marshal(spec) // strings and numbers always encode
	return schemas.Manifest{
		APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Spec: encoded,
		Metadata: schemas.Metadata{Name: pod.Name, Namespace: cmp.Or(pod.Namespace, schemas.DefaultTenant), Labels: pod.Labels},
	}, append(errs, amountErrs...)
}

func hostPorts(pod *corev1.PodSpec) []schemas.Port {
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	var ports []schemas.Port
	for _, container := range slices.Concat(sidecars, pod.Containers) {
		for _, from := range container.Ports {
			port := schemas.Port{Name: fmt.Sprint("port-", len(ports)), HostPort: int(from.HostPort), Protocol: cmp.Or(schemas.Protocol(from.Protocol), schemas.TCP)}
			if pod.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, int(from.ContainerPort))
			}
			if ip, err := netip.ParseAddr(from.HostIP); err == nil && !ip.IsUnspecified() {
				port.HostIP = ip.String()
			}
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// requests is what the scheduler counts: the containers and sidecars together, or the largest init container.
func requests(pod *corev1.Pod) (r schemas.Requests, errs kinds.FieldErrors) {
	// The API server would have done this.
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			asked := &containers[i].Resources
			defaulted := corev1.ResourceList{}
			maps.Copy(defaulted, asked.Limits)
			maps.Copy(defaulted, asked.Requests)
			asked.Requests = defaulted
		}
	}
	for name, amount := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		if amount.Sign() < 0 || amount.CmpInt64(maxAmount/1000) > 0 && name == corev1.ResourceCPU || amount.CmpInt64(maxAmount) > 0 {
			errs = append(errs, kinds.FieldError{Path: "spec.containers", Problem: fmt.Sprintf("ask for %.40s of %s", &amount, name), Remedy: "write an amount that a node could have"})
		}
		switch quantity := schemas.Quantity(amount.String()); {
		case name == corev1.ResourceCPU:
			r.CPU = quantity
		case name == corev1.ResourceMemory:
			r.Memory = quantity
		case name == corev1.ResourceEphemeralStorage:
			r.Disk = quantity
		case !schemas.IsExtended(string(name)):
			errs = append(errs, kinds.FieldError{
				Path: "spec.containers", Problem: fmt.Sprintf("ask for %.80q, which is not a resource", name),
				Remedy: "use cpu, memory, ephemeral-storage, or an extended one such as nvidia.com/gpu",
			})
		case r.Extended == nil:
			r.Extended = map[string]schemas.Quantity{string(name): quantity}
		default:
			r.Extended[string(name)] = quantity
		}
	}
	return r, errs
}

func bounded(amount resource.Quantity, scale resource.Scale) int64 {
	if amount.Cmp(*resource.NewScaledQuantity(maxAmount, scale)) > 0 {
		return maxAmount
	}
	return max(amount.ScaledValue(scale), 0)
}
