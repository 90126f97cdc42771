package kinds

import (
	"fmt"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxOverrides also bounds the different combinations of them that sites have.
	maxOverrides = 1000
	maxSites     = 10_000
	// maxVariantsBytes bounds an app's templates together, before any config is in them.
	maxVariantsBytes = 4 << 20
)

func admitOverrides(spec *schemas.AppSpec, errs *FieldErrors) {
	if len(spec.Overrides) == 0 || !errs.checkCount(overridesPath, len(spec.Overrides), maxOverrides) {
		return
	}
	for i := range spec.Overrides {
		admitOverride(overridesPath.Index(i), &spec.Overrides[i], spec, errs)
	}
	if len(*errs) > 0 {
		return
	}
	groups := groupSites(spec.Overrides)
	if len(groups) > maxOverrides {
		errs.add(overridesPath, fmt.Sprintf("the sites have %d different combinations of them", len(groups)), fmt.Sprintf("use at most %d", maxOverrides))
		return
	}
	checkTemplates(spec, Inputs{}, maxVariantsBytes, errs)
	for i := 0; i < len(groups) && len(*errs) == 0; i++ {
		there, last := groups[i].apply(spec), groups[i].overrides[len(groups[i].overrides)-1]
		checkLimitsCover(overridesPath.Index(last).Field("limits"), there.Limits, there.Resources, " in the site "+groups[i].sites[0], errs)
	}
}

func admitOverride(path Path, o *schemas.Override, spec *schemas.AppSpec, errs *FieldErrors) {
	if len(o.Sites) == 0 {
		errs.add(path.Field("sites"), "is required", "list the sites that the override is for")
	}
	admitSites(path.Field("sites"), &o.Sites, errs)
	if o.Image != "" {
		errs.check(path.Field("image"), CheckImage(o.Image))
	}
	switch replicas := path.Field("replicas"); {
	case o.Replicas == nil:
	case spec.PerSite == nil:
		errs.add(replicas, "takes the place of spec.perSite, which is not set", "give the app perSite, or remove it")
	case spec.Autoscale != nil:
		errs.add(replicas, "cannot be set together with spec.autoscale", "remove one of them")
	default:
		errs.checkRange(replicas, *o.Replicas, 0, maxPerSite)
	}
	checkEnv(path, o.Env, spec.Ports, errs)
	checkEnvSources(path, o.Env, o.EnvValueFrom, o.EnvFrom, spec.Ports, errs)

	asked := o.Resources.All()
	admitRequests(path.Field("resources"), &o.Resources, errs)
	kept := o.Resources.All()
	for _, name := range sortedKeys(asked) {
		if kept[name] == "" {
			errs.add(path.Field("resources").Field(name), "is 0, which an override cannot say", "leave it out of spec.resources, and give it in overrides for the sites that need it")
		}
	}
	admitLimits(path.Field("limits"), o.Limits, errs)
	if spec.Replicas != nil {
		for _, field := range given([]string{"resources", "limits"}, len(asked) > 0, o.Limits != nil) {
			errs.add(path.Field(field), "cannot differ by site for an app with replicas, whose tasks may go to any site", "give the app perSite or everyNode, or remove it")
		}
	}

	volumes := path.Field("volumes")
	if admitVolumes(volumes, o.Volumes, errs); max(len(o.Volumes), len(spec.Volumes)) > maxVolumes {
		return
	}
	lasting := func(v schemas.VolumeSpec) bool { return v.Local != nil || v.Claim != nil }
	for i, volume := range o.Volumes {
		if at := volumeIndex(spec.Volumes, volume.Name); at < 0 {
			errs.add(volumes.Index(i).Field("name"), fmt.Sprintf("the app has no volume %.80q to replace", volume.Name), "add it to spec.volumes")
		} else if lasting(volume) || lasting(spec.Volumes[at]) {
			errs.add(volumes.Index(i), "a local volume or a claim cannot differ by site", "remove it from the override")
		}
	}
}

func admitSites(path Path, sites *[]string, errs *FieldErrors) {
	if errs.checkCount(path, len(*sites), maxSites) {
		for i, site := range *sites {
			errs.check(path.Index(i), schemas.CheckName(site))
		}
		*sites = asSet(*sites)
	}
}
