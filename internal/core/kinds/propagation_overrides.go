package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxClusterOverrides = 200
	maxPatchSteps       = 50
	// maxPatchedBytes bounds the work of all overrides, and so what they can make of the objects.
	maxPatchedBytes = 8 << 20
)

// admitClusterOverrides tries each on its objects: as they are written or, failing that, as the overrides before leave them.
func admitClusterOverrides(overrides []schemas.ClusterOverride, objects []propagated, errs *FieldErrors) {
	if !errs.checkCount("spec.overrides", len(overrides), maxClusterOverrides) {
		return
	}
	patched, work := slices.Clone(objects), 0
	for i := range overrides {
		path, override := Path("spec.overrides").Index(i), &overrides[i]
		admitClusterSelector(path.Field("clusters"), override.Clusters, errs)
		if !admitPatch(path, override, errs) {
			continue
		}
		size, found := len(override.MergePatch), false
		for _, step := range override.JSONPatch {
			size += len(step.Path) + len(step.Value)
		}
		for at, object := range objects {
			if !object.Meets(override.Target) {
				continue
			}
			if found, work = true, work+(len(patched[at].body)+size)*max(len(override.JSONPatch), 1); work > maxPatchedBytes {
				errs.add(path, fmt.Sprintf("the overrides up to this one patch more than %d MiB of objects", maxPatchedBytes>>20), "name their targets more closely, or split the Propagation")
				return
			}
			body, err := kubeobject.Patch(patched[at].body, override)
			if err == nil {
				patched[at].body = body
			} else {
				body, err = kubeobject.Patch(object.body, override)
			}
			if !checkPatched(path, override, propagated{object.Ref, body}, err, errs) {
				break
			}
		}
		if override.Target.Kind == "" {
			errs.add(path.Field("target").Field("kind"), "is required", "name the kind of the objects to change, and perhaps their name and namespace")
		} else if !found {
			errs.add(path.Field("target"), "is none of spec.objects", "give the kind, and any name and namespace, just as one of them has")
		}
	}
}

func admitPatch(path Path, override *schemas.ClusterOverride, errs *FieldErrors) bool {
	before := len(*errs)
	if string(override.MergePatch) == "null" {
		override.MergePatch = nil
	}
	errs.checkOne(path, []string{"mergePatch", "jsonPatch"}, override.MergePatch != nil, len(override.JSONPatch) > 0)
	if fields := kubeobject.Decode(override.MergePatch); fields != nil {
		override.MergePatch = kubeobject.Encode(fields)
		checkNoNUL(path.Field("mergePatch"), override.MergePatch, errs)
	} else if override.MergePatch != nil {
		errs.add(path.Field("mergePatch"), "must be a mapping", "write the fields that change, as in {spec: {replicas: 3}}")
	}
	if !errs.checkCount(path.Field("jsonPatch"), len(override.JSONPatch), maxPatchSteps) {
		return false
	}
	for i := range override.JSONPatch {
		at, step := path.Field("jsonPatch").Index(i), &override.JSONPatch[i]
		if string(step.Value) == "null" {
			step.Value = nil
		}
		switch {
		case !slices.Contains([]string{"add", "remove", "replace"}, step.Op):
			errs.add(at.Field("op"), fmt.Sprintf("%.40q is not known", step.Op), "use one of: add, remove, replace")
		case step.Op == "remove" && step.Value != nil:
			errs.add(at.Field("value"), "means nothing to remove", "leave it out")
		case step.Op != "remove" && step.Value == nil:
			errs.add(at.Field("value"), "is required", "give one, or use the op remove")
		case step.Value != nil:
			step.Value = kubeobject.Canonical(step.Value)
			checkNoNUL(at.Field("value"), step.Value, errs)
		}
		if errs.checkText(at.Field("path"), step.Path); !strings.HasPrefix(step.Path, "/") {
			errs.add(at.Field("path"), fmt.Sprintf("%.80q does not start with a slash", step.Path), "write one such as /spec/replicas, with ~1 for a slash within a key")
		}
	}
	return len(*errs) == before
}

// checkPatched judges what came of an override for one object.
func checkPatched(path Path, override *schemas.ClusterOverride, object propagated, err error, errs *FieldErrors) bool {
	before, patch := len(*errs), path.Field("mergePatch")
	if override.MergePatch == nil {
		patch = path.Field("jsonPatch")
	}
	step, misled := errors.AsType[*kubeobject.StepError](err)
	touchesValues := func(s schemas.PatchOperation) bool {
		return s.Value != nil && !strings.HasPrefix(s.Path, "/metadata/") && s.Path != "/type" && s.Path != "/immutable"
	}
	switch {
	case object.IsSecret() && slices.ContainsFunc(override.JSONPatch, touchesValues):
		errs.add(patch, "may hold a Secret's values", sendSecrets)
	case misled:
		errs.add(patch.Index(step.Step).Field("path"), fmt.Sprintf("%v in %s", step, object.Ref), "correct it; only add makes a field, and only within one that is there")
	case err != nil:
		errs.add(patch, fmt.Sprintf("does not fit %s: %v", object.Ref, err), "leave those as they are, and give another object a Propagation of its own")
	default:
		fields := kubeobject.Decode(object.body)
		metadata, _ := fields["metadata"].(kubeobject.Fields)
		checkTexts(patch.Field("metadata"), metadata, errs)
		checkNoValues(patch, object.Ref, fields, errs)
	}
	return len(*errs) == before
}
