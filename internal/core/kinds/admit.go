package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skerry-edge/skerry/schemas"
)

// The bounds on one admitted manifest, as JSON.
const (
	MaxObjectBytes     = 64 << 10
	MaxOverriddenBytes = 256 << 10 // an App with overrides
	MaxConfigBytes     = 512 << 10 // a ConfigMap, Secret, TrafficMap or Propagation
)

const (
	maxLabels          = 64
	maxAnnotations     = 64
	maxAnnotationBytes = 32 << 10
)

// Admit fills in a manifest's defaults, validates it and returns it with a
// canonical Spec: specs of equal meaning have equal bytes, and admitting the
// result again changes nothing. An error is of type FieldErrors.
func Admit(m schemas.Manifest) (schemas.Manifest, error) {
	kind, errs := Identify(m.APIVersion, m.Kind)
	if errs != nil {
		return schemas.Manifest{}, errs
	}
	admitMetadata(kind, &m.Metadata, &errs)
	m.Spec = kind.admit(m.Metadata.Name, m.Spec, &errs)
	if errs == nil {
		checkSize(m, &errs)
	}
	if errs != nil {
		return schemas.Manifest{}, errs
	}
	return m, nil
}

// Identify returns the kind that a manifest's apiVersion and kind name exactly,
// or else what is wrong with them.
func Identify(apiVersion, name string) (Kind, FieldErrors) {
	var errs FieldErrors
	switch apiVersion {
	case schemas.APIVersion:
	case "":
		errs.add("apiVersion", "is required", "add apiVersion: "+schemas.APIVersion)
	default:
		errs.add("apiVersion", fmt.Sprintf("%.80q is not known", apiVersion), "this version reads only "+schemas.APIVersion)
	}
	kind, found := Lookup(name)
	switch {
	case name == "":
		errs.add("kind", "is required", "use one of: "+kindNames())
	case !found:
		errs.add("kind", fmt.Sprintf("%.80q is not known", name), "use one of: "+kindNames())
	case kind.Name != name:
		errs.add("kind", fmt.Sprintf("%q is not known", name), "write "+kind.Name)
	}
	return kind, errs
}

func kindNames() string {
	names := make([]string, len(registry))
	for i, kind := range registry {
		names[i] = kind.Name
	}
	return strings.Join(names, ", ")
}

func admitMetadata(kind Kind, meta *schemas.Metadata, errs *FieldErrors) {
	switch {
	case meta.Name == "":
		errs.add("metadata.name", "is required", "give the "+kind.Name+" a name, such as web")
	case holdsConfig(kind.Name) || kind.Name == schemas.KindNetworkPolicy:
		errs.check("metadata.name", CheckConfigName(meta.Name))
	default:
		errs.check("metadata.name", schemas.CheckName(meta.Name))
	}
	if kind.Tenanted {
		meta.Namespace = cmp.Or(meta.Namespace, schemas.DefaultTenant)
		errs.check("metadata.namespace", schemas.CheckName(meta.Namespace))
	} else if meta.Namespace != "" {
		errs.add("metadata.namespace", kind.Plural+" belong to no tenant", "remove it")
	}
	checkLabels("metadata.labels", meta.Labels, errs)
	checkAnnotations("metadata.annotations", meta.Annotations, errs)
	if len(meta.Labels) == 0 {
		meta.Labels = nil
	}
	if len(meta.Annotations) == 0 {
		meta.Annotations = nil
	}
}

func holdsConfig(kind string) bool {
	return kind == schemas.KindConfigMap || kind == schemas.KindSecret
}

// CheckConfigName says why name is not that of a ConfigMap, Secret or NetworkPolicy.
func CheckConfigName(name string) error {
	if validation.IsDNS1123Subdomain(name) != nil {
		return fmt.Errorf("%.80q is not a valid name; use up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end and beside each dot", name)
	}
	return nil
}

func checkLabels(path Path, labels map[string]string, errs *FieldErrors) {
	if !errs.checkCount(path, len(labels), maxLabels) {
		return
	}
	for _, key := range sortedKeys(labels) {
		errs.check(path.Field(key), schemas.CheckLabel(key, labels[key]))
	}
}

func checkAnnotations(path Path, annotations map[string]string, errs *FieldErrors) {
	if !errs.checkCount(path, len(annotations), maxAnnotations) {
		return
	}
	size := 0
	for _, key := range sortedKeys(annotations) {
		errs.check(path.Field(key), schemas.CheckLabel(key, ""))
		errs.checkText(path.Field(key), annotations[key])
		size += len(key) + len(annotations[key])
	}
	if size > maxAnnotationBytes {
		errs.add(path, fmt.Sprintf("come to %d bytes", size), fmt.Sprintf("keep them within %d KiB", maxAnnotationBytes>>10))
	}
}

func checkSize(m schemas.Manifest, errs *FieldErrors) {
	// A label takes up to 400 bytes, so most manifests are too small to be worth encoding.
	if m.Metadata.Annotations == nil && len(m.Spec) < MaxObjectBytes/2 {
		return
	}
	encoded, _ := json.Marshal(m) // its spec has just been encoded
	most := MaxObjectBytes
	if holdsConfig(m.Kind) || m.Kind == schemas.KindTrafficMap || m.Kind == schemas.KindPropagation {
		most = MaxConfigBytes
	} else if app := new(schemas.AppSpec); m.Kind == schemas.KindApp && json.Unmarshal(m.Spec, app) == nil && len(app.Overrides) > 0 {
		most = MaxOverriddenBytes
	}
	if len(encoded) > most {
		errs.add("spec", fmt.Sprintf("the %s comes to %d bytes as JSON", m.Kind, len(encoded)), SizeRemedy(m.Kind == schemas.KindPropagation, most))
	}
}

// SizeRemedy is that for a manifest over its limit. Some can be split into several.
func SizeRemedy(splits bool, limit int) string {
	if splits {
		return fmt.Sprintf("split it into several, each within %d KiB", limit>>10)
	}
	return fmt.Sprintf("keep it within %d KiB, and put large data in the image", limit>>10)
}

// sortedKeys makes the order of errors the same on every run.
func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// given has the fields that are set.
func given(fields []string, set ...bool) (found []string) {
	for i, field := range fields {
		if set[i] {
			found = append(found, field)
		}
	}
	return found
}

// asSet is the canonical form of a list whose order and repeats mean nothing.
func asSet[T cmp.Ordered](list []T) []T { return slices.Compact(slices.Sorted(slices.Values(list))) }

func dropDefault[T comparable](value **T, usual T) {
	if *value != nil && **value == usual {
		*value = nil
	}
}
