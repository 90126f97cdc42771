package kinds

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	yearSeconds      = 365 * daySeconds
	maxScheduleBytes = 256
	maxTargetPercent = 1000
)

func admitJob(spec *schemas.AppSpec, errs *FieldErrors) {
	const path Path = "spec.job"
	job := spec.Job
	if job == nil {
		return
	}
	if errs.checkRange(path.Field("completions"), job.Completions, 0, MaxReplicas) && job.Completions > 0 && spec.Replicas == nil {
		errs.add(path.Field("completions"), "is only for a job with replicas", "remove it: with perSite or everyNode, each task completes once")
	}
	if job.BackoffLimit != nil {
		errs.checkRange(path.Field("backoffLimit"), *job.BackoffLimit, 0, math.MaxInt32)
	}
	dropDefault(&job.BackoffLimit, schemas.DefaultBackoffLimit)
	errs.checkRange(path.Field("activeDeadlineSeconds"), job.ActiveDeadlineSeconds, 0, yearSeconds)
	errs.checkRange(path.Field("startingDeadlineSeconds"), job.StartingDeadlineSeconds, 0, yearSeconds)
	switch job.ConcurrencyPolicy {
	case "", schemas.ConcurrencyReplace:
	case "Forbid":
		job.ConcurrencyPolicy = ""
	default:
		errs.add(path.Field("concurrencyPolicy"), fmt.Sprintf("%.80q is not supported, as a job has one run at a time", job.ConcurrencyPolicy), "use Forbid or Replace")
	}
	admitSchedule(path, job, errs)
	s := spec.Strategy
	for _, field := range given([]string{"strategy", "minReadySeconds", "progressDeadlineSeconds", "autoscale"},
		s.Type != "" || s.RollingUpdate != schemas.RollingUpdate{} || s.Waves != nil || s.MaxPulls != 0 || s.AutoRollback != nil,
		spec.MinReadySeconds != 0, spec.ProgressDeadlineSeconds != 0, spec.Autoscale != nil) {
		errs.add(Path("spec").Field(field), "has no effect on a job", "remove it")
	}
}

func admitSchedule(path Path, job *schemas.JobSpec, errs *FieldErrors) {
	if job.Schedule == "" {
		for _, field := range given([]string{"timeZone", "concurrencyPolicy", "startingDeadlineSeconds"},
			job.TimeZone != "", job.ConcurrencyPolicy != "", job.StartingDeadlineSeconds != 0) {
			errs.add(path.Field(field), "has no effect without a schedule", "add one, or remove it")
		}
		return
	}
	job.Schedule = strings.Join(strings.Fields(job.Schedule), " ")
	if job.TimeZone == "UTC" || job.TimeZone == "Etc/UTC" {
		job.TimeZone = ""
	}
	if _, err := zone(job.TimeZone); err != nil {
		errs.check(path.Field("timeZone"), err)
		return
	}
	if len(job.Schedule) > maxScheduleBytes {
		errs.add(path.Field("schedule"), "is too long", fmt.Sprintf("keep it within %d bytes", maxScheduleBytes))
		return
	}
	next, err := Schedule(job)
	every, repeats := strings.CutPrefix(job.Schedule, "@every ")
	switch period, _ := time.ParseDuration(every); {
	case err != nil:
		errs.check(path.Field("schedule"), err)
	case repeats && period < time.Second:
		errs.add(path.Field("schedule"), every+" is under a second", `write a longer time, as in "@every 10m"`)
	case next(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero(): // the search covers five years, and so a leap day
		errs.add(path.Field("schedule"), fmt.Sprintf("%q is never due", job.Schedule), "name a day that exists, or set suspend: true")
	}
}

func admitAutoscale(spec *schemas.AppSpec, errs *FieldErrors) {
	const path Path = "spec.autoscale"
	a, most := spec.Autoscale, MaxReplicas
	if a == nil {
		return
	}
	if spec.EveryNode {
		errs.add(path, "cannot be set together with everyNode", "give the app replicas or perSite")
	}
	if spec.PerSite != nil {
		most = maxPerSite
	}
	if a.MinReplicas == 0 {
		a.MinReplicas = 1
	}
	if a.MaxReplicas == 0 {
		errs.add(path.Field("maxReplicas"), "is required", "say how far the app may grow")
	} else if errs.checkRange(path.Field("minReplicas"), a.MinReplicas, 1, most) {
		errs.checkRange(path.Field("maxReplicas"), a.MaxReplicas, a.MinReplicas, most)
	}
	traffic := bandwidthMeasure
	traffic.name = "targetBandwidth"
	traffic.admit(path, &a.TargetBandwidth, errs)
	switch cpu := path.Field("targetCPUUtilizationPercentage"); {
	case a.TargetCPUPercent == 0 && a.TargetBandwidth == "":
		errs.add(path, "has no target", "add targetCPUUtilizationPercentage or targetBandwidth")
	case a.TargetCPUPercent != 0 && errs.checkRange(cpu, a.TargetCPUPercent, 1, maxTargetPercent) && spec.Resources.CPU == "":
		errs.add(cpu, "is a share of spec.resources.cpu, which is not set", "say how much cpu a task needs")
	}
	if a.ScaleDownAfterSeconds != nil {
		errs.checkRange(path.Field("scaleDownAfterSeconds"), *a.ScaleDownAfterSeconds, 0, daySeconds)
	}
	dropDefault(&a.ScaleDownAfterSeconds, schemas.DefaultScaleDownAfterSeconds)
}
