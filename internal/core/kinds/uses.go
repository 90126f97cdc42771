package kinds

import "github.com/skerry-edge/skerry/schemas"

// use is one place where an app names a ConfigMap or Secret.
type use struct {
	path       Path
	kind, name string
	// keys is nil for all that there are.
	keys           []string
	optional, pull bool
	// idle is set for a volume that no container mounts.
	idle bool
	// variable names the one that a key becomes. It is nil for files.
	variable func(key string) string
}

// ConfigRef names a ConfigMap or Secret within a tenant.
type ConfigRef struct{ Kind, Name string }

// Used has the ConfigMaps and Secrets that an app names, each with whether it cannot do without it.
func Used(spec *schemas.AppSpec) (needed map[ConfigRef]bool) {
	for _, use := range usesOf(spec) {
		ref := ConfigRef{use.kind, use.name}
		put(&needed, ref, needed[ref] || !use.optional)
	}
	return needed
}

func usesOf(spec *schemas.AppSpec) []use {
	var uses []use
	for path, c := range Containers(spec) {
		uses = append(uses, envUses(path, c.EnvFrom, c.EnvValueFrom)...)
	}
	for i, o := range spec.Overrides {
		uses = append(uses, envUses(overridesPath.Index(i), o.EnvFrom, o.EnvValueFrom)...)
	}
	for path, volume := range Volumes(spec) {
		if u, items, _ := volumeUse(volume); u.kind != "" {
			for _, item := range items {
				u.keys = append(u.keys, item.Key)
			}
			u.path, u.idle = path+u.path, !mounted(spec, volume.Name)
			uses = append(uses, u)
		}
	}
	for i, ref := range spec.ImagePullSecrets {
		uses = append(uses, use{
			path: Path("spec.imagePullSecrets").Index(i), kind: schemas.KindSecret, name: ref.Name,
			keys: []string{schemas.KeyRegistry}, optional: ref.Optional, pull: true,
		})
	}
	return uses
}

// envUses lists a container's uses, of which later ones outrank earlier.
func envUses(parent Path, all []schemas.EnvFrom, single map[string]schemas.EnvSource) (uses []use) {
	for i, from := range all {
		kind, field, ref := schemas.KindConfigMap, "configMapRef", from.ConfigMapRef
		if ref == nil {
			kind, field, ref = schemas.KindSecret, "secretRef", from.SecretRef
		}
		if ref != nil {
			uses = append(uses, use{
				path: parent.Field("envFrom").Index(i).Field(field), kind: kind, name: ref.Name, optional: ref.Optional,
				variable: func(key string) string { return from.Prefix + key },
			})
		}
	}
	for _, name := range sortedKeys(single) {
		kind, field, ref := schemas.KindConfigMap, "configMapKeyRef", single[name].ConfigMapKeyRef
		if ref == nil {
			kind, field, ref = schemas.KindSecret, "secretKeyRef", single[name].SecretKeyRef
		}
		if ref != nil {
			uses = append(uses, use{
				path: parent.Field("envValueFrom").Field(name).Field(field), kind: kind, name: ref.Name, keys: []string{ref.Key}, optional: ref.Optional,
				variable: func(string) string { return name },
			})
		}
	}
	return uses
}

// volumeUse has no kind unless the volume is of files. Its path follows the volume's own.
func volumeUse(v schemas.VolumeSpec) (u use, items []schemas.KeyPath, mode *schemas.FileMode) {
	switch {
	case v.ConfigMap != nil:
		return use{path: ".configMap", kind: schemas.KindConfigMap, name: v.ConfigMap.Name, optional: v.ConfigMap.Optional}, v.ConfigMap.Items, v.ConfigMap.DefaultMode
	case v.Secret != nil:
		return use{path: ".secret", kind: schemas.KindSecret, name: v.Secret.SecretName, optional: v.Secret.Optional}, v.Secret.Items, v.Secret.DefaultMode
	}
	return use{}, nil, nil
}
