package kinds

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxTemplateBytes bounds one template as JSON, and maxTemplatesBytes all those of one app.
	maxTemplateBytes  = 512 << 10
	maxTemplatesBytes = 32 << 20
	// maxInputsBytes bounds an app's Inputs as JSON, so that they fit one event together with its manifest.
	maxInputsBytes = 700 << 10
	// maxVariableBytes is Linux's bound on NAME=VALUE and its closing NUL.
	maxVariableBytes = 128 << 10
	maxGatherErrors  = 20
	// plannedVersion is that of a Secret that is only planned, and so not sealed.
	plannedVersion = "planned"
)

// Inputs is all that an app's templates depend on beside its manifest. It is stored with each revision.
type Inputs struct {
	// ConfigMaps has the values that the app uses, by name and key.
	ConfigMaps map[string]map[string][]byte `json:"configMaps,omitempty"`
	// Secrets has the version of each that it uses, without its Box.
	Secrets map[string]schemas.Sealed `json:"secrets,omitempty"`
	// Restarted is as in a Template.
	Restarted string `json:"restarted,omitempty"`
}

// Size is about that of the inputs as JSON. No name or key has a character that JSON escapes.
func (in *Inputs) Size() (size int) {
	const punctuation = len(`"":"",`)
	for name, values := range in.ConfigMaps {
		size += len(name) + punctuation
		for key, value := range values {
			size += len(key) + base64.StdEncoding.EncodedLen(len(value)) + punctuation
		}
	}
	for name, sealed := range in.Secrets {
		size += len(name) + len(sealed.Version) + len(`"":{"version":"","keys":[]},`)
		for _, key := range sealed.Keys {
			size += len(key) + len(`"",`)
		}
	}
	return size
}

// Catalog is a tenant's ConfigMaps and Secrets. It decodes each once, however many apps use it.
type Catalog struct {
	// Find returns nil for one that does not exist.
	Find   func(ConfigRef) *schemas.Manifest
	opened map[ConfigRef]*source
}

func (c *Catalog) open(ref ConfigRef) *source {
	if _, done := c.opened[ref]; !done {
		put(&c.opened, ref, openSource(c.Find(ref)))
	}
	return c.opened[ref]
}

// Gather finds what an admitted app uses. What is missing, unless it is optional, is an error and is left out.
func (c *Catalog) Gather(spec *schemas.AppSpec) (Inputs, FieldErrors) {
	var inputs Inputs
	var errs FieldErrors
	for _, use := range usesOf(spec) {
		switch from := c.open(ConfigRef{use.kind, use.name}); {
		case from == nil && use.optional:
		case from == nil:
			errs.add(use.path, fmt.Sprintf("there is no %s %q in the app's tenant", use.kind, use.name), "apply it before the app or with it, or add optional: true")
		case use.pull && from.secretType != schemas.SecretRegistry:
			errs.add(use.path, fmt.Sprintf("the Secret %q is not of the type %s", use.name, schemas.SecretRegistry), "name one that holds a registry's credentials")
		default:
			inputs.take(spec, use, from, &errs)
		}
	}
	if size := inputs.Size(); size > maxInputsBytes {
		errs.add("spec", fmt.Sprintf("what it uses of ConfigMaps and Secrets, in all sites together, comes to %d KiB as JSON, and the limit is %d KiB", size>>10, maxInputsBytes>>10),
			"use fewer or smaller values, or give some sites an app of their own")
	}
	if errs == nil && len(inputs.ConfigMaps)+len(inputs.Secrets) > 0 {
		checkTemplates(spec, inputs, maxTemplatesBytes, &errs)
	}
	return inputs, errs[:min(len(errs), maxGatherErrors)]
}

// source is a ConfigMap or Secret, decoded. Its keys are sorted, and a Secret has no values.
type source struct {
	keys                []string
	values              map[string][]byte
	version, secretType string
}

// openSource passes over errors, as the manifest was admitted.
func openSource(m *schemas.Manifest) *source {
	if m == nil {
		return nil
	}
	if m.Kind == schemas.KindSecret {
		var spec schemas.SecretSpec
		_ = json.Unmarshal(m.Spec, &spec)
		sealed := spec.Sealed
		if sealed == nil {
			sealed = &schemas.Sealed{Version: plannedVersion, Keys: append(sortedKeys(spec.Data), sortedKeys(spec.StringData)...)}
		}
		slices.Sort(sealed.Keys)
		return &source{keys: slices.Compact(sealed.Keys), version: sealed.Version, secretType: spec.Type}
	}
	var spec schemas.ConfigMapSpec
	_ = json.Unmarshal(m.Spec, &spec)
	values := map[string][]byte{}
	for key, text := range spec.Data {
		values[key] = []byte(text)
	}
	for key, text := range spec.BinaryData {
		values[key], _ = base64.StdEncoding.DecodeString(text)
	}
	return &source{keys: sortedKeys(values), values: values}
}

// take adds what one use needs of its source.
func (in *Inputs) take(spec *schemas.AppSpec, use use, from *source, errs *FieldErrors) {
	keys := use.keys
	if keys == nil {
		keys = from.keys
	}
	for _, key := range keys {
		if _, found := slices.BinarySearch(from.keys, key); !found {
			if !use.optional {
				errs.add(use.path, fmt.Sprintf("the %s %q has no key %q", use.kind, use.name, key), "add it there, name another, or add optional: true")
			}
			continue
		}
		if use.idle {
			continue
		}
		if use.variable != nil {
			if problem, remedy := unfitVariable(spec, use.variable(key), from.values[key]); problem != "" {
				errs.add(use.path, fmt.Sprintf("the key %q of the %s %q %s", key, use.kind, use.name, problem), remedy)
				continue
			}
		}
		if use.kind == schemas.KindSecret {
			put(&in.Secrets, use.name, schemas.Sealed{Version: from.version, Keys: from.keys})
		} else {
			values := in.ConfigMaps[use.name]
			put(&values, key, from.values[key])
			put(&in.ConfigMaps, use.name, values)
		}
	}
}

func unfitVariable(spec *schemas.AppSpec, name string, value []byte) (problem, remedy string) {
	switch {
	case reservedVariable(spec.Ports, name):
		return "would be " + name + ", which Skerry sets for each task", "rename it, or give a prefix"
	case !utf8.Valid(value) || slices.Contains(value, 0):
		return "is not text, so it cannot be a variable", "mount it as a file"
	case len(name)+len(value)+2 > maxVariableBytes:
		return fmt.Sprintf("is over the %d KiB that a variable can hold", maxVariableBytes>>10), "mount it as a file"
	}
	return "", ""
}

// checkTemplates stops at the first that is too large, so that the work is bounded too.
func checkTemplates(spec *schemas.AppSpec, inputs Inputs, most int, errs *FieldErrors) {
	const remedy = "use fewer or smaller variables and files, and put large data in the image"
	r, total := resolver{inputs: inputs}, 0
	for _, group := range append([]siteGroup{{}}, groupSites(spec.Overrides)...) {
		encoded, _ := json.Marshal(r.template(schemas.Metadata{}, group.apply(spec))) // it has only plain data
		if total += len(encoded); len(encoded) > maxTemplateBytes {
			where := ""
			if len(group.sites) > 0 {
				where = " in the site " + group.sites[0]
			}
			errs.add("spec", fmt.Sprintf("with its config a task%s comes to %d KiB as JSON, and the limit is %d KiB", where, len(encoded)>>10, maxTemplateBytes>>10), remedy)
			return
		}
		if total > most {
			errs.add("spec.overrides", fmt.Sprintf("the sites' variants of the app together come to over %d MiB", most>>20), remedy)
			return
		}
	}
}

// put sets a key of a map that may be nil, so that one with no keys stays nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// merged is a copy of base, with the keys of over in place of its own.
func merged[V any](base, over map[string]V) map[string]V {
	result := maps.Clone(base)
	for key, value := range over {
		put(&result, key, value)
	}
	return result
}
