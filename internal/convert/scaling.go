package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// autoscaler has the fields of every version of HorizontalPodAutoscaler.
type autoscaler struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		autoscalingv2.HorizontalPodAutoscalerSpec `json:",inline"`

		CPU     int32 `json:"targetCPUUtilizationPercentage"`
		Metrics []struct {
			autoscalingv2.MetricSpec `json:",inline"`

			Resource struct {
				autoscalingv2.ResourceMetricSource `json:",inline"`

				Percent int32             `json:"targetAverageUtilization"`
				Amount  resource.Quantity `json:"targetAverageValue"`
			} `json:"resource"`
		} `json:"metrics"`
	} `json:"spec"`
}

const (
	usualCPUPercent  = 80
	maxCPUPercent    = 1000
	maxWindowSeconds = 3600
)

func (b *batch) autoscaler(o *object) {
	o.unstored()
	spec := o.at("spec")
	leaveOut := func(at *field, why, remedy string) {
		o.take()
		at.warn(o.title()+" is left out, as "+why, remedy)
	}
	ref := spec.at("scaleTargetRef").take()
	target := b.named[objectKey{ref.at("kind").value, o.tenant, ref.at("name").value}]
	if target == nil || target.app == nil || target.app.EveryNode || target.app.Job != nil || target.app.Autoscale != nil {
		leaveOut(ref, "it names no workload of this apply that it could scale", "apply it together with its workload")
		return
	}
	a, scale := target.app, schemas.Autoscale{MinReplicas: 1, TargetCPUPercent: usualCPUPercent}
	spec.copyTo(&scale)
	spec.at("targetCPUUtilizationPercentage").between(1, maxCPUPercent)
	if metrics := spec.at("metrics"); len(metrics.parts) > 0 {
		if scale.TargetCPUPercent = cpuTarget(metrics); scale.TargetCPUPercent == 0 {
			leaveOut(metrics, "it has no target for the utilization of cpu", "add one; an App's autoscale can also follow bandwidth")
			return
		}
	}
	if a.Resources.CPU == "" {
		leaveOut(ref, target.title()+" requests no cpu to measure its use against", "add resources.requests.cpu to its first container")
		return
	}
	spec.at("behavior", "scaleDown", "stabilizationWindowSeconds").copyTo(&scale.ScaleDownAfterSeconds)
	spec.at("minReplicas").between(1, kinds.MaxReplicas)
	spec.at("behavior", "scaleDown", "stabilizationWindowSeconds").between(0, maxWindowSeconds)
	if scale.MaxReplicas < scale.MinReplicas || scale.MaxReplicas > kinds.MaxReplicas {
		spec.at("maxReplicas").fail("is missing or out of range", fmt.Sprintf("use a number from minReplicas to %d", kinds.MaxReplicas))
	}
	if o.Errors == nil {
		a.Autoscale, a.Replicas = &scale, new(min(max(target.at("spec", "replicas").number(1), scale.MinReplicas), scale.MaxReplicas))
	}
}

// cpuTarget reads the metric that is a percentage of the cpu requested, or gives 0.
func cpuTarget(metrics *field) int {
	for _, metric := range metrics.parts {
		source := metric.at("resource")
		for _, percent := range []*field{source.at("target", "averageUtilization"), source.at("targetAverageUtilization")} {
			if source.at("name").value == "cpu" && percent.present {
				metric.take()
				return percent.between(1, maxCPUPercent)
			}
		}
	}
	return 0
}

// budget has a PodDisruptionBudget narrow that of the apps that it selects. An app has one, for updates and drains alike.
func (b *batch) budget(o *object) {
	o.unstored()
	spec := o.at("spec")
	var selector metav1.LabelSelector
	spec.at("selector").copyTo(&selector)
	apps := b.selected(spec.at("selector"), selector)
	if !spec.at("selector").present || len(apps) == 0 {
		o.take().at("kind").warn(o.title()+" is left out, as it selects no workload of this apply", "apply it together with its workload")
		return
	}
	bound := spec.at("maxUnavailable")
	if !bound.present {
		bound = spec.at("minAvailable")
	}
	if !sharePattern.MatchString(bound.text()) {
		bound.fail("must be a number of pods", "write one such as 1 or 25%")
		return
	}
	for _, a := range apps {
		replicas := a.object.at("spec", "replicas").number(1)
		if a.Autoscale != nil {
			replicas = a.Autoscale.MinReplicas
		}
		allowed := kinds.Amount(schemas.IntOrString(bound.value), replicas, true)
		if bound.name == "minAvailable" {
			allowed = max(replicas-allowed, 0)
		}
		update := &a.Strategy.RollingUpdate
		own := kinds.Amount(cmp.Or(update.MaxUnavailable, usualShare), replicas, false)
		// With no task to spare, an update could never begin unless a successor can start beside its task.
		beside := update.MaxSurge != "0" && !a.pinned() && !slices.ContainsFunc(a.Ports, func(p schemas.Port) bool { return p.HostPort != 0 })
		switch counted := !a.EveryNode && a.Job == nil && len(apps) == 1; {
		case !counted || a.Strategy.Type == schemas.StrategyRecreate || allowed == 0 && !beside:
			bound.warn("is left out for "+a.object.title(), "drains go by the app's own strategy")
		case own > allowed || allowed == 0:
			update.MaxUnavailable = schemas.IntOrString(strconv.Itoa(allowed))
		}
	}
}

var sharePattern = regexp.MustCompile(`^[0-9]{1,5}%?$`)
