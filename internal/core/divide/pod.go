package divide

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// firstPicked is where the numbers begin for ports that name none.
const firstPicked = 20000

// pod makes the template of a version's Pods, and adds the config that they need.
func (r *renderer) pod(version *state.Version) podTemplate {
	t, declared := &version.Revision.Template, specOf(version)
	labels := map[string]string{}
	maps.Copy(labels, t.Labels)
	maps.Copy(labels, r.own())
	delete(labels, schemas.LabelTemplate)

	main, ports := t.Main(), containerPorts(t)
	for main.Name = "main"; slices.ContainsFunc(slices.Concat(t.Sidecars, t.Init), func(c schemas.TaskContainer) bool { return c.Name == main.Name }); {
		main.Name += "0"
	}
	pod := podSpec{
		Containers: []container{r.container(version, main, declared.Resources, ports)}, Hostname: t.Hostname, GraceSeconds: t.StopGraceSeconds,
		Security: podSecurity{FSGroup: main.Security.FSGroup, SupplementalGroups: main.Security.SupplementalGroups, Seccomp: seccompProfile{"RuntimeDefault"}},
	}
	pod.Containers[0].Ports = ports
	for i, c := range t.Sidecars {
		pod.Containers = append(pod.Containers, r.container(version, c, declared.Sidecars[i].Resources, ports))
	}
	for i, c := range t.Init {
		pod.InitContainers = append(pod.InitContainers, r.container(version, c, declared.InitContainers[i].Resources, ports))
	}
	for _, v := range t.Volumes {
		pod.Volumes = append(pod.Volumes, r.volume(v))
	}
	for _, value := range t.PullSecrets {
		if ref := (schemas.NameRef{Name: r.secret(value, schemas.SecretRegistry)}); !slices.Contains(pod.ImagePullSecrets, ref) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, ref)
		}
	}
	constrain(&pod, t, r.cluster)
	// The hash makes each revision roll out, even a restart, which changes nothing else here.
	return podTemplate{Metadata: metadata{Labels: labels, Annotations: map[string]string{"skerry/template": version.Revision.Hash}}, Spec: pod}
}

// containerPorts has the template's, each with the number that a task would listen on or else a free one.
func containerPorts(t *schemas.Template) (ports []containerPort) {
	inside := func(p schemas.Port) int { return cmp.Or(p.ContainerPort, p.HostPort) }
	picked := firstPicked - 1
	for _, port := range t.Ports {
		number := inside(port)
		for number == 0 {
			if picked++; !slices.ContainsFunc(t.Ports, func(p schemas.Port) bool { return inside(p) == picked }) {
				number = picked
			}
		}
		ports = append(ports, containerPort{Name: port.Name, ContainerPort: number, Protocol: cmp.Or(port.Protocol, schemas.TCP)})
	}
	return ports
}

func (r *renderer) container(version *state.Version, c schemas.TaskContainer, asked schemas.Requests, ports []containerPort) container {
	s := c.Security
	out := container{
		Name: c.Name, Image: c.Image, PullPolicy: cmp.Or(c.PullPolicy, "IfNotPresent"), WorkingDir: c.WorkingDir, Mounts: c.Mounts,
		Command: escapeAll(c.Command), Args: escapeAll(c.Args), Env: r.variables(c, ports), Resources: resourcesOf(asked, c.Limits),
		Security:  security{s.RunAsUser, s.RunAsGroup, s.RunAsNonRoot, s.Capabilities, s.ReadOnlyRootFilesystem, s.AllowPrivilegeEscalation},
		Readiness: probe(c.Readiness, ports), Liveness: probe(c.Liveness, ports), Startup: probe(c.Startup, ports),
	}
	if hook := c.Lifecycle.PreStop; hook != nil && (hook.Sleep == nil || hook.Sleep.Seconds > 0) {
		out.Lifecycle.PreStop = &schemas.Hook{Exec: hook.Exec, HTTPGet: request(hook.HTTPGet, ports), Sleep: hook.Sleep}
	}
	switch pinned := version.Digests[c.Image]; {
	case c.PullPolicy == schemas.PullNever || strings.Contains(c.Image, "@"):
	case pinned != "":
		out.Image += "@" + pinned
	default:
		out.PullPolicy = "Always"
	}
	return out
}

func resourcesOf(asked schemas.Requests, limits *schemas.Resources) (out resources) {
	set := func(amounts *map[string]string, name, amount string) {
		if *amounts == nil && amount != "" {
			*amounts = map[string]string{}
		}
		if amount != "" {
			(*amounts)[name] = amount
		}
	}
	limit := func(name string, request schemas.Quantity, most int64, unit string) {
		// Kubernetes would take a limit for the request, if that were left out.
		if set(&out.Requests, name, string(request)); most > 0 {
			set(&out.Requests, name, string(cmp.Or(request, "0")))
			set(&out.Limits, name, strconv.FormatInt(most, 10)+unit)
		}
	}
	limit("cpu", asked.CPU, limits.CPUMillis, "m")
	limit("memory", asked.Memory, limits.MemoryBytes, "")
	set(&out.Requests, "ephemeral-storage", string(asked.Disk))
	for name, amount := range asked.Extended {
		set(&out.Requests, name, string(amount))
		set(&out.Limits, name, string(amount))
	}
	return out
}

// numbered gives a port by its number, as Kubernetes knows a name only in the container that has it.
func numbered(port schemas.IntOrString, ports []containerPort) schemas.IntOrString {
	if i := slices.IndexFunc(ports, func(p containerPort) bool { return p.Name == string(port) }); i >= 0 {
		return schemas.IntOrString(strconv.Itoa(ports[i].ContainerPort))
	}
	return port
}

func request(action *schemas.HTTPAction, ports []containerPort) *schemas.HTTPAction {
	if action == nil {
		return nil
	}
	out := *action
	out.Port = numbered(out.Port, ports)
	return &out
}

func probe(p *schemas.Probe, ports []containerPort) *schemas.Probe {
	if p == nil {
		return nil
	}
	out := *p
	if out.HTTPGet = request(p.HTTPGet, ports); p.TCPSocket != nil {
		out.TCPSocket = &schemas.TCPAction{Port: numbered(p.TCPSocket.Port, ports)}
	}
	return &out
}

// Kubernetes expands more than a node does, and halves each $$. These find the uses that both expand, and every other $.
var (
	inValue = regexp.MustCompile(`\$+\(SKERRY_\w+\)|\$`)
	inWord  = regexp.MustCompile(`\$+\([^)]*\)|\$`)
)

func escape(text string, pattern *regexp.Regexp) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$" {
			return "$$"
		}
		return match
	})
}

func escapeAll(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, escape(word, inWord))
	}
	return escaped
}

// variables begins with Skerry's, as a value can use only those before it.
func (r *renderer) variables(c schemas.TaskContainer, ports []containerPort) []variable {
	field := func(name, path string) variable {
		return variable{Name: name, From: variableFrom{Field: &fieldRef{APIVersion: "v1", Path: path}}}
	}
	all := []variable{
		{Name: "SKERRY_SITE", Value: r.cluster.Name}, field("SKERRY_NODE", "spec.nodeName"), field("SKERRY_TASK", "metadata.name"), field("SKERRY_ADDRESS", "status.podIP"),
	}
	add := func(v variable) {
		if !slices.ContainsFunc(all[:min(len(all), 4+len(ports))], func(own variable) bool { return own.Name == v.Name }) {
			all = append(all, v)
		}
	}
	for _, port := range ports {
		add(variable{Name: schemas.Port{Name: port.Name}.Variable(), Value: strconv.Itoa(port.ContainerPort)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		add(variable{Name: name, Value: escape(c.Env[name], inValue)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.SecretEnv)) {
		add(variable{Name: name, From: variableFrom{Secret: &schemas.KeyRef{Name: r.secret(c.SecretEnv[name], "Opaque"), Key: c.SecretEnv[name].Key}}})
	}
	return all
}

// secret adds the version that has a value, and returns its name in the cluster.
func (r *renderer) secret(value schemas.SecretValue, kind string) string {
	name := r.nameFor(kind, value.Secret, value.Version)
	if sealed, kept := r.Sealed(value.Version); kept && !slices.ContainsFunc(r.secrets, func(s bundle.Secret) bool { return s.Name == name }) {
		r.secrets = append(r.secrets, bundle.Secret{Namespace: r.namespace(), Name: name, Type: kind, Tenant: r.app.Key.Tenant, From: value.Secret, Sealed: sealed})
	}
	return name
}

// volume makes an empty folder of any kind that is not files.
func (r *renderer) volume(v schemas.TaskVolume) volume {
	switch {
	case v.Kind == schemas.VolumeMemory:
		return volume{Name: v.Name, EmptyDir: &emptyDir{Medium: schemas.MediumMemory, SizeLimit: v.SizeBytes}}
	case v.Kind != schemas.VolumeFiles:
		return volume{Name: v.Name, EmptyDir: &emptyDir{SizeLimit: v.SizeBytes}}
	}
	var items []schemas.KeyPath
	if len(v.Files) > 0 && v.Files[0].Secret != nil {
		for _, file := range v.Files {
			items = append(items, schemas.KeyPath{Key: file.Secret.Key, Path: file.Path, Mode: new(file.Mode)})
		}
		return volume{Name: v.Name, Secret: &schemas.SecretSource{SecretName: r.secret(*v.Files[0].Secret, "Opaque"), Items: items}}
	}
	data, keys := map[string][]byte{}, []string{"ConfigMap"}
	for _, file := range v.Files {
		key := digest(file.Data)
		data[key], keys = append([]byte{}, file.Data...), append(keys, key)
		items = append(items, schemas.KeyPath{Key: key, Path: file.Path, Mode: new(file.Mode)})
	}
	config := r.object("v1", "ConfigMap", r.nameFor(keys...))
	if config.Immutable, config.BinaryData = true, data; !slices.ContainsFunc(r.configs, func(o object) bool { return o.Metadata.Name == config.Metadata.Name }) {
		r.configs = append(r.configs, config)
	}
	return volume{Name: v.Name, ConfigMap: &schemas.ConfigMapSource{Name: config.Metadata.Name, Items: items}}
}
