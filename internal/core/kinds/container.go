package kinds

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxContainers bounds the sidecars, and the init containers.
	maxContainers  = 16
	maxEnvFrom     = 32
	maxPullSecrets = 16
)

// admitContainers expects the app's ports and grace period to have been admitted.
func admitContainers(spec *schemas.AppSpec, errs *FieldErrors) {
	main := spec.Main()
	admitSetup("spec", &main, spec, errs)
	if len(spec.Overrides) == 0 {
		dropPlainLimits(&main)
	}
	spec.SetMain(main)

	var names []string
	admit := func(list Path, containers []schemas.ContainerSpec) {
		if !errs.checkCount(list, len(containers), maxContainers) {
			return
		}
		for i := range containers {
			path, c := list.Index(i), &containers[i]
			errs.checkNewName(path.Field("name"), c.Name, &names, "container")
			errs.check(path.Field("image"), CheckImage(c.Image))
			checkCommand(path, c.Command, c.Args, errs)
			if admitRequests(path.Field("resources"), &c.Resources, errs); c.Resources.Bandwidth != "" {
				errs.add(path.Field("resources").Field("bandwidth"), "is reserved for the whole task", "move it to spec.resources")
			}
			checkEnv(path, c.Env, spec.Ports, errs)
			admitSetup(path, c, spec, errs)
			if dropPlainLimits(c); list == initPath {
				checkRunsOnce(path, c, errs)
			}
		}
	}
	admit(sidecarsPath, spec.Sidecars)
	admit(initPath, spec.InitContainers)

	const secrets Path = "spec.imagePullSecrets"
	if errs.checkCount(secrets, len(spec.ImagePullSecrets), maxPullSecrets) {
		for i, ref := range spec.ImagePullSecrets {
			errs.check(secrets.Index(i).Field("name"), CheckConfigName(ref.Name))
		}
	}
}

func admitSetup(path Path, c *schemas.ContainerSpec, spec *schemas.AppSpec, errs *FieldErrors) {
	switch c.ImagePullPolicy {
	case "", schemas.PullNever:
	case "Always", "IfNotPresent":
		c.ImagePullPolicy = ""
	default:
		errs.add(path.Field("imagePullPolicy"), fmt.Sprintf("%.80q is not known", c.ImagePullPolicy), "leave it out, or write Never for an image that is on the nodes already")
	}
	if c.WorkingDir != "" {
		admitAbsolute(path.Field("workingDir"), &c.WorkingDir, errs)
	}
	checkEnvSources(path, c.Env, c.EnvValueFrom, c.EnvFrom, spec.Ports, errs)
	admitLimits(path.Field("limits"), c.Limits, errs)
	checkLimitsCover(path.Field("limits"), c.Limits, c.Resources, "", errs)
	admitMounts(path.Field("volumeMounts"), c.VolumeMounts, spec.Volumes, errs)
	admitDevices(path.Field("devices"), c.Devices, errs)
	admitSecurity(path.Field("securityContext"), &c.SecurityContext, errs)
	admitProbes(path, c, spec, errs)
}

func checkRunsOnce(path Path, c *schemas.ContainerSpec, errs *FieldErrors) {
	for _, field := range given([]string{"readinessProbe", "livenessProbe", "startupProbe", "lifecycle"},
		c.ReadinessProbe != nil, c.LivenessProbe != nil, c.StartupProbe != nil, c.Lifecycle.PreStop != nil) {
		errs.add(path.Field(field), "is not for an init container, which runs to its end", "remove it, or move the container to sidecars")
	}
}

func checkCommand(path Path, command, args []string, errs *FieldErrors) {
	if len(command) > 0 && command[0] == "" {
		errs.add(path.Field("command").Index(0), "is empty", "name the program to run, or leave command out to run the image's own")
	}
	for i, word := range command {
		errs.checkText(path.Field("command").Index(i), word)
	}
	for i, word := range args {
		errs.checkText(path.Field("args").Index(i), word)
	}
}

func checkEnv(parent Path, env map[string]string, ports []schemas.Port, errs *FieldErrors) {
	for _, name := range sortedKeys(env) {
		path := parent.Field("env").Field(name)
		checkVariable(path, name, ports, errs)
		errs.checkText(path, env[name])
		if env[name] == schemas.Hidden {
			errs.add(path, "is "+schemas.Hidden+", as a viewer is shown it", "fill in the value, or get the app with a deployer's token")
		}
	}
}

func checkVariable(path Path, name string, ports []schemas.Port, errs *FieldErrors) {
	switch {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '=' }):
		errs.add(path, "is not a valid variable name", "use printable ASCII without spaces or '='")
	case reservedVariable(ports, name):
		errs.add(path, "is set by Skerry for each task", "remove it, or use another name")
	}
}

func reservedVariable(ports []schemas.Port, name string) bool {
	return slices.Contains(agentVariables, name) || strings.HasPrefix(name, "PORT_") &&
		slices.ContainsFunc(ports[:min(len(ports), MaxPorts)], func(port schemas.Port) bool { return port.Variable() == name })
}

func checkEnvSources(parent Path, env map[string]string, single map[string]schemas.EnvSource, all []schemas.EnvFrom, ports []schemas.Port, errs *FieldErrors) {
	for _, name := range sortedKeys(single) {
		path := parent.Field("envValueFrom").Field(name)
		checkVariable(path, name, ports, errs)
		if _, twice := env[name]; twice {
			errs.add(path, "is also in env", "remove one of them")
		}
		errs.checkOne(path, []string{"configMapKeyRef", "secretKeyRef"}, single[name].ConfigMapKeyRef != nil, single[name].SecretKeyRef != nil)
	}
	if !errs.checkCount(parent.Field("envFrom"), len(all), maxEnvFrom) {
		return
	}
	for i, from := range all {
		path := parent.Field("envFrom").Index(i)
		errs.checkOne(path, []string{"configMapRef", "secretRef"}, from.ConfigMapRef != nil, from.SecretRef != nil)
		if from.Prefix != "" {
			checkVariable(path.Field("prefix"), from.Prefix, nil, errs)
		}
	}
	for _, use := range envUses(parent, all, single) {
		errs.check(use.path.Field("name"), CheckConfigName(use.name))
		for _, key := range use.keys {
			checkValueKey(use.path.Field("key"), key, errs)
		}
	}
}

func admitLimits(path Path, limits *schemas.Limits, errs *FieldErrors) {
	if limits != nil {
		cpuMeasure.admit(path, &limits.CPU, errs)
		memoryMeasure.admit(path, &limits.Memory, errs)
	}
}

func checkLimitsCover(path Path, limits *schemas.Limits, reserved schemas.Requests, where string, errs *FieldErrors) {
	check := func(m measure, limit, request schemas.Quantity) {
		most, limited := parseQuantity(string(limit))
		if least, ok := parseQuantity(string(request)); limited && ok && most.Sign() > 0 && most.Cmp(least) < 0 {
			errs.add(path.Field(m.name), fmt.Sprintf("%s is less than the %s that is reserved%s", limit, request, where), "raise it, or lower resources."+m.name)
		}
	}
	if limits != nil {
		check(cpuMeasure, limits.CPU, reserved.CPU)
		check(memoryMeasure, limits.Memory, reserved.Memory)
	}
}

// dropPlainLimits removes those that the container would have anyway.
func dropPlainLimits(c *schemas.ContainerSpec) {
	if c.Limits != nil && *c.Limits == (schemas.Limits{CPU: c.Resources.CPU, Memory: c.Resources.Memory}) {
		c.Limits = nil
	}
}
