package manifest

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

// readAdmitted is a short cut for what the command line sends: one line of JSON that is already
// as admission would leave it. It reports false, and adds nothing, for any other text.
func (s *Set) readAdmitted(name string, data []byte) bool {
	var objects []json.RawMessage
	if s.Tenant != "" || !bytes.HasPrefix(data, []byte(`[{"apiVersion":`)) || bytes.ContainsRune(data, '\n') ||
		json.Unmarshal(data, &objects) != nil || len(objects) > MaxObjects {
		return false
	}
	readings := onEveryCore(objects, func(object json.RawMessage) (r reading) {
		if json.Unmarshal(object, &r.manifest) != nil {
			return r
		}
		admitted, err := kinds.Admit(r.manifest)
		if again, _ := json.Marshal(admitted); err == nil && bytes.Equal(again, object) {
			r.manifest, r.lineOf = admitted, func(kinds.Path) int { return 1 }
		}
		return r
	})
	if slices.ContainsFunc(readings, func(r reading) bool { return r.lineOf == nil }) {
		return false
	}
	s.manifests = slices.Grow(s.manifests, len(readings))
	s.addAll(name, readings)
	return true
}
