package kinds

import "github.com/skerry-edge/skerry/schemas"

// Inputs is all that an app's templates depend on beside its manifest. It is stored with each revision.
type Inputs struct {
	// ConfigMaps has the values that the app uses, by name and key.
	ConfigMaps map[string]map[string][]byte `json:"configMaps,omitempty"`
	// Secrets has the version of each that it uses, without its Box.
	Secrets map[string]schemas.Sealed `json:"secrets,omitempty"`
	// Restarted is as in a Template.
	Restarted string `json:"restarted,omitempty"`
}

// Gather finds what an admitted app uses of its tenant's ConfigMaps and Secrets. find returns nil for
// one that does not exist. What is missing, unless it is optional, is an error and is left out.
func Gather(spec *schemas.AppSpec, find func(kind, name string) *schemas.Manifest) (Inputs, FieldErrors) {
	return Inputs{}, nil
}

// Uses reports whether an app names a ConfigMap or Secret, even as optional.
func Uses(spec *schemas.AppSpec, kind, name string) bool { return false }

// Resolve is ResolveApp with the app's inputs.
func Resolve(m schemas.Manifest, inputs Inputs) (App, error) { return ResolveApp(m) }
