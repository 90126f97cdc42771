// Package policies holds the built-in placement policy, and the schema of its input.
package policies

import "embed"

// BuiltIn has the Rego files that are in force unless the operator applies one of the same name.
//
//go:embed load.rego bandwidth.rego thresholds.rego
var BuiltIn embed.FS

// InputSchema is the JSON Schema of a policy's input.
//
//go:embed input.schema.json
var InputSchema []byte
