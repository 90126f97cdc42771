package compose

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// service is the conversion of one. Its fields are taken out of ServiceConfig as they find their place in spec.
type service struct {
	*project
	types.ServiceConfig
	section, key string

	meta    schemas.Metadata
	spec    schemas.AppSpec
	origins map[kinds.Path]*node
	// joined has its networks, in order, and aliases its further names, each with where it was given.
	joined  []string
	aliases map[string]*node
	// writes is set if it writes to data that outlasts a task.
	writes bool
}

// take returns a field's value, and marks it as dealt with.
func take[T any](field *T) (value T) {
	value, *field = *field, value
	return value
}

func (p *project) newService(section, key string, config types.ServiceConfig) *service {
	config.Name, config.Profiles = "", nil
	s := &service{project: p, ServiceConfig: config, section: section, key: key, meta: schemas.Metadata{Name: validName(key)}, aliases: map[string]*node{}}
	s.origins = map[kinds.Path]*node{"": s.at()}
	return s
}

func (s *service) at(keys ...string) *node {
	return s.project.at(append([]string{s.section, s.key}, keys...)...)
}

// fieldOrigins has the field of a service that each of an app's comes from.
var fieldOrigins = map[kinds.Path]string{
	"spec.image": "image", "spec.command": "entrypoint", "spec.args": "command", "spec.env": "environment", "spec.ports": "ports",
	"spec.workingDir": "working_dir", "spec.hostname": "hostname", "spec.devices": "devices", "spec.readinessProbe": "healthcheck",
	"spec.terminationGracePeriodSeconds": "stop_grace_period", "spec.lifecycle.stopSignal": "stop_signal", "spec.hostNetwork": "network_mode",
	"spec.securityContext.capabilities.add": "cap_add", "spec.securityContext.capabilities.drop": "cap_drop",
	"spec.securityContext.allowPrivilegeEscalation": "security_opt",
	"spec.securityContext.runAsUser":                "user", "spec.securityContext.runAsGroup": "user", "spec.securityContext.runAsUserName": "user",
}

func (s *service) convert() {
	for path, field := range fieldOrigins {
		s.origins[path] = s.at(field)
	}
	if s.own("app", s.meta.Name, s.at()); s.meta.Name != s.key {
		s.warnf(s.at(), "the app is called %s, as its name has only lower-case letters, digits and '-'", s.meta.Name)
	}
	s.image()
	s.process()
	s.security()
	s.deploy()
	s.health()
	s.network()
	s.mounts()
	s.strategy()
	s.accountFor(&s.ServiceConfig, s.section, s.key)
	// Some zeros are settings, and look like none in the model.
	if at := s.at("mem_swappiness"); at.text == "0" {
		s.warnf(at, noMeaning)
	}
}

func (s *service) emit() {
	if s.spec.Image != "" {
		emit(s.project, schemas.KindApp, s.meta, s.spec, s.origins)
		s.emitNames()
		s.emitPolicy()
	}
}

func (s *service) image() {
	s.spec.Image = take(&s.Image)
	switch built := take(&s.Build) != nil; {
	case built && s.spec.Image == "":
		s.failf(s.at("build"), "Skerry builds no images; build this one, push it to a registry that the nodes reach, and name it with image: REGISTRY/%s:TAG", s.meta.Name)
	case built:
		s.warnf(s.at("build"), "Skerry builds no images; push %s to a registry that the nodes reach (docker compose build --push)", s.spec.Image)
	case s.spec.Image == "":
		s.failf(s.at("image"), "there is no image; name one, as in image: nginx:1.27")
	}
	switch s.PullPolicy {
	case types.PullPolicyNever:
		s.spec.ImagePullPolicy, s.PullPolicy = schemas.PullNever, ""
	case types.PullPolicyAlways, types.PullPolicyMissing, types.PullPolicyIfNotPresent:
		s.PullPolicy = ""
	}
	if platform := take(&s.Platform); platform != "" {
		system, rest, _ := strings.Cut(platform, "/")
		if arch, _, _ := strings.Cut(rest, "/"); system != "linux" {
			s.failf(s.at("platform"), "nodes run only Linux containers, not %.80q; use an image for linux/ARCH", platform)
		} else if arch != "" {
			s.selectNodes(schemas.LabelArch, goArch(arch))
		}
	}
}

func (s *service) process() {
	entrypoint, command := take(&s.Entrypoint), take(&s.Command)
	switch cleared := entrypoint != nil && strings.Join(entrypoint, "") == ""; {
	case cleared && len(command) == 0:
		s.failf(s.at("entrypoint"), "is empty, which leaves nothing to run; add a command")
	case cleared:
		entrypoint, command = command, nil
	case command != nil && len(command) == 0 && entrypoint == nil:
		s.warnf(s.at("command"), "is empty, but the image's own command still runs; to be rid of it, set entrypoint")
	}
	s.spec.Command, s.spec.Args = literal(entrypoint), literal(command)
	s.spec.WorkingDir, s.spec.Hostname, s.spec.Lifecycle.StopSignal = take(&s.WorkingDir), take(&s.Hostname), signalName(take(&s.StopSignal))
	s.spec.Env = s.environment()
	for name := range s.spec.Env {
		if at := s.at("environment", name); at.key == name || strings.HasPrefix(at.text, name) {
			s.origins[kinds.Path("spec.env").Field(name)] = at
		} else {
			s.origins[kinds.Path("spec.env").Field(name)] = &node{file: at.file, line: s.at("env_file").line, field: s.at("env_file").field.Field(name)}
		}
	}
	if grace := take(&s.StopGracePeriod); grace != nil {
		s.spec.TerminationGracePeriodSeconds = new(seconds(*grace))
	}
	if s.Init != nil && !*s.Init {
		s.Init = nil
	}
	if len(s.PreStop) > 0 {
		s.spec.Lifecycle.PreStop = &schemas.Hook{Exec: &schemas.ExecAction{Command: take(&s.PreStop[0].Command)}}
	}
}

var signalNames = map[string]string{"1": "HUP", "2": "INT", "3": "QUIT", "9": "KILL", "15": "TERM"}

func signalName(signal string) string {
	if _, numbered := number(signal); signal == "" || numbered && signalNames[signal] == "" {
		return signal
	}
	return "SIG" + cmp.Or(signalNames[signal], strings.TrimPrefix(strings.ToUpper(signal), "SIG"))
}

func seconds(d types.Duration) int { return int(math.Ceil(time.Duration(d).Seconds())) }

func (s *service) security() {
	context := &s.spec.SecurityContext
	user, group, grouped := strings.Cut(s.User, ":")
	uid, numbered := number(user)
	switch gid, groupNumbered := number(group); {
	case numbered && groupNumbered:
		context.RunAsUser, context.RunAsGroup = uid, gid
	case numbered && !grouped:
		context.RunAsUser = uid
	default:
		context.RunAsUserName = s.User
	}
	s.User = ""
	for _, name := range take(&s.GroupAdd) {
		if gid, numbered := number(name); numbered {
			context.SupplementalGroups = append(context.SupplementalGroups, *gid)
		} else {
			s.warnf(s.at("group_add", name), "the group %.80q is left out; give its number", name)
		}
	}
	context.Capabilities = schemas.Capabilities{Add: capabilities(take(&s.CapAdd)), Drop: capabilities(take(&s.CapDrop))}
	context.ReadOnlyRootFilesystem, context.Privileged = take(&s.ReadOnly), take(&s.Privileged)
	for _, option := range take(&s.SecurityOpt) {
		switch strings.Replace(option, "=", ":", 1) {
		case "no-new-privileges", "no-new-privileges:true":
			context.AllowPrivilegeEscalation = new(false)
		case "no-new-privileges:false":
		case "seccomp:unconfined", "apparmor:unconfined", "label:disable", "systempaths:unconfined":
			s.warnf(s.at("security_opt", option), "%s is left out, so Docker's usual confinement stays", option)
		default:
			s.failf(s.at("security_opt", option), "%.80q cannot be kept, and the service would be less confined without it; remove it if Docker's usual confinement is enough", option)
		}
	}
	for _, device := range take(&s.Devices) {
		if device.Permissions == "rwm" {
			device.Permissions = ""
		}
		s.spec.Devices = append(s.spec.Devices, schemas.Device{HostPath: device.Source, ContainerPath: device.Target, Permissions: device.Permissions})
	}
	if s.Runtime == "runc" {
		s.Runtime = ""
	}
	if s.UserNSMode == "host" {
		s.warnf(s.at("userns_mode"), "is left out, so the node's Docker decides")
		s.UserNSMode = ""
	}
}

func capabilities(names []string) []string {
	for i, name := range names {
		names[i] = strings.TrimPrefix(strings.ToUpper(name), "CAP_")
	}
	return slices.Compact(names)
}

// dockerTimeoutSeconds is that of a health check that sets none.
const dockerTimeoutSeconds = 30

// health gates readiness only, as Docker does not restart a container that is unhealthy.
func (s *service) health() {
	check := s.HealthCheck
	switch {
	case check == nil:
		return
	case check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE":
		s.HealthCheck = nil
		return
	case s.spec.Job != nil:
		s.warnf(s.at("healthcheck"), "is left out, as a job is done when it exits")
		s.HealthCheck = nil
		return
	case len(check.Test) == 0:
		s.warnf(s.at("healthcheck"), "is left out, as an image's own check is not run; write it out as test")
		s.HealthCheck = nil
		return
	}
	test := take(&check.Test)
	probe := &schemas.Probe{Exec: &schemas.ExecAction{Command: test[1:]}, TimeoutSeconds: dockerTimeoutSeconds}
	if test[0] == "CMD-SHELL" {
		probe.Exec.Command = append([]string{"/bin/sh", "-c"}, test[1:]...)
	} else if test[0] != "CMD" || len(test) == 1 {
		s.failf(s.at("healthcheck", "test"), `is not a command; write one as text, or as a list that begins with "CMD" or "CMD-SHELL"`)
		return
	}
	if interval := take(&check.Interval); interval != nil {
		probe.PeriodSeconds = seconds(*interval)
	}
	if timeout := take(&check.Timeout); timeout != nil {
		probe.TimeoutSeconds = cmp.Or(seconds(*timeout), dockerTimeoutSeconds)
	}
	if retries := take(&check.Retries); retries != nil {
		probe.FailureThreshold = int(*retries)
	}
	// A rollout gives a task a minute to be ready, and Docker may take longer to call it unhealthy.
	const usualDeadlineSeconds = 60
	patience := cmp.Or(probe.FailureThreshold, schemas.DefaultProbeFailureThreshold) * cmp.Or(probe.PeriodSeconds, schemas.DefaultProbePeriodSeconds)
	if start := take(&check.StartPeriod); start != nil {
		patience += seconds(*start)
	}
	if patience > usualDeadlineSeconds/2 {
		s.spec.ProgressDeadlineSeconds = patience + usualDeadlineSeconds
	}
	s.spec.ReadinessProbe = probe
}
