package compose

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *service) deploy() {
	s.Deploy = cmp.Or(s.Deploy, &types.DeployConfig{})
	mode, isJob := strings.CutSuffix(take(&s.Deploy.Mode), "-job")
	scale, replicas := take(&s.Scale), take(&s.Deploy.Replicas)
	if scale != nil && replicas != nil && *scale != *replicas {
		s.failf(s.at("scale"), "differs from deploy.replicas; remove one of them")
	}
	s.spec.Replicas, s.spec.EveryNode = cmp.Or(replicas, scale), mode == "global"
	if s.origins["spec.replicas"] = s.at("deploy", "replicas"); replicas == nil {
		s.origins["spec.replicas"] = s.at("scale")
	}
	if !slices.Contains([]string{"", "replicated", "global"}, mode) {
		s.failf(s.at("deploy", "mode"), "%.80q is not known; use replicated or global", mode)
	} else if s.spec.EveryNode && s.spec.Replicas != nil {
		s.failf(s.at("deploy", "mode"), "global runs one on every node, so there can be no number of replicas; remove one of them")
		s.spec.Replicas = nil
	}
	s.restarts(isJob)
	s.resources()
	s.placement()
}

// amount is one that can be written in two fields.
func (s *service) amount(short string, shortValue int64, long []string, longValue int64) (int64, *node) {
	if shortValue != 0 && longValue != 0 && shortValue != longValue {
		s.failf(s.at(short), "differs from %s; remove one of them", strings.Join(long, "."))
	}
	if longValue != 0 {
		return longValue, s.at(long...)
	}
	return shortValue, s.at(short)
}

// resources reserves a limit where there is no reservation, as Kubernetes does.
func (s *service) resources() {
	limits, reserved := cmp.Or(s.Deploy.Resources.Limits, &types.Resource{}), cmp.Or(s.Deploy.Resources.Reservations, &types.Resource{})
	millis := func(cpus float32) int64 { return int64(math.Round(float64(cpus) * 1000)) }
	field := func(section, name string) []string { return []string{"deploy", "resources", section, name} }
	cpus := take(&s.CPUS)
	if cpus == 0 && s.CPUQuota > 0 {
		const usualPeriod = 100_000
		cpus = float32(take(&s.CPUQuota)) / float32(cmp.Or(take(&s.CPUPeriod), usualPeriod))
	}
	cpuLimit, cpuAt := s.amount("cpus", millis(cpus), field("limits", "cpus"), millis(float32(take(&limits.NanoCPUs))))
	memoryLimit, memoryAt := s.amount("mem_limit", int64(take(&s.MemLimit)), field("limits", "memory"), int64(take(&limits.MemoryBytes)))
	s.origins["spec.limits.cpu"], s.origins["spec.limits.memory"] = cpuAt, memoryAt
	s.origins["spec.resources.cpu"], s.origins["spec.resources.memory"] = cpuAt, memoryAt

	cpu := millis(float32(take(&reserved.NanoCPUs)))
	if cpu != 0 {
		s.origins["spec.resources.cpu"] = s.at(field("reservations", "cpus")...)
	}
	memory, at := s.amount("mem_reservation", int64(take(&s.MemReservation)), field("reservations", "memory"), int64(take(&reserved.MemoryBytes)))
	if memory != 0 {
		s.origins["spec.resources.memory"] = at
	}
	cpu, memory = cmp.Or(cpu, cpuLimit), cmp.Or(memory, memoryLimit)
	s.spec.Resources = schemas.Requests{CPU: quantity(cpu, "m"), Memory: quantity(memory, "")}
	if cpu != cpuLimit || memory != memoryLimit {
		s.spec.Limits = &schemas.Limits{CPU: quantity(cpuLimit, "m"), Memory: quantity(memoryLimit, "")}
	}
}

func quantity(amount int64, unit string) schemas.Quantity {
	if amount == 0 {
		return ""
	}
	return schemas.Quantity(strconv.FormatInt(amount, 10) + unit)
}

// strategy stops a task before it starts the next, as Compose does, where two must not share data or where that is asked for.
func (s *service) strategy() {
	update := s.Deploy.UpdateConfig
	if s.spec.Job != nil || update == nil && !s.writes {
		return
	}
	update = cmp.Or(update, &types.UpdateConfig{})
	atOnce := schemas.IntOrString("1")
	if parallelism := take(&update.Parallelism); parallelism != nil && *parallelism == 0 {
		atOnce = "100%"
	} else if parallelism != nil {
		atOnce = schemas.IntOrString(fmt.Sprint(*parallelism))
	}
	s.spec.Strategy.RollingUpdate = schemas.RollingUpdate{MaxSurge: "0", MaxUnavailable: atOnce}
	if take(&update.Order) == "start-first" {
		s.spec.Strategy.RollingUpdate = schemas.RollingUpdate{MaxSurge: atOnce, MaxUnavailable: "0"}
	}
	switch update.FailureAction {
	case "pause":
		s.spec.Strategy.AutoRollback, update.FailureAction = new(false), ""
	case "rollback":
		update.FailureAction = ""
	}
	if s.spec.MinReadySeconds = seconds(take(&update.Monitor)); s.spec.ProgressDeadlineSeconds > 0 {
		s.spec.ProgressDeadlineSeconds += s.spec.MinReadySeconds
	}
}

var constraintPattern = regexp.MustCompile(`^\s*(\S+?)\s*(==|!=)\s*(.*?)\s*$`)

func (s *service) placement() {
	placement := &s.Deploy.Placement
	for _, path := range []kinds.Path{"spec.nodeSelector", "spec.affinity", "spec.topologySpreadConstraints"} {
		s.origins[path] = s.at("deploy", "placement")
	}
	var excluded []schemas.Requirement
	for _, constraint := range take(&placement.Constraints) {
		at, match := s.at("deploy", "placement", "constraints", constraint), constraintPattern.FindStringSubmatch(constraint)
		if match == nil {
			s.failf(at, "is not a constraint; write one such as node.labels.disk == ssd")
			continue
		}
		label, equal, value := nodeLabel(match[1]), match[2] == "==", match[3]
		if label == schemas.LabelArch {
			value = goArch(value)
		}
		switch {
		case match[1] == "node.platform.os" && equal == (value == "linux"):
		case match[1] == "node.role":
			s.warnf(at, "is left out, as nodes have no roles; label the nodes, and write node.labels.KEY == VALUE")
		case label == "":
			s.failf(at, "nodes have no %.80s, so the service could run anywhere; use node.hostname or node.labels.KEY", match[1])
		case equal:
			s.selectNodes(label, value)
		default:
			excluded = append(excluded, schemas.Requirement{Key: label, Operator: schemas.OpNotIn, Values: []string{value}})
		}
	}
	if excluded != nil {
		s.spec.Affinity.NodeAffinity.Required = &schemas.NodeSelector{Terms: []schemas.NodeTerm{{MatchExpressions: excluded}}}
	}
	siblings := func() *schemas.LabelSelector {
		s.meta.Labels = map[string]string{"app": s.meta.Name}
		return &schemas.LabelSelector{MatchLabels: s.meta.Labels}
	}
	for i, preference := range placement.Preferences {
		if label := nodeLabel(preference.Spread); label != "" {
			placement.Preferences[i].Spread = ""
			s.spec.Spread = append(s.spec.Spread, schemas.SpreadConstraint{MaxSkew: 1, TopologyKey: label, WhenUnsatisfiable: schemas.ScheduleAnyway, LabelSelector: siblings()})
		}
	}
	if placement.MaxReplicas == 1 {
		placement.MaxReplicas = 0
		s.spec.Affinity.PodAntiAffinity.Required = []schemas.PodTerm{{LabelSelector: siblings(), TopologyKey: schemas.LabelHostname}}
	}
}

func (s *service) selectNodes(label, value string) {
	if s.spec.NodeSelector == nil {
		s.spec.NodeSelector = map[string]string{}
	}
	if other, set := s.spec.NodeSelector[label]; set && other != value {
		s.failf(s.at("deploy", "placement"), "no node's %s is both %.80q and %.80q; remove one of them", label, other, value)
	}
	s.spec.NodeSelector[label] = value
}

// nodeLabel is the label that stands for an attribute of a Swarm node, if any does.
func nodeLabel(attribute string) string {
	for _, prefix := range []string{"node.labels.", "engine.labels."} {
		if label, found := strings.CutPrefix(attribute, prefix); found {
			return label
		}
	}
	return map[string]string{"node.hostname": schemas.LabelHostname, "node.platform.arch": schemas.LabelArch}[attribute]
}

func goArch(arch string) string {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i386": "386"}[arch], arch)
}
