package kinds

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	sidecarsPath  Path = "spec.sidecars"
	initPath      Path = "spec.initContainers"
	volumesPath   Path = "spec.volumes"
	overridesPath Path = "spec.overrides"
)

// Containers yields an app's main container, its sidecars and its init containers, each with its path.
func Containers(spec *schemas.AppSpec) iter.Seq2[Path, schemas.ContainerSpec] {
	return func(yield func(Path, schemas.ContainerSpec) bool) {
		_ = yield("spec", spec.Main()) && yieldAll(yield, sidecarsPath, spec.Sidecars) && yieldAll(yield, initPath, spec.InitContainers)
	}
}

// Volumes yields an app's volumes and those of its overrides, each with its path.
func Volumes(spec *schemas.AppSpec) iter.Seq2[Path, schemas.VolumeSpec] {
	return func(yield func(Path, schemas.VolumeSpec) bool) {
		more := yieldAll(yield, volumesPath, spec.Volumes)
		for i := 0; more && i < len(spec.Overrides); i++ {
			more = yieldAll(yield, overridesPath.Index(i).Field("volumes"), spec.Overrides[i].Volumes)
		}
	}
}

func yieldAll[T any](yield func(Path, T) bool, path Path, list []T) bool {
	for i, item := range list {
		if !yield(path.Index(i), item) {
			return false
		}
	}
	return true
}

// siteGroup is the sites that are named by the same overrides, which it has by index.
type siteGroup struct {
	sites     []string
	overrides []int
}

// groupSites orders the groups by their first sites.
func groupSites(overrides []schemas.Override) (groups []siteGroup) {
	bySite := map[string][]int{}
	for i, o := range overrides {
		for _, site := range o.Sites {
			bySite[site] = append(bySite[site], i)
		}
	}
	at := map[string]int{}
	for _, site := range sortedKeys(bySite) {
		var key []byte
		for _, i := range bySite[site] {
			key = append(strconv.AppendInt(key, int64(i), 10), ' ')
		}
		n, found := at[string(key)]
		if !found {
			n, at[string(key)] = len(groups), len(groups)
			groups = append(groups, siteGroup{overrides: bySite[site]})
		}
		groups[n].sites = append(groups[n].sites, site)
	}
	return groups
}

// apply returns the app as the group's sites have it, and leaves base as it is.
func (g siteGroup) apply(base *schemas.AppSpec) *schemas.AppSpec {
	spec := *base
	spec.Overrides = nil
	spec.Env, spec.EnvValueFrom = merged(base.Env, nil), merged(base.EnvValueFrom, nil)
	spec.EnvFrom, spec.Volumes = slices.Clone(base.EnvFrom), slices.Clone(base.Volumes)
	for _, i := range g.overrides {
		o, r := &base.Overrides[i], &spec.Resources
		spec.Image, spec.PerSite, spec.Limits = cmp.Or(o.Image, spec.Image), cmp.Or(o.Replicas, spec.PerSite), cmp.Or(o.Limits, spec.Limits)
		for name, value := range o.Env {
			put(&spec.Env, name, value)
			delete(spec.EnvValueFrom, name)
		}
		for name, from := range o.EnvValueFrom {
			put(&spec.EnvValueFrom, name, from)
			delete(spec.Env, name)
		}
		spec.EnvFrom = append(spec.EnvFrom, o.EnvFrom...)
		*r = schemas.Requests{
			CPU: cmp.Or(o.Resources.CPU, r.CPU), Memory: cmp.Or(o.Resources.Memory, r.Memory), Disk: cmp.Or(o.Resources.Disk, r.Disk),
			Bandwidth: cmp.Or(o.Resources.Bandwidth, r.Bandwidth), Extended: merged(r.Extended, o.Resources.Extended),
		}
		for _, volume := range o.Volumes {
			if at := volumeIndex(spec.Volumes, volume.Name); at >= 0 {
				spec.Volumes[at] = volume
			}
		}
	}
	return &spec
}

func volumeIndex(volumes []schemas.VolumeSpec, name string) int {
	return slices.IndexFunc(volumes, func(v schemas.VolumeSpec) bool { return v.Name == name })
}
