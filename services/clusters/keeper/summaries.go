package keeper

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

func resourcesOf(list corev1.ResourceList) schemas.Resources {
	return schemas.Resources{CPUMillis: list.Cpu().MilliValue(), MemoryBytes: list.Memory().Value(), DiskBytes: list.StorageEphemeral().Value()}
}

type node struct {
	// open is set if it is ready, and takes Pods that tolerate nothing.
	open     bool
	capacity schemas.Resources
}

func nodeOf(n *corev1.Node) node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
	return node{open: ready && !tainted && !n.Spec.Unschedulable, capacity: resourcesOf(n.Status.Allocatable)}
}

type pod struct {
	node     unique.Handle[string]
	requests schemas.Resources
	// deployment is set only with trouble.
	deployment, trouble string
	unschedulable       bool
}

// passing are the reasons for which a container waits as it usually does.
var passing = []string{"", "ContainerCreating", "PodInitializing"}

func podOf(p *corev1.Pod) pod {
	summary := pod{node: unique.Make(p.Spec.NodeName), requests: resourcesOf(resource.PodRequests(p, resource.PodResourcesOptions{}))}
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			summary.unschedulable, summary.trouble = true, cmp.Or(c.Message, c.Reason)
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && summary.trouble == "" && !slices.Contains(passing, waiting.Reason) {
			summary.trouble = strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	// A ReplicaSet is named after its Deployment and the hash of its template.
	for _, owner := range p.OwnerReferences {
		deployment, hashed := strings.CutSuffix(owner.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		if owner.Kind == "ReplicaSet" && hashed && summary.trouble != "" && p.DeletionTimestamp == nil {
			summary.deployment, summary.trouble = deployment, report.Text(summary.trouble, bundle.MaxErrorBytes)
			return summary
		}
	}
	return pod{node: summary.node, requests: summary.requests}
}

type deployment struct {
	bundle.Deployment
	uid        types.UID
	generation int64
}

func deploymentOf(d *appsv1.Deployment) deployment {
	summary := deployment{uid: d.UID, generation: d.Generation, Deployment: bundle.Deployment{
		Namespace: d.Namespace, Name: d.Name, Observed: d.Status.ObservedGeneration >= d.Generation,
		Replicas: int(d.Status.Replicas), Updated: int(d.Status.UpdatedReplicas), Ready: int(d.Status.ReadyReplicas),
	}}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue ||
			c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse && summary.Trouble == "" {
			summary.Trouble = report.Text(cmp.Or(c.Message, c.Reason), bundle.MaxErrorBytes)
		}
	}
	return summary
}

func deploymentFrom(live *unstructured.Unstructured) deployment {
	var d appsv1.Deployment
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &d) // the API server made it
	return deploymentOf(&d)
}
