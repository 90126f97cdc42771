package schemas

import "time"

// The kinds that hold values for a tenant's apps.
const (
	KindConfigMap = "ConfigMap"
	KindSecret    = "Secret"
)

// The bounds of one ConfigMap or Secret: the size of its values together, and their number.
const (
	MaxConfigBytes = 256 << 10
	MaxConfigKeys  = 256
)

// ConfigMapSpec has values by key.
type ConfigMapSpec struct {
	Data map[string]string `json:"data,omitempty"`
	// BinaryData is in base64.
	BinaryData map[string]string `json:"binaryData,omitempty"`
}

// SecretSpec has values by key, as a user gives them or as the centre stores them.
type SecretSpec struct {
	Type       string            `json:"type,omitempty"`
	StringData map[string]string `json:"stringData,omitempty"`
	// Data is in base64.
	Data map[string]string `json:"data,omitempty"`
	// Sealed stands for both in the log. Only the centre sets it.
	Sealed *Sealed `json:"sealed,omitempty"`
}

// A Secret of the type SecretRegistry has credentials under KeyRegistry, as in Docker's config.json.
const (
	SecretRegistry = "kubernetes.io/dockerconfigjson"
	KeyRegistry    = ".dockerconfigjson"
)

// Sealed is one version of a secret, encrypted under a key of its own that is not in the log.
type Sealed struct {
	Version string   `json:"version"`
	Keys    []string `json:"keys"`
	// Box is in base64.
	Box string `json:"box,omitempty"`
}

// SecretValue names one value of one version of a secret. A node asks for those of its own tasks.
type SecretValue struct {
	Secret  string `json:"secret"`
	Version string `json:"version"`
	Key     string `json:"key"`
}

// MaxSecretsAsked bounds the values in one request of a node's.
const MaxSecretsAsked = 256

// SecretAnswer has a value, or why the node does not get it. The centre may leave some out, to be asked for again.
type SecretAnswer struct {
	SecretValue
	Data  []byte `json:"data,omitempty"`
	Error string `json:"error,omitempty"`
}

// Config is a ConfigMap or a Secret as the API lists it, without a Secret's values.
type Config struct {
	Kind    string    `json:"kind"`
	Tenant  string    `json:"tenant"`
	Name    string    `json:"name"`
	Type    string    `json:"type,omitempty"`
	Keys    []string  `json:"keys"`
	Apps    []string  `json:"apps"`
	Created time.Time `json:"created"`
	// Manifest is absent for a Secret, and for a viewer.
	Manifest *Manifest `json:"manifest,omitempty"`
}
