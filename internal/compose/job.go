package compose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/schemas"
)

// newJob converts an entry under jobs, or is nil if only a person would start that.
func (p *project) newJob(name string) *service {
	job, enabled := p.model.Jobs[name]
	switch {
	case strings.HasPrefix(name, basePrefix):
		return nil
	case !enabled:
		p.warnf(p.at("jobs", name, "profiles"), "the job %s is left out; to run it, name one of these in COMPOSE_PROFILES", name)
		return nil
	case job.Triggers == nil || len(job.Triggers.Schedule) == 0:
		p.warnf(p.at("jobs", name), "is left out, as it has no schedule, and a job without one would run at once")
		return nil
	}
	s := p.newService("jobs", name, types.ServiceConfig{ContainerSpec: job.ContainerSpec, WorkloadSpec: job.WorkloadSpec, Extensions: job.Extensions})
	schedule := &job.Triggers.Schedule[0]
	s.spec.Job = &schemas.JobSpec{Schedule: take(&schedule.Cron), TimeZone: take(&schedule.Timezone)}
	s.origins["spec.job"], job.Triggers.Manual = s.at("triggers", "schedule"), nil
	if schedule.Concurrency == "forbid" {
		schedule.Concurrency = ""
	}
	p.accountFor(job.Triggers, "jobs", name, "triggers")
	return s
}

// awaited reports whether another service waits for this one to complete.
func (s *service) awaited() bool {
	for _, other := range s.model.Services {
		if other.DependsOn[s.key].Condition == types.ServiceConditionCompletedSuccessfully {
			return true
		}
	}
	return false
}

// restarts decides between a job and a service that runs on.
func (s *service) restarts(isJob bool) {
	policy, at := cmp.Or(s.Deploy.RestartPolicy, &types.RestartPolicy{}), s.at("restart")
	restart, tries, _ := strings.Cut(take(&s.Restart), ":")
	if condition := take(&policy.Condition); condition != "" {
		restart, at = condition, s.at("deploy", "restart_policy", "condition")
	}
	always := restart == "always" || restart == "unless-stopped" || restart == "any"
	if !always && !slices.Contains([]string{"", "no", "none", "on-failure"}, restart) {
		s.failf(at, "%.80q is not known; use always, unless-stopped, on-failure or \"no\"", restart)
	}
	waits := s.dependencies()
	if s.spec.Job == nil && !isJob && !s.awaited() {
		if restart != "" && !always {
			s.warnf(at, "the service is started again whenever it exits; if it is to run once, set deploy.mode: replicated-job")
		}
		return
	}
	s.spec.Job = cmp.Or(s.spec.Job, &schemas.JobSpec{})
	attempts := take(&policy.MaxAttempts)
	switch limit, limited := number(tries); {
	case always:
		s.warnf(at, "is left out, as the service is a job, which is done once it has succeeded")
	case limited:
		s.spec.Job.BackoffLimit = limit
	case attempts != nil:
		s.spec.Job.BackoffLimit = new(int(*attempts))
	case restart == "on-failure", restart == "" && waits: // what it waits for may not be up at its first try
	default:
		s.spec.Job.BackoffLimit = new(0)
	}
}

// dependencies reports whether the service has any.
func (s *service) dependencies() bool {
	dependencies := take(&s.DependsOn)
	for name, dependency := range dependencies {
		_, isService := s.model.Services[name]
		_, isJob := s.model.Jobs[name]
		if at := s.at("depends_on", name); !isService && !isJob && dependency.Required {
			s.failf(at, "there is no service %.80q; declare it, or choose its profile with COMPOSE_PROFILES", name)
		} else if isService && dependency.Condition == types.ServiceConditionCompletedSuccessfully {
			s.warnf(at, "%s becomes a job, and %s does not wait for it; if it must, convert the file and move the job to initContainers", name, s.key)
		}
	}
	if len(dependencies) > 0 {
		s.warnf(s.at("depends_on"), "is left out; apps start at the same time, and one that exits is started again")
	}
	return len(dependencies) > 0
}
