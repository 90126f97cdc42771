package schemas

// Hidden stands for the value of a variable, for one who could not set it.
const Hidden = "(hidden)"

// ObjectRef names an object of any kind.
type ObjectRef struct {
	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
}

// Ref names the object that m declares.
func (m Manifest) Ref() ObjectRef {
	return ObjectRef{Kind: m.Kind, Tenant: m.Metadata.Namespace, Name: m.Metadata.Name}
}

// Ref names the object that was changed.
func (c Change) Ref() ObjectRef { return ObjectRef{Kind: c.Kind, Tenant: c.Tenant, Name: c.Name} }
