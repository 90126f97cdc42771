package kinds

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxVolumes bounds an app's volumes, and each container's mounts.
	maxVolumes       = 64
	maxPathBytes     = 1024
	maxFileNameBytes = 255
)

var hostPathTypes = []string{"DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"}

func admitVolumes(list Path, volumes []schemas.VolumeSpec, errs *FieldErrors) {
	if !errs.checkCount(list, len(volumes), maxVolumes) {
		return
	}
	var names []string
	for i, v := range volumes {
		at := list.Index(i)
		errs.checkNewName(at.Field("name"), v.Name, &names, "volume")
		errs.checkOne(at, []string{"configMap", "secret", "emptyDir", "local", "persistentVolumeClaim", "hostPath"},
			v.ConfigMap != nil, v.Secret != nil, v.EmptyDir != nil, v.Local != nil, v.Claim != nil, v.HostPath != nil)
		switch {
		case v.ConfigMap != nil:
			errs.check(at.Field("configMap").Field("name"), CheckConfigName(v.ConfigMap.Name))
			admitFiles(at.Field("configMap"), v.ConfigMap.Items, &v.ConfigMap.DefaultMode, errs)
		case v.Secret != nil:
			errs.check(at.Field("secret").Field("secretName"), CheckConfigName(v.Secret.SecretName))
			admitFiles(at.Field("secret"), v.Secret.Items, &v.Secret.DefaultMode, errs)
		case v.EmptyDir != nil:
			if medium := v.EmptyDir.Medium; medium != "" && medium != schemas.MediumMemory {
				errs.add(at.Field("emptyDir").Field("medium"), fmt.Sprintf("%.80q is not supported", medium), "leave it out, or write "+schemas.MediumMemory)
			}
			size := diskMeasure
			size.name = "sizeLimit"
			size.admit(at.Field("emptyDir"), &v.EmptyDir.SizeLimit, errs)
		case v.Claim != nil:
			errs.check(at.Field("persistentVolumeClaim").Field("claimName"), schemas.CheckName(v.Claim.ClaimName))
		case v.HostPath != nil:
			admitAbsolute(at.Field("hostPath").Field("path"), &v.HostPath.Path, errs)
			if kind := v.HostPath.Type; kind != "" && !slices.Contains(hostPathTypes, kind) {
				errs.add(at.Field("hostPath").Field("type"), fmt.Sprintf("%.80q is not known", kind), "leave it out, or use one of: "+strings.Join(hostPathTypes, ", "))
			}
		}
	}
}

func admitFiles(source Path, items []schemas.KeyPath, mode **schemas.FileMode, errs *FieldErrors) {
	admitMode(source.Field("defaultMode"), mode, schemas.DefaultFileMode, errs)
	if !errs.checkCount(source.Field("items"), len(items), schemas.MaxConfigKeys) {
		return
	}
	for i := range items {
		at, item := source.Field("items").Index(i), &items[i]
		checkValueKey(at.Field("key"), item.Key, errs)
		admitMode(at.Field("mode"), &item.Mode, *cmp.Or(*mode, new(schemas.DefaultFileMode)), errs)
		if !admitRelative(at.Field("path"), &item.Path, errs) {
			continue
		}
		clashes := func(other schemas.KeyPath) bool { return under(item.Path, other.Path) || under(other.Path, item.Path) }
		if item.Path == "" {
			errs.add(at.Field("path"), "is required", "name the file, such as app.conf")
		} else if j := slices.IndexFunc(items[:i], clashes); j >= 0 && items[j].Path != "" {
			errs.add(at.Field("path"), fmt.Sprintf("%.80q clashes with the file %.80q", item.Path, items[j].Path), "give each file its own path, and put none under another")
		}
	}
}

func admitMode(at Path, mode **schemas.FileMode, usual schemas.FileMode, errs *FieldErrors) {
	if *mode != nil && (**mode < 0 || **mode > 0o777) {
		errs.add(at, fmt.Sprintf("%d is not a file's mode", **mode), "write it in octal with a leading zero, from 0000 to 0777")
	}
	dropDefault(mode, usual)
}

func admitMounts(list Path, mounts []schemas.VolumeMount, volumes []schemas.VolumeSpec, errs *FieldErrors) {
	if !errs.checkCount(list, len(mounts), maxVolumes) || len(volumes) > maxVolumes {
		return
	}
	for i := range mounts {
		at, mount := list.Index(i), &mounts[i]
		if volumeIndex(volumes, mount.Name) < 0 {
			errs.add(at.Field("name"), fmt.Sprintf("the app has no volume %.80q", mount.Name), "add it to spec.volumes")
		}
		admitRelative(at.Field("subPath"), &mount.SubPath, errs)
		switch {
		case !admitAbsolute(at.Field("mountPath"), &mount.MountPath, errs):
		case mount.MountPath == "/":
			errs.add(at.Field("mountPath"), "would hide the whole image", "use a folder such as /data")
		case slices.ContainsFunc(mounts[:i], func(other schemas.VolumeMount) bool { return other.MountPath == mount.MountPath }):
			errs.add(at.Field("mountPath"), fmt.Sprintf("%.80q is mounted twice", mount.MountPath), "remove one")
		}
	}
}

// under reports whether a clean path is parent, or lies under it.
func under(name, parent string) bool {
	rest, found := strings.CutPrefix(name, parent)
	return found && (rest == "" || rest[0] == '/' || parent == "/")
}

func admitAbsolute(at Path, name *string, errs *FieldErrors) bool {
	if !path.IsAbs(*name) {
		errs.add(at, fmt.Sprintf("%.80q is not an absolute path", *name), "begin it with /")
		return false
	}
	return admitPath(at, name, errs)
}

// admitRelative leaves a path to the folder itself empty.
func admitRelative(at Path, name *string, errs *FieldErrors) bool {
	if path.IsAbs(*name) {
		errs.add(at, fmt.Sprintf("%.80q is not a relative path", *name), "remove the leading /")
		return false
	}
	ok := admitPath(at, name, errs)
	if *name == "." {
		*name = ""
	}
	return ok
}

func admitPath(at Path, name *string, errs *FieldErrors) bool {
	switch parts := strings.Split(*name, "/"); {
	case len(*name) > maxPathBytes || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxFileNameBytes }):
		errs.add(at, "is too long", fmt.Sprintf("keep it within %d bytes, and each name in it within %d", maxPathBytes, maxFileNameBytes))
	case slices.Contains(parts, ".."):
		errs.add(at, fmt.Sprintf("%.80q has '..' in it", *name), "write the path without that")
	case strings.ContainsFunc(*name, unicode.IsControl):
		errs.add(at, "holds a control character", "remove it")
	default:
		*name = path.Clean(*name)
		return true
	}
	return false
}
