package docker

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/api/types/volume"

	"github.com/skerry-edge/skerry/schemas"
)

// subPathVersion is the API, that of Docker 26, from which the engine mounts a part of a volume without following a link out of it.
const subPathVersion = "1.45"

// lastingName tells apart the nodes that share an engine. No tenant has an underscore in its name.
func (r *Runtime) lastingName(id schemas.VolumeID) string {
	owner := r.owner.Digest()
	return fmt.Sprintf("skerry_%x_%s_%s", owner[:6], id.Tenant, id.Name)
}

// RemoveVolume implements runtimes.Runtime.
func (r *Runtime) RemoveVolume(ctx context.Context, id schemas.VolumeID) error {
	if strings.ContainsAny(id.Tenant, "/_") || strings.Contains(id.Name, "/") {
		return fmt.Errorf("%.200q names no volume", id)
	}
	if err := r.engine.VolumeRemove(ctx, r.lastingName(id), false); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove volume %s: %w", id, plain(err))
	}
	return nil
}

// Volumes implements runtimes.Runtime.
func (r *Runtime) Volumes(ctx context.Context) (names []string, err error) {
	volumes, err := r.volumes(ctx, filters.Arg("label", LabelVolume))
	for _, v := range volumes {
		names = append(names, v.Name)
	}
	slices.Sort(names)
	return names, err
}

func (r *Runtime) volumes(ctx context.Context, filter filters.KeyValuePair) ([]*volume.Volume, error) {
	list, err := r.engine.VolumeList(ctx, volume.ListOptions{Filters: r.ownFilter(filter)})
	if err != nil {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	return slices.DeleteFunc(list.Volumes, func(v *volume.Volume) bool { return !r.owns(v.Labels) }), nil
}

// sweep removes the volumes of tasks that have no container. One that is being made has its
// loader, which holds them all. What cannot be removed now is left for the next sweep.
func (r *Runtime) sweep(ctx context.Context, filter filters.KeyValuePair) {
	volumes, _ := r.volumes(ctx, filter)
	for _, v := range volumes {
		if task := v.Labels[LabelTask]; task != "" {
			if family, err := r.family(ctx, task); err == nil && len(family) == 0 {
				_ = r.engine.VolumeRemove(ctx, v.Name, false)
			}
		}
	}
}

// whole mounts all of a volume, which the engine makes if it is not there. The caller adds the target.
func (m *maker) whole(v *schemas.TaskVolume) mount.Mount {
	if v.Kind == schemas.VolumeHost {
		return mount.Mount{Type: mount.TypeBind, Source: v.Source}
	}
	t := &m.task.Template
	options := &mount.VolumeOptions{NoCopy: true, Labels: m.ownLabels(), DriverConfig: &mount.Driver{Name: "local"}}
	options.Labels[LabelTenant] = t.Tenant
	if id, lasts := t.Lasting(v, m.task.Slot); lasts {
		// While it is empty it takes on the image's folder, and that folder's owner.
		options.Labels[LabelVolume], options.NoCopy = id.Name, m.fsGroup() != nil
		return mount.Mount{Type: mount.TypeVolume, Source: m.lastingName(id), VolumeOptions: options}
	}
	if options.Labels[LabelTask] = m.task.ID; m.inMemory(v) {
		settings := "mode=1777"
		if group := m.fsGroup(); group != nil {
			settings = fmt.Sprintf("mode=3777,gid=%d", *group)
		}
		if v.SizeBytes > 0 {
			settings += fmt.Sprintf(",size=%d", v.SizeBytes)
		}
		options.DriverConfig.Options = map[string]string{"type": "tmpfs", "device": "tmpfs", "o": settings}
	}
	return mount.Mount{Type: mount.TypeVolume, Source: containerName(m.task.ID, v.Name), VolumeOptions: options}
}

// inMemory is false for a memory volume that must keep something while no container runs, which a tmpfs does not.
func (m *maker) inMemory(v *schemas.TaskVolume) bool {
	mounts := func(c schemas.TaskContainer) bool {
		return slices.ContainsFunc(c.Mounts, func(at schemas.VolumeMount) bool { return at.Name == v.Name })
	}
	return v.Kind == schemas.VolumeMemory && !slices.ContainsFunc(m.task.Template.Init, mounts) && len(m.subPaths(v)) == 0
}

func (m *maker) subPaths(v *schemas.TaskVolume) (paths []string) {
	for _, c := range m.task.Template.Containers() {
		for _, at := range c.Mounts {
			if at.Name == v.Name && at.SubPath != "" && !slices.Contains(paths, at.SubPath) {
				paths = append(paths, at.SubPath)
			}
		}
	}
	return paths
}

// mount adds a container's mounts.
func (m *maker) mount(ctx context.Context, c *schemas.TaskContainer, host *container.HostConfig) error {
	volumes := m.task.Template.Volumes
	for _, at := range c.Mounts {
		i := slices.IndexFunc(volumes, func(v schemas.TaskVolume) bool { return v.Name == at.Name })
		if i < 0 || at.SubPath != "" && !filepath.IsLocal(at.SubPath) {
			return fmt.Errorf("the mount at %s is not within one of the task's volumes", at.MountPath)
		}
		v := &volumes[i]
		mounted := m.whole(v)
		mounted.Target, mounted.ReadOnly = at.MountPath, at.ReadOnly || v.Kind == schemas.VolumeFiles
		switch {
		case v.Kind == schemas.VolumeHost:
			mounted.Source = path.Join(v.Source, at.SubPath)
			bind(host, mounted, at.SubPath != "" || makesFolder(v))
			continue
		case at.SubPath == "":
		case versions.GreaterThanOrEqualTo(m.engine.ClientVersion(), subPathVersion):
			mounted.VolumeOptions.Subpath, mounted.VolumeOptions.NoCopy = at.SubPath, true
		case v.Kind == schemas.VolumeFiles:
			// No container can have put a link in it.
			held, err := m.engine.VolumeInspect(ctx, mounted.Source)
			if err != nil {
				return fmt.Errorf("find the volume %s: %w", v.Name, plain(err))
			}
			mounted.Type, mounted.Source, mounted.VolumeOptions = mount.TypeBind, path.Join(held.Mountpoint, at.SubPath), nil
		default:
			return errOldEngine(v)
		}
		host.Mounts = append(host.Mounts, mounted)
	}
	return nil
}

func errOldEngine(v *schemas.TaskVolume) error {
	return fmt.Errorf("a subPath of the volume %s needs Docker 26 or later; upgrade this node's, or mount the whole volume", v.Name)
}

func makesFolder(v *schemas.TaskVolume) bool {
	return v.HostType == "" || v.HostType == "DirectoryOrCreate"
}

// bind adds the mount of a host path. Only in its older form, which has no room for a colon, does every engine make a folder that is missing.
func bind(host *container.HostConfig, mounted mount.Mount, create bool) {
	if !create || strings.Contains(mounted.Source+mounted.Target, ":") {
		host.Mounts = append(host.Mounts, mounted)
		return
	}
	mode := "rw"
	if mounted.ReadOnly {
		mode = "ro"
	}
	host.Binds = append(host.Binds, mounted.Source+":"+mounted.Target+":"+mode)
}
