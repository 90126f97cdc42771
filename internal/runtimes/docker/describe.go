package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/go-connections/nat"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// maker makes the containers of one task.
type maker struct {
	*Runtime
	task     runtimes.Task
	supplies runtimes.Supplies
}

func (m *maker) labels(part, role string) map[string]string {
	t := &m.task.Template
	labels := m.ownLabels()
	labels[LabelTask], labels[LabelTenant], labels[LabelApp] = m.task.ID, t.Tenant, t.App
	// Even the empty ones are set, or the image's would take their place.
	labels[LabelPart], labels[labelRole], labels[labelMore], labels[LabelAddress] = part, role, "", addressLabel(m.task)
	if len(t.Init)+len(t.Sidecars)+len(t.Volumes) > 0 {
		labels[labelMore] = "true"
	}
	return labels
}

// describe gives the settings of one of the template's Containers.
func (m *maker) describe(ctx context.Context, c *schemas.TaskContainer, role string) (*container.Config, *container.HostConfig, error) {
	t := &m.task.Template
	listen := m.task.Inside()
	env, err := m.task.Environment(c, listen, m.supplies.Secrets)
	if err != nil {
		return nil, nil, err
	}
	command, commandErr := runtimes.Expand(c.Command, env)
	args, argsErr := runtimes.Expand(c.Args, env)
	hostname, err := hostnameOf(m.task)
	if err := cmp.Or(commandErr, argsErr, err); err != nil {
		return nil, nil, err
	}
	config := &container.Config{
		Image: m.supplies.Image(c), Entrypoint: command, Cmd: args, Env: env, WorkingDir: c.WorkingDir,
		StopTimeout: &t.StopGraceSeconds, StopSignal: c.Lifecycle.StopSignal, Labels: m.labels(c.Name, role),
	}
	host := &container.HostConfig{LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{
		"max-size": strconv.Itoa(runtimes.LogFileBytes), "max-file": strconv.Itoa(runtimes.LogFiles),
	}}}
	switch {
	case m.task.Address.IsValid():
		if err := m.join(c, hostname, host); err != nil {
			return nil, nil, err
		}
	case t.HostNetwork:
		host.NetworkMode, config.Hostname = "host", hostname
		config.ExposedPorts, _ = m.ports()
	case role == roleSidecar:
		host.NetworkMode = container.NetworkMode("container:" + containerName(m.task.ID, ""))
	case role == roleInit:
		config.Hostname = hostname
	default:
		config.Hostname = hostname
		config.ExposedPorts, host.PortBindings = m.ports()
	}
	if err := m.limit(ctx, c, host); err != nil {
		return nil, nil, err
	}
	if config.User, err = m.user(ctx, config.Image, &c.Security); err != nil {
		return nil, nil, err
	}
	m.secure(c, host)
	return config, host, m.mount(ctx, c, host)
}

// hostnameOf is empty for the node's own.
func hostnameOf(task runtimes.Task) (string, error) {
	hostname, err := task.Hostname(task.Inside())
	if task.Template.HostNetwork {
		return hostname, err
	}
	return cmp.Or(hostname, task.ID), err
}

// join puts a container into its holder's network, from which it takes its hostname. The engine gives it no files for that.
func (m *maker) join(c *schemas.TaskContainer, hostname string, host *container.HostConfig) error {
	host.NetworkMode = container.NetworkMode("container:" + holderName(m.task.ID))
	files, err := m.network.Files(m.task, hostname)
	for _, target := range slices.Sorted(maps.Keys(files)) {
		if !slices.ContainsFunc(c.Mounts, func(at schemas.VolumeMount) bool { return path.Clean(at.MountPath) == target }) {
			host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: files[target], Target: target, ReadOnly: true})
		}
	}
	return err
}

func (m *maker) ports() (exposed nat.PortSet, published nat.PortMap) {
	exposed, published = nat.PortSet{}, nat.PortMap{}
	inside := m.task.Inside()
	for i, span := range m.task.Spans() {
		if m.task.Template.Ports[i].Private {
			span.IP = "127.0.0.1"
		}
		for offset := range span.Last - span.First + 1 {
			port := nat.Port(fmt.Sprintf("%d/%s", inside[i]+offset, strings.ToLower(string(span.Protocol))))
			exposed[port] = struct{}{}
			published[port] = append(published[port], nat.PortBinding{HostIP: span.IP, HostPort: strconv.Itoa(span.First + offset)})
		}
	}
	return exposed, published
}

func (m *maker) limit(ctx context.Context, c *schemas.TaskContainer, host *container.HostConfig) error {
	if c.Limits == nil {
		return nil
	}
	// The engine refuses a limit above what its machine has.
	millis := c.Limits.CPUMillis
	if millis > 1000 {
		info, err := m.Info(ctx)
		if err != nil {
			return err
		}
		millis = min(millis, info.Capacity.CPUMillis)
	}
	host.NanoCPUs, host.Memory, host.MemorySwap = millis*1_000_000, c.Limits.MemoryBytes, c.Limits.MemoryBytes
	return nil
}

// user is empty for the image's own.
func (m *maker) user(ctx context.Context, image string, s *schemas.SecurityContext) (string, error) {
	user := s.RunAsUserName
	if s.RunAsUser != nil {
		user = strconv.Itoa(*s.RunAsUser)
	}
	if user == "" && (s.RunAsGroup != nil || s.RunAsNonRoot) {
		details, err := m.engine.ImageInspect(ctx, image)
		if errdefs.IsNotFound(err) {
			return "", fmt.Errorf("start from %q: %w", image, runtimes.ErrNoImage)
		} else if err != nil {
			return "", fmt.Errorf("inspect image %s: %w", image, plain(err))
		}
		if user = "0"; details.Config != nil {
			user = cmp.Or(details.Config.User, user)
		}
	}
	name, _, _ := strings.Cut(user, ":")
	switch uid, err := strconv.ParseUint(name, 10, 31); {
	case !s.RunAsNonRoot:
	case name == "root" || err == nil && uid == 0:
		return "", errors.New("it has runAsNonRoot and would run as root; set runAsUser")
	case err != nil:
		return "", fmt.Errorf("it has runAsNonRoot, and the user %.40q has no number that would show it not to be root; set runAsUser", name)
	}
	if s.RunAsGroup != nil {
		return name + ":" + strconv.Itoa(*s.RunAsGroup), nil
	}
	return user, nil
}

// fsGroup is the task's: that of the first of its containers to have one.
func (m *maker) fsGroup() *int {
	for _, c := range m.task.Template.Containers() {
		if c.Security.FSGroup != nil {
			return c.Security.FSGroup
		}
	}
	return nil
}

func (m *maker) secure(c *schemas.TaskContainer, host *container.HostConfig) {
	s := &c.Security
	host.CapAdd, host.CapDrop, host.ReadonlyRootfs, host.Privileged = s.Capabilities.Add, s.Capabilities.Drop, s.ReadOnlyRootFilesystem, s.Privileged
	if s.AllowPrivilegeEscalation != nil && !*s.AllowPrivilegeEscalation {
		host.SecurityOpt = []string{"no-new-privileges"}
	}
	for _, group := range s.SupplementalGroups {
		host.GroupAdd = append(host.GroupAdd, strconv.Itoa(group))
	}
	if group := cmp.Or(s.FSGroup, m.fsGroup()); group != nil {
		host.GroupAdd = append(host.GroupAdd, strconv.Itoa(*group))
	}
	for _, d := range c.Devices {
		host.Devices = append(host.Devices, container.DeviceMapping{
			PathOnHost: d.HostPath, PathInContainer: cmp.Or(d.ContainerPath, d.HostPath), CgroupPermissions: cmp.Or(d.Permissions, "rwm"),
		})
	}
}
