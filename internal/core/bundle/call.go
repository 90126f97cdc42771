package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// CallPath is where an agent takes a Call, by POST. It names the version of the format.
const CallPath = "/keeper/v1/call"

// The bounds on one Call and one Answer, as JSON, and on how long an agent keeps the centre waiting for news.
const (
	MaxCallBytes   = 64 << 20
	MaxAnswerBytes = 16 << 20
	MaxWait        = 20 * time.Second
)

// Call is the centre's one request to the agent that keeps a cluster. It names all that the cluster is to
// hold, and spells out only what the agent lacks. A set comes into force whole, once the agent has every body.
type Call struct {
	Fleet   string `json:"fleet"`
	Cluster string `json:"cluster"`
	// Held is the place in the log at which the set was made. Supersedes is as in a node's command.
	schemas.Held
	Supersedes []string `json:"supersedes,omitempty"`
	// Set is the Digest of Versions, which is by owner, and nil if the agent is thought to have it.
	Set      string            `json:"set"`
	Versions map[string]string `json:"versions,omitzero"`
	Bundles  []Bundle          `json:"bundles,omitempty"`
	// Seen is from the last Answer. A call without Versions waits for a later one.
	Seen Seen `json:"seen,omitzero"`
}

// Behind reports whether a cluster that holds some set must ignore the call.
func (c *Call) Behind(held schemas.Held) bool {
	return held.AheadOf(&schemas.Command{Log: c.Log, Revision: c.Revision, Supersedes: c.Supersedes})
}

// Seen has the digests of the two parts of a Report.
type Seen struct {
	Load    string `json:"load"`
	Bundles string `json:"bundles"`
}

// Answer has one of Ahead, Trouble, Unknown, Lacks and Report.
type Answer struct {
	// Ahead is what the cluster holds, if the call is behind that.
	Ahead *schemas.Held `json:"ahead,omitempty"`
	// Trouble is why the agent can keep nothing.
	Trouble string `json:"trouble,omitempty"`
	// Unknown asks for Versions, and Lacks for the bodies of some owners.
	Unknown bool     `json:"unknown,omitempty"`
	Lacks   []string `json:"lacks,omitempty"`
	// Report has nil Bundles if they are as the call had seen them.
	Report *Report `json:"report,omitempty"`
	Seen   Seen    `json:"seen,omitzero"`
}

// Digest stands for a value that encodes as JSON.
func Digest[T any](value T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value)
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// AnnotationSecret has the version of the Skerry Secret whose values a Kubernetes Secret holds.
const AnnotationSecret = "skerry/secret-version"

// Object is the Secret with its values.
func (s Secret) Object(values map[string][]byte) json.RawMessage {
	type metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Annotations map[string]string `json:"annotations"`
	}
	object, _ := json.Marshal(struct { // text and bytes always encode
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Metadata   metadata          `json:"metadata"`
		Type       string            `json:"type,omitempty"`
		Data       map[string][]byte `json:"data,omitempty"`
	}{"v1", "Secret", metadata{s.Name, s.Namespace, map[string]string{AnnotationSecret: s.Sealed.Version}}, s.Type, values})
	return object
}

// With returns the bundle with further objects, and leaves b as it is.
func (b Bundle) With(objects ...json.RawMessage) Bundle {
	b.Objects = slices.Concat(b.Objects, objects)
	return b
}
