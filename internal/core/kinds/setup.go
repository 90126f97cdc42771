package kinds

import (
	"cmp"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// container always has Limits.
func (r *resolver) container(c schemas.ContainerSpec, volumes []schemas.VolumeSpec) schemas.TaskContainer {
	limits := cmp.Or(c.Limits, &schemas.Limits{CPU: c.Resources.CPU, Memory: c.Resources.Memory})
	out := schemas.TaskContainer{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Setup: schemas.Setup{
		PullPolicy: c.ImagePullPolicy,
		WorkingDir: c.WorkingDir,
		Limits:     &schemas.Resources{CPUMillis: r.amount(cpuMeasure, limits.CPU), MemoryBytes: r.amount(memoryMeasure, limits.Memory)},
		Mounts:     mounts(c.VolumeMounts, volumes),
		Devices:    c.Devices,
		Security:   c.SecurityContext,
		Readiness:  c.ReadinessProbe,
		Liveness:   c.LivenessProbe,
		Startup:    c.StartupProbe,
		Lifecycle:  c.Lifecycle,
	}}
	out.Env, out.SecretEnv = r.env(c)
	return out
}

// env puts each variable in just one of its results.
func (r *resolver) env(c schemas.ContainerSpec) (plain map[string]string, secrets map[string]schemas.SecretValue) {
	type value struct {
		data   []byte
		secret *schemas.SecretValue
	}
	values := map[string]value{}
	for _, use := range envUses("", c.EnvFrom, c.EnvValueFrom) {
		for _, key := range r.keys(use) {
			if data, secret, found := r.value(use, key); found {
				values[use.variable(key)] = value{data, secret}
			}
		}
	}
	for name, v := range values {
		switch _, set := c.Env[name]; {
		case set:
		case v.secret != nil:
			put(&secrets, name, *v.secret)
		default:
			put(&plain, name, string(v.data))
		}
	}
	return merged(plain, c.Env), secrets
}

// keys are those that a use names, or else all of its source's.
func (r *resolver) keys(u use) []string {
	switch {
	case u.keys != nil:
		return u.keys
	case u.kind == schemas.KindSecret:
		return r.inputs.Secrets[u.name].Keys
	}
	return sortedKeys(r.inputs.ConfigMaps[u.name])
}

// value is the data of a ConfigMap's key, or the reference to a Secret's.
func (r *resolver) value(u use, key string) (data []byte, secret *schemas.SecretValue, found bool) {
	if u.kind == schemas.KindConfigMap {
		data, found = r.inputs.ConfigMaps[u.name][key]
		return data, nil, found
	}
	sealed := r.inputs.Secrets[u.name]
	return nil, &schemas.SecretValue{Secret: u.name, Version: sealed.Version, Key: key}, slices.Contains(sealed.Keys, key)
}

func mounted(spec *schemas.AppSpec, volume string) bool {
	for _, c := range Containers(spec) {
		if slices.ContainsFunc(c.VolumeMounts, func(m schemas.VolumeMount) bool { return m.Name == volume }) {
			return true
		}
	}
	return false
}

func (r *resolver) volume(v schemas.VolumeSpec) schemas.TaskVolume {
	out := schemas.TaskVolume{Name: v.Name, Kind: schemas.VolumeEmpty}
	switch {
	case v.ConfigMap != nil || v.Secret != nil:
		out.Kind, out.Files = schemas.VolumeFiles, r.files(v)
	case v.HostPath != nil:
		out.Kind, out.Source, out.HostType = schemas.VolumeHost, v.HostPath.Path, v.HostPath.Type
	case v.Local != nil:
		out.Kind = schemas.VolumeReplica
	case v.Claim != nil:
		out.Kind, out.Source = schemas.VolumeClaim, v.Claim.ClaimName
	case v.EmptyDir != nil:
		if out.SizeBytes = r.amount(diskMeasure, v.EmptyDir.SizeLimit); v.EmptyDir.Medium == schemas.MediumMemory {
			out.Kind = schemas.VolumeMemory
		}
	}
	return out
}

func (r *resolver) files(v schemas.VolumeSpec) (files []schemas.File) {
	use, items, mode := volumeUse(v)
	if len(items) == 0 {
		for _, key := range r.keys(use) {
			items = append(items, schemas.KeyPath{Key: key, Path: key})
		}
	}
	for _, item := range items {
		if data, secret, found := r.value(use, item.Key); found {
			files = append(files, schemas.File{Path: item.Path, Mode: *cmp.Or(item.Mode, mode, new(schemas.DefaultFileMode)), Data: data, Secret: secret})
		}
	}
	return files
}

// mounts makes those of a read-only claim read-only, as a template's volumes have no such setting.
func mounts(given []schemas.VolumeMount, volumes []schemas.VolumeSpec) []schemas.VolumeMount {
	result := slices.Clone(given)
	for i, mount := range result {
		if at := volumeIndex(volumes, mount.Name); at >= 0 && volumes[at].Claim != nil && volumes[at].Claim.ReadOnly {
			result[i].ReadOnly = true
		}
	}
	return result
}
